"""The messages between a controller and an agent.

A reader ignores fields and messages that it does not know, so a release may add either, as long as every
new field has a default.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from ipaddress import IPv4Address, IPv6Address

VERSION = 1
HEARTBEAT_INTERVAL = 5.0
# Two lost heartbeats and some slack, and still inside the 15 s within which silence must show as offline.
SILENCE_LIMIT = 13.0

BFD_MAC = "02:68:69:70:77:6e"
"""Where switches address the BFD probes in their tunnels, so that a customer's own BFD is left alone."""


class Datapath(StrEnum):
    KERNEL = "kernel"
    USERSPACE = "userspace"


@dataclass(frozen=True, kw_only=True)
class DropCounters:
    """Packets that the ESP back end has refused."""

    cleartext: int = 0
    """VXLAN that arrived outside ESP."""
    replayed: int = 0
    """ESP whose sequence number was already seen, or is behind the window."""
    unauthentic: int = 0
    """ESP that failed its integrity check."""
    unknown_spi: int = 0
    malformed: int = 0
    unkeyed: int = 0
    """Frames for a peer that had no outbound SA."""
    unsent: int = 0
    """Packets that could not be passed on: no route, a full queue, or too big."""


# What the controller wants of a switch, apart from its flows.


@dataclass(frozen=True, kw_only=True)
class LanPort:
    interface: str
    ofport: int


@dataclass(frozen=True, kw_only=True)
class Tunnel:
    peer: str
    number: int
    hit: IPv6Address
    lsi: IPv4Address
    ofport: int


@dataclass(frozen=True, kw_only=True)
class Wiring:
    lsi: IPv4Address
    ports: tuple[LanPort, ...] = ()
    tunnels: tuple[Tunnel, ...] = ()


# What the owner of a switch's keying tells its agent to do. `peer` is a HIT throughout.


@dataclass(frozen=True, kw_only=True)
class SendHip:
    """Sign this packet and send it."""

    packet: bytes
    address: IPv4Address | IPv6Address
    port: int


@dataclass(frozen=True, kw_only=True)
class InstallSa:
    peer: IPv6Address
    inbound: bool
    spi: int
    suite: int
    encryption_key: bytes = field(repr=False)
    authentication_key: bytes = field(repr=False)
    address: IPv4Address | IPv6Address
    port: int


@dataclass(frozen=True, kw_only=True)
class RemoveInboundSa:
    peer: IPv6Address
    spi: int


@dataclass(frozen=True, kw_only=True)
class RemoveAllSas:
    peer: IPv6Address


Order = SendHip | InstallSa | RemoveInboundSa | RemoveAllSas


# From the controller.


@dataclass(frozen=True, kw_only=True)
class Welcome:
    name: str
    openflow_port: int


@dataclass(frozen=True, kw_only=True)
class Refusal:
    """The last message on a connection that the controller will not serve."""

    reason: str


@dataclass(frozen=True, kw_only=True)
class Heartbeat:
    pass


@dataclass(frozen=True, kw_only=True)
class Configure:
    """Make ports and tunnels match `wiring`, and answer with `Configured`."""

    serial: int
    wiring: Wiring


@dataclass(frozen=True, kw_only=True)
class Commit:
    """The flows and the wiring of this revision are all in place."""

    revision: int


@dataclass(frozen=True, kw_only=True)
class Keying:
    """Orders to carry out in sequence, under the epoch of a `Grant`. One that fails ends the epoch."""

    epoch: int
    orders: tuple[Order, ...]


# From the agent.


@dataclass(frozen=True, kw_only=True)
class Hello:
    version: int
    software: str
    hit: IPv6Address
    datapath_id: int
    datapath: Datapath
    address: IPv4Address | IPv6Address


@dataclass(frozen=True, kw_only=True)
class Configured:
    serial: int
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class RunningSas:
    peer: IPv6Address
    inbound: tuple[int, ...] = ()
    outbound: int | None = None


@dataclass(frozen=True, kw_only=True)
class Grant:
    """The receiver owns this switch's keying from now on, and inherits these SAs."""

    epoch: int
    sas: tuple[RunningSas, ...] = ()


@dataclass(frozen=True, kw_only=True)
class HipReceived:
    packet: bytes
    address: IPv4Address | IPv6Address
    port: int


@dataclass(frozen=True, kw_only=True)
class SaUsed:
    """An inbound SA has carried its first authentic packet."""

    peer: IPv6Address
    spi: int


@dataclass(frozen=True, kw_only=True)
class TunnelReport:
    peer: IPv6Address
    alive: bool
    """BFD passes through the tunnel in both directions."""


@dataclass(frozen=True, kw_only=True)
class PortFault:
    interface: str
    cause: str


@dataclass(frozen=True, kw_only=True)
class Report:
    """The agent's heartbeat, also sent whenever its revision, a tunnel or a port changes state."""

    revision: int | None = None
    tunnels: tuple[TunnelReport, ...] = ()
    port_faults: tuple[PortFault, ...] = ()
    drops: DropCounters = DropCounters()


ControllerMessage = Welcome | Refusal | Heartbeat | Configure | Commit | Keying
AgentMessage = Hello | Configured | Grant | HipReceived | SaUsed | Report
Message = ControllerMessage | AgentMessage
