"""What a controller may ask an agent about its switch, and the answers. None of them holds a key.

Each question is a message of its own, so that an agent which does not know it ignores it. Its answer, or
`Unanswered`, repeats its serial.
"""

from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address

ANSWER_TIME = 10.0
"""Seconds after which an agent gives a question up."""
MOST_LISTED = 1000


@dataclass(frozen=True, kw_only=True)
class Numbered:
    serial: int = 0


@dataclass(frozen=True, kw_only=True)
class Unanswered(Numbered):
    cause: str


@dataclass(frozen=True, kw_only=True)
class TracedPacket:
    """The first packet of a connection."""

    src: IPv4Address | IPv6Address
    dst: IPv4Address | IPv6Address
    protocol: int
    src_port: int = 0
    dst_port: int = 0
    ttl: int = 64


@dataclass(frozen=True, kw_only=True)
class TracedFrame:
    """A frame as it crosses one port of the bridge."""

    ofport: int
    src: bytes
    dst: bytes
    ethertype: int
    packet: TracedPacket | None = None
    tags: tuple[int, ...] = ()
    """The TCI of each of the frame's own VLAN tags, the outermost first."""
    label: int | None = None
    """On a tunnel: the VNI, whichever way the back end shows it."""


@dataclass(frozen=True, kw_only=True)
class AskTrace(Numbered):
    frame: TracedFrame


@dataclass(frozen=True, kw_only=True)
class TraceStep:
    table: int
    cookie: int


@dataclass(frozen=True, kw_only=True)
class Traced(Numbered):
    steps: tuple[TraceStep, ...]
    """The flows that matched, in order."""
    outputs: tuple[TracedFrame, ...]


@dataclass(frozen=True, kw_only=True)
class AskState(Numbered):
    pass


@dataclass(frozen=True, kw_only=True)
class Traffic:
    rx_packets: int = 0
    rx_bytes: int = 0
    tx_packets: int = 0
    tx_bytes: int = 0


@dataclass(frozen=True, kw_only=True)
class TunnelFacts:
    peer: str
    alive: bool
    traffic: Traffic
    outbound_spi: int | None = None
    cipher: str | None = None
    key_age_ms: int | None = None
    exchange_round_trip_us: int | None = None
    remote: str | None = None
    mtu: int | None = None
    """The longest payload of an untagged frame that crosses in one piece."""
    last_error: str | None = None
    dh_group: str | None = None
    post_quantum: bool | None = None
    path_mtu: int | None = None
    fragments_pass: bool | None = None
    lost_frames: int | None = None
    """Sent in fragments since those were found not to pass, if there are any and the back end can tell."""


@dataclass(frozen=True, kw_only=True)
class GateFacts:
    network: str
    vlan: int
    open: bool


@dataclass(frozen=True, kw_only=True)
class PortFacts:
    interface: str
    link: bool
    traffic: Traffic
    gates: tuple[GateFacts, ...] = ()
    fault: str | None = None


@dataclass(frozen=True, kw_only=True)
class SwitchFacts(Numbered):
    keys_itself: bool
    tunnels: tuple[TunnelFacts, ...]
    ports: tuple[PortFacts, ...]


@dataclass(frozen=True, kw_only=True)
class AskDoctor(Numbered):
    pass


@dataclass(frozen=True, kw_only=True)
class Check:
    check: str
    detail: str
    remedy: str | None = None


@dataclass(frozen=True, kw_only=True)
class Checks(Numbered):
    checks: tuple[Check, ...]


@dataclass(frozen=True, kw_only=True)
class AskHosts(Numbered):
    """The hosts that the flows have learned: all, or those with this MAC, or with one of these addresses."""

    mac: bytes | None = None
    addresses: tuple[IPv4Address | IPv6Address, ...] = ()
    offset: int = 0
    limit: int = MOST_LISTED


@dataclass(frozen=True, kw_only=True)
class AskLans(Numbered):
    """Ask for an address on the open LAN ports of these bridged networks. The answer is `Hosts`."""

    address: IPv4Address | IPv6Address
    networks: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class KnownHost:
    domain: int
    place: int
    """A port of the bridge, or the number that stands for a spoke's hubs."""
    mac: bytes
    address: IPv4Address | IPv6Address | None = None
    age: int = 0
    """Seconds since it was last heard."""


@dataclass(frozen=True, kw_only=True)
class Hosts(Numbered):
    hosts: tuple[KnownHost, ...]
    total: int


@dataclass(frozen=True, kw_only=True)
class AskFlows(Numbered):
    """All flows of one table, or else the controller's in every table."""

    table: int | None = None
    offset: int = 0
    limit: int = MOST_LISTED


@dataclass(frozen=True, kw_only=True)
class ListedFlow:
    table: int
    priority: int
    cookie: int
    match: str
    actions: str
    packets: int
    bytes: int


@dataclass(frozen=True, kw_only=True)
class Flows(Numbered):
    flows: tuple[ListedFlow, ...]
    total: int


Question = AskTrace | AskState | AskDoctor | AskHosts | AskLans | AskFlows
Answer = Unanswered | Traced | SwitchFacts | Checks | Hosts | Flows
