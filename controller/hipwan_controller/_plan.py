"""From the intent to what each switch must hold."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address

from hipwan_channel import Datapath, LanPort, Tunnel, Wiring
from hipwan_controller._pipeline import Bridge, Segment, compile_flows
from hipwan_controller._pipeline.flows import Flow
from hipwan_controller._state import Desired
from hipwan_controller._topology import compute_topology

# Reserved space that no WAN routes. A switch's LSI is this plus its number.
_LSI_BASE = IPv4Address("241.0.0.0")
# Open vSwitch never hands out port numbers from here up by itself.
_TUNNEL_PORT_BASE = 32768


@dataclass(frozen=True)
class Plan:
    revision: int
    wiring: Wiring
    flows: tuple[Flow, ...]


class Planner:
    """Indexes one desired state, so that a switch's plan costs only as much as the plan is long."""

    def __init__(self, desired: Desired) -> None:
        self.desired = desired
        self.topology = compute_topology(desired.intent)
        self._peers: dict[str, set[str]] = defaultdict(set)
        for link in self.topology.links:
            if link.initiator in desired.enrolments and link.responder in desired.enrolments:
                self._peers[link.initiator].add(link.responder)
                self._peers[link.responder].add(link.initiator)

        self._lan_ports: dict[str, dict[str, list[LanPort]]] = defaultdict(lambda: defaultdict(list))
        self._sites: dict[str, set[str]] = defaultdict(set)
        for network in desired.intent.networks.values():
            for port in network.ports:
                ofport = desired.numbering.ports[port.switch, port.interface]
                self._lan_ports[port.switch][network.name].append(
                    LanPort(interface=port.interface, ofport=ofport)
                )
                self._sites[network.name].add(port.switch)

    def plan(self, switch: str, datapath: Datapath) -> Plan:
        tunnels = {peer: self._tunnel_to(peer) for peer in sorted(self._peers[switch])}
        ports = (port for ports in self._lan_ports[switch].values() for port in ports)
        segments = (self._segment(switch, network, tunnels) for network in sorted(self._sites))
        return Plan(
            revision=self.desired.revision,
            wiring=Wiring(
                lsi=_LSI_BASE + self.desired.numbering.switches.get(switch, 1),
                ports=tuple(sorted(ports, key=lambda port: port.ofport)),
                tunnels=tuple(tunnels.values()),
            ),
            flows=compile_flows(Bridge(datapath, tuple(s for s in segments if s.ports or s.tunnels))),
        )

    def _tunnel_to(self, peer: str) -> Tunnel:
        number = self.desired.numbering.switches[peer]
        return Tunnel(
            peer=peer,
            number=number,
            hit=self.desired.enrolments[peer].identity.hit,
            lsi=_LSI_BASE + number,
            ofport=_TUNNEL_PORT_BASE + number,
        )

    def _segment(self, switch: str, network: str, tunnels: Mapping[str, Tunnel]) -> Segment:
        return Segment(
            name=network,
            number=self.desired.numbering.networks[network],
            ports=tuple(sorted(self._lan_ports[switch].get(network, ()), key=lambda port: port.ofport)),
            tunnels=tuple(tunnel for peer, tunnel in tunnels.items() if self._carries(switch, peer, network)),
        )

    def _carries(self, a: str, b: str, network: str) -> bool:
        """A tunnel carries the networks that its spoke shares with another site, and no others."""
        spoke = a if a in self.topology.hubs else b
        return spoke in self._sites[network] and len(self._sites[network]) > 1
