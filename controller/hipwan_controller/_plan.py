"""From the intent to what each switch must hold."""

import hmac
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from ipaddress import IPv4Address

from hipwan_channel import MANAGEMENT_OFPORT, Datapath, Gate, Gateway, LanPort, StaticRoute, Tunnel, Wiring
from hipwan_controller._pipeline import (
    Bridge,
    LanAttachment,
    Program,
    Segment,
    Side,
    TunnelAttachment,
    compile_bridge,
    tunnel_port,
)
from hipwan_controller._protection import protection_of
from hipwan_controller._routed_segment import RoutedNetwork
from hipwan_controller._routes import RoutingTable
from hipwan_controller._state import Conditions, Desired
from hipwan_controller._token_plan import token_filter, token_gateway, token_ports
from hipwan_controller._topology import Link, compute_topology
from hipwan_controller.intent import Network, Port, Role

# Reserved space that no WAN routes. A switch's LSI is this plus its number.
_LSI_BASE = IPv4Address("241.0.0.0")

_FAILOVER_DETECTION_MS = 700
_PLAIN_DETECTION_MS = 3000
_METERED_DETECTION_MS = 60_000
# Fewer misses than this flap under load. Slow probes need fewer.
_MISSES, _FEWEST_MISSES = 7, 3
_SLOW_FROM_MS = 15_000


@dataclass(frozen=True)
class Plan:
    revision: int
    wiring: Wiring
    program: Program


