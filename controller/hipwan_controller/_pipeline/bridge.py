"""One switch as the pipeline sees it."""

from collections.abc import Iterator
from dataclasses import dataclass

from hipwan_channel import Datapath
from hipwan_controller._pipeline.tables import UPLINK_PLACE, Side
from hipwan_controller.intent import Network, Port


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


@dataclass(frozen=True)
class TunnelAttachment:
    peer: str
    ofport: int
    side: Side
    learns: bool = True
    """A drained hub learns no hosts from its spokes, so that the other hubs stop sending theirs to it."""
    drained: bool = False
    """The peer is a fellow hub, and drained."""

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


@dataclass(frozen=True, kw_only=True)
class Bridge:
    datapath: Datapath
    number: int
    hubs: tuple[int, ...]
    """The ports of a spoke's hubs, the best first."""
    segments: tuple[Segment, ...]

    def lans(self) -> Iterator[tuple[Segment, LanAttachment]]:
        return ((segment, lan) for segment in self.segments for lan in segment.lans)
