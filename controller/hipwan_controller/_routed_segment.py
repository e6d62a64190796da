"""One switch's part in a routed network: its gateways, its routes, and its ways to the other sites."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hipwan_controller._pipeline import (
    UPLINK_IF_ALIVE,
    UPLINK_PLACE,
    GatewayAttachment,
    Prefix,
    RoutedSegment,
    RouteEntry,
    Side,
    TunnelAttachment,
    Way,
    tunnel_port,
)
from hipwan_controller._routes import RoutingTable, enclosing
from hipwan_controller._state import Numbering
from hipwan_controller._topology import Topology
from hipwan_controller.intent import Network, Port


@dataclass(frozen=True)
class RoutedNetwork:
    network: Network
    table: RoutingTable
    numbering: Numbering
    topology: Topology

    def segment(
        self, switch: str, ports: Sequence[Port], tunnels: tuple[TunnelAttachment, ...]
    ) -> RoutedSegment:
        lans = tuple(self._gateway(port, target) for target, port in enumerate(ports, 1))
        is_spoke = not self.network.mesh and switch in self.topology.hubs
        prefixes = self.table.offered_by(switch) if is_spoke else list(self.table.offers)
        return RoutedSegment(
            network=self.network,
            number=self._number,
            lans=lans,
            tunnels=tunnels,
            routes=tuple(self._routes(prefixes, lans, tunnels, is_spoke=is_spoke)),
            summaries=tuple(self.table.summaries(switch)) if is_spoke else (),
            ways=() if is_spoke else tuple(self._ways(switch, tunnels)),
        )

    @property
    def _number(self) -> int:
        return self.numbering.networks[self.network.name]

    def _gateway(self, port: Port, target: int) -> GatewayAttachment:
        ofport, vlan = self.numbering.ports[port.switch, port.interface], port.vlan or 0
        if port.redundancy:
            # Whichever port of the group forwards has the same MAC, so hosts need not notice a takeover.
            mac = (
                b"\x0e"
                + zlib.crc32(port.redundancy.group.encode()).to_bytes(4)[:3]
                + self._number.to_bytes(2)
            )
        else:
            mac = b"\x0a\x68" + self.numbering.switches[port.switch].to_bytes(2) + ofport.to_bytes(2)
        return GatewayAttachment(ofport, vlan, self._number << 12 | vlan, port, mac, target)

    def _routes(
        self,
        prefixes: Sequence[Prefix],
        lans: Sequence[GatewayAttachment],
        tunnels: Sequence[TunnelAttachment],
        *,
        is_spoke: bool,
    ) -> Iterator[RouteEntry]:
        own = {(lan.port.switch, lan.port.interface, lan.port.vlan): lan for lan in lans}
        firsthand = {t.peer: t.ofport for t in tunnels if t.side is Side.SPOKE or self.network.mesh}
        for prefix, parent in enclosing(prefixes, prefixes):
            ports = self.table.offers[prefix]
            local = [own.get((port.switch, port.interface, port.vlan)) for port in ports]
            targets, behind = [], []
            for rank, (port, lan) in enumerate(zip(ports, local, strict=True)):
                if lan:
                    targets.append(lan.target)
                    behind.append((lan.domain, lan.ofport))
                elif is_spoke:
                    targets.append(UPLINK_IF_ALIVE if any(local[rank:]) else UPLINK_PLACE)
                else:
                    targets.append(tunnel_port(self.numbering.switches[port.switch]))
                    behind += (
                        [(self._number << 12, firsthand[port.switch])] if port.switch in firsthand else []
                    )
            yield RouteEntry(prefix, tuple(targets), tuple(behind), nested=parent is not None)

    def _ways(self, switch: str, tunnels: Sequence[TunnelAttachment]) -> Iterator[Way]:
        ports = {tunnel.peer: tunnel.ofport for tunnel in tunnels}
        fellows = [t.peer for t in tunnels if t.side is Side.HUB and not self.network.mesh]
        for site in sorted(self.topology.sites[self.network.name] - {switch}):
            helpers = [hub for hub in self.topology.hubs.get(site, fellows) if hub != site and hub in fellows]
            yield Way(
                switch=site,
                target=tunnel_port(self.numbering.switches[site]),
                direct=(ports[site],) if site in ports else (),
                through=tuple(ports[hub] for hub in helpers),
            )
