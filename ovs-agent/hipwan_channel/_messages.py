"""The messages between a controller and an agent.

A reader ignores fields and messages that it does not know, so a release may add either, as long as every
new field has a default. VERSION rises only for what an earlier reader must not ignore. A controller serves
every version up to its own, so it is the one to upgrade first.
"""

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum
from ipaddress import IPv4Address, IPv4Interface, IPv4Network, IPv6Address, IPv6Interface, IPv6Network

from hipwan_channel._client_keys import TokenGateway
from hipwan_channel._codec import encode
from hipwan_channel._keying import Grant, Keying, KeyingNews, Protection
from hipwan_channel._questions import Answer, Question
from hipwan_channel._standing import Basis, Claim

VERSION = 1
HEARTBEAT_INTERVAL = 5.0
# Two lost heartbeats and some slack, and still inside the 15 s within which silence must show as offline.
SILENCE_LIMIT = 13.0
METERED_HEARTBEAT_INTERVAL = 60.0
METERED_SILENCE_LIMIT = 150.0


class Datapath(StrEnum):
    KERNEL = "kernel"
    USERSPACE = "userspace"


@dataclass(frozen=True, kw_only=True)
class DropCounters:
    """Packets that the switch has refused."""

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
    throttled: int = 0
    """HIP packets in a peer's name that came too fast."""
    spoofed: int = 0
    """Packets of a routed network whose source is not behind the port or tunnel that brought them."""
    bad_tokens: int = 0
    """Flow tokens that were wrong, stale, replayed, or made with a key that is no good here."""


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
    host: str | None = None
    """Where the peer can be dialled, if that is known: a DNS name or an address."""
    port: int = 10500
    initiates: bool = False
    """This end keys the tunnel. The other dials too, if it can, but only while the tunnel is dead."""
    probe_ms: int = 500
    misses: int = 6
    """The tunnel is dead after this many BFD probes in a row have not arrived."""
    protection: Protection = field(default_factory=Protection)


@dataclass(frozen=True, kw_only=True)
class Gate:
    """One broadcast domain on one LAN port. It forwards only while the loop guard holds it open."""

    network: str
    domain: int
    interface: str
    ofport: int
    vlan: int = 0
    """The tag on the wire, or 0 for none."""
    key: bytes = field(repr=False)
    """Authenticates loop probes. Every switch in the network has it, and no other."""
    group: str | None = None
    """The redundancy group. Ports of one group are meant to share a LAN."""
    rank: int = 0
    """Within the group, the lowest is preferred."""
    ways_out: tuple[int, ...] = ()
    """The OpenFlow ports of the tunnels that carry the network."""


@dataclass(frozen=True, kw_only=True)
class StaticRoute:
    to: IPv4Network | IPv6Network
    via: IPv4Address | IPv6Address


@dataclass(frozen=True, kw_only=True)
class Gateway:
    """One port of a routed network. With IPv6, it also has the `link_local` address of its MAC."""

    network: str
    number: int
    """The network's."""
    interface: str
    ofport: int
    vlan: int = 0
    mac: bytes
    addresses: tuple[IPv4Interface | IPv6Interface, ...]
    routes: tuple[StaticRoute, ...] = ()
    """The next hop is that of the longest match among these and the subnets of `addresses`."""
    advertises: bool = False
    guarded: bool = False
    """It is in a redundancy group, has a `Gate`, and works only while that is open."""

    @property
    def domain(self) -> int:
        return self.number << 12 | self.vlan


@dataclass(frozen=True, kw_only=True)
class Wiring:
    lsi: IPv4Address
    ports: tuple[LanPort, ...] = ()
    tunnels: tuple[Tunnel, ...] = ()
    number: int = 0
    gates: tuple[Gate, ...] = ()
    hubs: tuple[int, ...] = ()
    """The OpenFlow ports of a spoke's hubs, the best first."""
    hold_down_ms: int = 5000
    management: IPv4Interface | IPv6Interface | None = None
    edge_keying: bool = False
    metered: bool = False
    gateways: tuple[Gateway, ...] = ()
    routes: bool = False
    """The switch has a part in a routed network, if only as a hub."""
    tokens: TokenGateway | None = None

    def digest(self) -> bytes:
        return hashlib.sha256(encode(self)).digest()