class Planner:
    """Indexes one desired state, so that a switch's plan costs only as much as the plan is long."""

    def __init__(self, desired: Desired, conditions: Conditions) -> None:
        self.desired = desired
        self.conditions = conditions
        self.topology = topology = compute_topology(desired, conditions.broken_paths)
        self._switches = desired.intent.switches
        self._links: dict[str, dict[str, Link]] = defaultdict(dict)
        for link in topology.links:
            if link.initiator in desired.enrolments and link.responder in desired.enrolments:
                self._links[link.initiator][link.responder] = self._links[link.responder][link.initiator] = (
                    link
                )

        self._ports: dict[tuple[str, str], list[Port]] = defaultdict(list)
        # For each network, every switch that has a part in it: its sites, and the hubs of those.
        self._members: dict[str, set[str]] = {}
        for name, network in desired.intent.networks.items():
            for port in network.ports:
                self._ports[name, port.switch].append(port)
            sites = topology.sites[name]
            starred = () if network.mesh or len(sites) < 2 else sites
            self._members[name] = {*sites, *(hub for site in starred for hub in topology.hubs.get(site, ()))}
        self._routed = {
            name: RoutedNetwork(network, RoutingTable(network), desired.numbering, topology)
            for name, network in desired.intent.networks.items()
            if network.routed
        }

    def peers(self, switch: str) -> Mapping[str, Link]:
        return self._links[switch]

    def tunnels(self, switch: str) -> tuple[Tunnel, ...]:
        """How each is dialled and probed, which costs far less to know than a whole plan."""
        return tuple(self._tunnel(switch, peer, link) for peer, link in sorted(self._links[switch].items()))

    def bridge(self, switch: str, datapath: Datapath) -> Bridge:
        networks = [
            self.desired.intent.networks[name] for name, members in self._members.items() if switch in members
        ]
        hubs = (hub for hub in self.topology.hubs.get(switch, ()) if hub in self._links[switch])
        return Bridge(
            datapath=datapath,
            number=self.desired.numbering.switches.get(switch, 1),
            hubs=tuple(map(self._ofport_to, hubs)),
            segments=tuple(self._segment(switch, network) for network in networks if not network.routed),
            routed=tuple(
                self._routed[n.name].segment(switch, self._ports[n.name, switch], self._tunnels(switch, n))
                for n in networks
                if n.routed
            ),
            tokens=token_filter(self.desired, switch),
        )

    def plan(self, switch: str, datapath: Datapath) -> Plan:
        bridge = self.bridge(switch, datapath)
        return Plan(self.desired.revision, self._wiring(switch, bridge), compile_bridge(bridge))

    def _wiring(self, name: str, bridge: Bridge) -> Wiring:
        wiring = Wiring(lsi=_LSI_BASE + bridge.number, number=bridge.number)
        if (switch := self._switches.get(name)) is None:
            return wiring
        gates = sorted(self._gates(bridge), key=lambda gate: (gate.ofport, gate.vlan))
        gateways = tuple(_gateways(bridge))
        ports = {g.ofport: g.interface for g in gates} | {g.ofport: g.interface for g in gateways}
        ports |= {port.ofport: port.interface for port in token_ports(self.desired, name)}
        return replace(
            wiring,
            ports=tuple(LanPort(interface=ports[ofport], ofport=ofport) for ofport in sorted(ports)),
            tunnels=self.tunnels(name),
            gates=tuple(gates),
            hubs=bridge.hubs,
            hold_down_ms=switch.hold_down_ms,
            management=switch.management.address if switch.management else None,
            edge_keying=switch.edge_keying,
            metered=switch.metered,
            gateways=gateways,
            routes=bool(bridge.routed),
            tokens=token_gateway(self.desired, name, bridge.tokens) if bridge.tokens else None,
        )

    def _gates(self, bridge: Bridge) -> Iterator[Gate]:
        for segment in (*bridge.segments, *bridge.routed):
            key = hmac.digest(self.desired.probe_secret, f"loop probes {segment.number}".encode(), "sha256")
            for lan in segment.lans:
                if lan.guarded and (port := lan.port):
                    yield Gate(
                        network=segment.network.name,
                        domain=lan.domain,
                        interface=port.interface,
                        ofport=lan.ofport,
                        vlan=lan.wire_vlan,
                        key=key,
                        group=port.redundancy.group if port.redundancy else None,
                        rank=port.redundancy.rank if port.redundancy else 0,
                        ways_out=tuple(tunnel.ofport for tunnel in segment.tunnels),
                    )

    def _tunnel(self, switch: str, peer: str, link: Link) -> Tunnel:
        number = self.desired.numbering.switches[peer]
        detection = max(self._detection_ms(end, link) for end in (switch, peer))
        own, other = self._switches[switch], self._switches[peer]
        # The probes are the keepalives. The file's bounds allow 120 misses at most, and BFD counts to 255.
        keepalive = min(own.keepalive_ms, other.keepalive_ms)
        misses = max(_MISSES if detection < _SLOW_FROM_MS else _FEWEST_MISSES, -(-detection // keepalive))
        tunnel = Tunnel(
            peer=peer,
            number=number,
            hit=self.desired.enrolments[peer].identity.hit,
            lsi=_LSI_BASE + number,
            ofport=self._ofport_to(peer),
            initiates=link.initiator == switch,
            probe_ms=detection // misses,
            misses=misses,
            protection=protection_of(self.desired, link, switch),
        )
        if endpoint := other.endpoint:
            return replace(tunnel, host=endpoint.host, port=endpoint.port)
        # A hub never dials a spoke, whose address would change its plan all the time.
        dials = other.role is Role.HUB or own.role is Role.SPOKE
        address = self.conditions.addresses.get(peer)
        return replace(tunnel, host=str(address)) if dials and address else tunnel

    def _detection_ms(self, name: str, link: Link) -> int:
        switch, initiator = self._switches[name], self._switches[link.initiator]
        if switch.detection_ms:
            return switch.detection_ms
        if switch.metered:
            return _METERED_DETECTION_MS
        if self._switches[link.responder if name == link.initiator else link.initiator].detection_ms:
            return 0
        has_standby = len(self.desired.homes.get(initiator.name, ())) > 1 or initiator.role is Role.HUB
        return _FAILOVER_DETECTION_MS if has_standby else _PLAIN_DETECTION_MS

    def _ofport_to(self, peer: str) -> int:
        return tunnel_port(self.desired.numbering.switches[peer])

    def _segment(self, switch: str, network: Network) -> Segment:
        number = self.desired.numbering.networks[network.name]
        lans = []
        for port in self._ports[network.name, switch]:
            ofport = self.desired.numbering.ports[switch, port.interface]
            vlans = [(vlan, vlan) for vlan in port.trunk] or [(port.vlan or 0, 0)]
            lans += [LanAttachment(ofport, wire, number << 12 | kept, port) for wire, kept in vlans]
        if (management := self._switches[switch].management) and management.network == network.name:
            lans.append(LanAttachment(MANAGEMENT_OFPORT, 0, number << 12, None))
        return Segment(network, number, tuple(lans), self._tunnels(switch, network))

    def _tunnels(self, switch: str, network: Network) -> tuple[TunnelAttachment, ...]:
        return tuple(
            TunnelAttachment(
                peer,
                self._ofport_to(peer),
                side,
                learns=network.mesh or not self._is_last_resort(switch, peer),
                drained=side is Side.HUB and peer in self.desired.drained and not network.mesh,
                has_standby=side is not Side.HUB and len(self.topology.hubs.get(peer, ())) > 1,
            )
            for peer in sorted(self._links[switch])
            if (side := self._side(switch, peer, network))
        )

    def _side(self, switch: str, peer: str, network: Network) -> Side | None:
        """What the peer is to this switch in one network, or None if their tunnel does not carry it."""
        sites, hubs = self.topology.sites[network.name], self.topology.hubs
        if len(sites) < 2 or peer not in self._members[network.name]:
            return None
        if network.mesh:
            return Side.HUB
        if peer in hubs.get(switch, ()):
            return Side.UPLINK
        if switch in hubs.get(peer, ()):
            isolated = network.isolate_spokes and self._switches[peer].role is Role.SPOKE
            return Side.ISOLATED if isolated else Side.SPOKE
        return Side.HUB if {switch, peer} <= self.topology.core else None

    def _is_last_resort(self, hub: str, spoke: str) -> bool:
        return hub in self.desired.drained and hub in self.topology.hubs.get(spoke, ())[1:]


def _gateways(bridge: Bridge) -> Iterator[Gateway]:
    for segment, lan in bridge.gateways():
        yield Gateway(
            network=segment.network.name,
            number=segment.number,
            interface=lan.port.interface,
            ofport=lan.ofport,
            vlan=lan.wire_vlan,
            mac=lan.mac,
            addresses=lan.port.gateways,
            routes=tuple(StaticRoute(to=route.to, via=route.via) for route in lan.port.routes),
            advertises=lan.port.router_advertisements,
            guarded=lan.guarded,
        )
