"""The switch's tunnels and ports as they are now."""

import re
import time
from collections import defaultdict
from dataclasses import replace

from hipwan_agent._backends.interface import Backend
from hipwan_agent._backends.mtu import payload_mtu
from hipwan_agent._keying import Exchange
from hipwan_agent._mtu.route import mtu_towards
from hipwan_agent._ovs.bridge import BRIDGE
from hipwan_agent._ovs.tools import run
from hipwan_agent._switch import Switch
from hipwan_channel import GateFacts, PortFacts, SwitchFacts, Traffic, Tunnel, TunnelFacts, Wiring

_COUNTERS = re.compile(r"port +(\d+): rx pkts=(\d+), bytes=(\d+).*\n\s*tx pkts=(\d+), bytes=(\d+)")


async def describe(switch: Switch, wiring: Wiring, backend: Backend) -> SwitchFacts:
    traffic = await _traffic()
    spis = {sa.peer: sa.spi for sa in await backend.sas() if not sa.inbound}
    alive = {report.peer for report in switch.report().tunnels if report.alive}
    errors, paths = switch.last_errors(), switch.keeper.paths

    def tunnel_facts(tunnel: Tunnel) -> TunnelFacts:
        last = switch.keyring.exchanges.get(tunnel.hit) or Exchange()
        facts = TunnelFacts(
            peer=tunnel.peer,
            alive=tunnel.hit in alive,
            traffic=traffic[tunnel.ofport],
            outbound_spi=spis.get(tunnel.number),
            exchange_round_trip_us=None if last.round_trip is None else int(1e6 * last.round_trip),
            last_error=errors.get(tunnel.hit),
        )
        if (keys := last.keys) is None:
            return facts
        path, version = paths.report(tunnel.hit), keys.remote.address.version
        route = mtu_towards(keys.remote.address)
        return replace(
            facts,
            cipher=keys.cipher.value,
            dh_group=keys.dh_group,
            post_quantum=keys.post_quantum,
            key_age_ms=int(1000 * (time.monotonic() - keys.installed_at)),
            remote=str(keys.remote),
            mtu=route and payload_mtu(route, version=version, cipher=keys.cipher, datapath=backend.datapath),
            path_mtu=path.mtu if path else None,
            fragments_pass=path.fragments_pass if path else None,
            lost_frames=paths.lost_frames(tunnel.hit),
        )

    gates = defaultdict(list)
    for gate in wiring.gates:
        is_open = (gate.domain, gate.ofport) in switch.guarding.open_gates
        gates[gate.ofport].append(GateFacts(network=gate.network, vlan=gate.vlan, open=is_open))
    faults = {fault.interface: fault.cause for fault in switch.report().port_faults}
    ports = (
        PortFacts(
            interface=port.interface,
            link=port.ofport in switch.carrier,
            traffic=traffic[port.ofport],
            gates=tuple(gates[port.ofport]),
            fault=faults.get(port.interface),
        )
        for port in wiring.ports
    )
    return SwitchFacts(
        keys_itself=switch.keys_itself, tunnels=tuple(map(tunnel_facts, wiring.tunnels)), ports=tuple(ports)
    )


async def _traffic() -> dict[int, Traffic]:
    listing = await run("ovs-ofctl", "-OOpenFlow14", "--no-names", "dump-ports", BRIDGE)
    traffic: dict[int, Traffic] = defaultdict(Traffic)
    for row in _COUNTERS.findall(listing):
        ofport, rx, rx_bytes, tx, tx_bytes = map(int, row)
        traffic[ofport] = Traffic(rx_packets=rx, rx_bytes=rx_bytes, tx_packets=tx, tx_bytes=tx_bytes)
    return traffic