# From the controller.


@dataclass(frozen=True, kw_only=True)
class Welcome:
    name: str
    openflow_port: int
    controllers: tuple[str, ...] = ()
    """The names and addresses of every controller that shares the store."""
    held: bool = False
    """The store does not know `Hello.basis`. The agent keeps its plan and its keying until a `Configure`."""


@dataclass(frozen=True, kw_only=True)
class Controllers:
    """`Welcome.controllers` has changed."""

    hosts: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Refusal:
    """The last message on a connection that the controller will not serve."""

    reason: str
    verdict: str | None = None
    """CLONE or CONTESTED, if the caller is to do more than call again."""


@dataclass(frozen=True, kw_only=True)
class Heartbeat:
    pass


@dataclass(frozen=True, kw_only=True)
class Configure:
    """Make ports and tunnels match `wiring`, and answer with `Configured`."""

    serial: int
    wiring: Wiring
    basis: Basis | None = None


@dataclass(frozen=True, kw_only=True)
class Commit:
    """The flows and the wiring of this revision are all in place."""

    revision: int
    verified: bool = False
    """The controller has just read the flows and put them right, so they are fit to be saved."""
    basis: Basis | None = None


@dataclass(frozen=True, kw_only=True)
class Redial:
    """Run a base exchange, since the peer's keying has an owner who knows no keys."""

    peer: IPv6Address


@dataclass(frozen=True, kw_only=True)
class RekeyTunnel:
    """Replace this tunnel's traffic keys."""

    peer: IPv6Address


# From the agent.


@dataclass(frozen=True, kw_only=True)
class Hello:
    version: int
    software: str
    hit: IPv6Address
    datapath_id: int
    datapath: Datapath
    address: IPv4Address | IPv6Address
    machine: str | None = None
    """Differs between any two machines that run, and stays the same until a reboot."""
    claim: Claim = field(default_factory=Claim)
    metered: bool = False
    basis: Basis | None = None
    """That of the last change to the switch's plan."""
    wiring_digest: bytes | None = None


@dataclass(frozen=True, kw_only=True)
class Configured:
    serial: int
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Drift:
    """The flows are not those that were last committed."""


@dataclass(frozen=True, kw_only=True)
class PathReport:
    """What probes have found of the way to a peer. The way back may differ."""

    mtu: int
    payload_mtu: int
    """The longest payload of an untagged frame that crosses in one piece."""
    fragments_pass: bool | None = None
    """None until it is known, and where no frame needs them."""


@dataclass(frozen=True, kw_only=True)
class TunnelReport:
    peer: IPv6Address
    alive: bool
    """BFD passes through the tunnel in both directions."""
    failed: bool = False
    """It is dead while the switch has others that live, so the fault is on its path."""
    fault: str | None = None
    """What to check, once dialling has not helped."""
    refused: bool = False
    """The fault is that the two ends cannot agree, though they reach each other."""
    path: PathReport | None = None


@dataclass(frozen=True, kw_only=True)
class Complaint:
    """The cause of an alarm, for as long as the agent keeps reporting it."""

    kind: str
    message: str


@dataclass(frozen=True, kw_only=True)
class PortFault:
    interface: str
    cause: str


@dataclass(frozen=True, kw_only=True)
class Report:
    """Sent whenever anything in it changes, but for the counters, which wait for the next heartbeat."""

    revision: int | None = None
    tunnels: tuple[TunnelReport, ...] = ()
    port_faults: tuple[PortFault, ...] = ()
    drops: DropCounters = DropCounters()
    complaints: tuple[Complaint, ...] = ()
    active_hub: str | None = None


ControllerMessage = (
    Welcome
    | Refusal
    | Controllers
    | Heartbeat
    | Configure
    | Commit
    | Redial
    | RekeyTunnel
    | Keying
    | Question
)
AgentMessage = Hello | Heartbeat | Configured | Grant | KeyingNews | Drift | Report | Answer
Message = ControllerMessage | AgentMessage
