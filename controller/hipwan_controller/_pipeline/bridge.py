"""One switch as the pipeline sees it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

from hipwan_channel import Datapath, Permit, link_local
from hipwan_controller._pipeline.ip import Address, Prefix
from hipwan_controller._pipeline.tables import UPLINK_PLACE, Side
from hipwan_controller.intent import Network, Port

UPLINK_IF_ALIVE = UPLINK_PLACE + 1
"""A spoke's target when another site is preferred, but a port of its own can stand in."""
# Open vSwitch never hands out port numbers from here up by itself.
_TUNNEL_PORT_BASE = 32768


def tunnel_port(switch_number: int) -> int:
    return _TUNNEL_PORT_BASE + switch_number


@dataclass(frozen=True)
class LanAttachment:
    """One broadcast domain on one LAN port. A trunk has one for each VLAN."""

    ofport: int
    wire_vlan: int
    """The tag on the wire, or 0 for none."""
    domain: int
    port: Port | None
    """None for the switch's own management interface."""

    @property
    def name(self) -> str:
        if self.port is None:
            return "the management interface"
        return f"port {self.port.interface}" + (f" VLAN {self.wire_vlan}" if self.wire_vlan else "")

    @property
    def port_id(self) -> int:
        """Tells apart the ports of one network, which may be an untagged one and a trunk on one interface."""
        return bool(self.port and self.port.trunk) << 16 | self.ofport

    @property
    def guarded(self) -> bool:
        return self.port is not None


@dataclass(frozen=True)
class GatewayAttachment(LanAttachment):
    """One port of a routed network."""

    port: Port
    mac: bytes
    target: int
    """What routes call it."""

    @property
    def port_id(self) -> int:
        return 1 << 30 | self.ofport << 12 | self.wire_vlan

    @property
    def guarded(self) -> bool:
        """Routed ports make no loop, so only those that share their addresses need to take turns."""
        return self.port.redundancy is not None

    @property
    def mac_text(self) -> str:
        return self.mac.hex(":")

    @property
    def addresses(self) -> tuple[Address, ...]:
        given = tuple(gateway.ip for gateway in self.port.gateways)
        return (*given, link_local(self.mac)) if any(address.version == 6 for address in given) else given


@dataclass(frozen=True)
class TunnelAttachment:
    peer: str
    ofport: int
    side: Side
    learns: bool = True
    """A drained hub learns no hosts from its spokes, so that the other hubs stop sending theirs to it."""
    drained: bool = False
    """The peer is a fellow hub, and drained."""
    has_standby: bool = False
    """The peer is a spoke that has another hub."""

    @property
    def place(self) -> int:
        """Where hosts are learned to be. A spoke's hubs are one place, so that changing hub moves no host."""
        return UPLINK_PLACE if self.side is Side.UPLINK else self.ofport


@dataclass(frozen=True)
class Segment:
    """The part of one network that lies on this switch."""

    network: Network
    number: int
    lans: tuple[LanAttachment, ...]
    tunnels: tuple[TunnelAttachment, ...]

    def __str__(self) -> str:
        return f"network {self.network.name}"

    def anonymous(self) -> Self:
        # The counters of a port's own ACL go by the name of its switch.
        lans = (
            replace(lan, port=replace(lan.port, switch="")) if lan.port and not lan.port.mac_acl else lan
            for lan in self.lans
        )
        return replace(self, network=replace(self.network, ports=(), description=""), lans=tuple(lans))


@dataclass(frozen=True)
class RouteEntry:
    prefix: Prefix
    targets: tuple[int, ...]
    """Those of the ports that offer it, the best first: a gateway's, a `Way`'s, or the uplink."""
    behind: tuple[tuple[int, int], ...]
    """The domains and places from which its addresses may send."""
    nested: bool
    """It lies inside another of this switch's routes."""


@dataclass(frozen=True)
class Summary:
    """Covers other sites' prefixes inside one of a spoke's own."""

    prefix: Prefix
    exact: bool
    """It covers nothing else."""
    inside: Prefix


@dataclass(frozen=True, kw_only=True)
class Way:
    """How a hub, or a member of a mesh, reaches a site."""

    switch: str
    target: int
    direct: tuple[int, ...]
    """The port of its own tunnel to the site, if it has one."""
    through: tuple[int, ...]
    """The ports of the hubs that have one, the best first."""


@dataclass(frozen=True)
class RoutedSegment(Segment):
    lans: tuple[GatewayAttachment, ...]
    routes: tuple[RouteEntry, ...]
    """On a spoke, only the prefixes that it offers itself."""
    summaries: tuple[Summary, ...]
    ways: tuple[Way, ...]

    @property
    def has_uplink(self) -> bool:
        return any(tunnel.side is Side.UPLINK for tunnel in self.tunnels)


@dataclass(frozen=True, kw_only=True)
class TokenFilter:
    """The two ports of a gateway for flow tokens, and who may pass from one to the other."""

    outside: int
    inside: int
    permits: tuple[Permit, ...]
    revoked: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Bridge:
    datapath: Datapath
    number: int
    hubs: tuple[int, ...]
    """The ports of a spoke's hubs, the best first."""
    segments: tuple[Segment, ...]
    """Those of the bridged networks."""
    routed: tuple[RoutedSegment, ...] = ()
    tokens: TokenFilter | None = None

    def anonymous(self) -> Self:
        """Without the switch's name and number, other switches' ports, and descriptions."""
        return replace(
            self,
            number=0,
            segments=tuple(segment.anonymous() for segment in self.segments),
            routed=tuple(segment.anonymous() for segment in self.routed),
        )

    def lans(self) -> Iterator[tuple[Segment, LanAttachment]]:
        return ((segment, lan) for segment in self.segments for lan in segment.lans)

    def gateways(self) -> Iterator[tuple[RoutedSegment, GatewayAttachment]]:
        return ((segment, lan) for segment in self.routed for lan in segment.lans)

    def guarded(self) -> Iterator[tuple[Segment, LanAttachment]]:
        return ((segment, lan) for segment, lan in (*self.lans(), *self.gateways()) if lan.guarded)
