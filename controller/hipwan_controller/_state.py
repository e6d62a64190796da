"""What passes between the stored side of the controller and its live side."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from ipaddress import IPv4Address, IPv6Address

from hipwan_channel import MANAGEMENT_OFPORT, Basis, Datapath, DropCounters
from hipwan_controller.intent import Intent, Port
from hipwan_hip import PublicIdentity

# OpenFlow port numbers end at 65279, and a tunnel's is 32768 plus its peer's number.
MAX_SWITCH_NUMBER = 32000
MAX_PORT_NUMBER = MANAGEMENT_OFPORT - 1
# The userspace back end carries a network's number in a VLAN ID.
MAX_NETWORK_NUMBER = 4094


@dataclass(frozen=True, kw_only=True)
class Numbering:
    """The numbers, from 1 up, by which flows refer to things. Each stays put while its owner exists."""

    switches: Mapping[str, int] = field(default_factory=dict)
    networks: Mapping[str, int] = field(default_factory=dict)
    ports: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """By switch and interface; unique within a switch."""


@dataclass(frozen=True, kw_only=True)
class Enrolment:
    identity: PublicIdentity
    datapath_id: int
    certificate_sha256: bytes
    """The digest of the switch's TLS certificate in DER."""


@dataclass(frozen=True, kw_only=True)
class Lineage:
    """The changes that a store has been through, each known by its time in microseconds."""

    revision: int
    revised_us: Mapping[int, int]
    changed_us: int
    """The last of `changes_us`, or 0."""
    changes_us: frozenset[int]
    """Those that plans depend on and that make no revision."""
    remembers_from_us: int
    """Earlier ones have left the audit log."""
    revoked: frozenset[IPv6Address]
    last_entry: int
    """How far the audit log has been read."""

    @property
    def basis(self) -> Basis:
        revised_us = self.revised_us[self.revision]
        return Basis(revision=self.revision, revised_us=revised_us, changed_us=self.changed_us)

    def knows(self, basis: Basis) -> bool:
        changed_us = basis.changed_us
        return self.revised_us.get(basis.revision) == basis.revised_us and (
            changed_us in self.changes_us or changed_us < max(self.remembers_from_us, 1)
        )


@dataclass(frozen=True, kw_only=True)
class KeyBook:
    """What gateways need, besides the intent, to judge flow tokens."""

    secret: bytes = field(default=b"", repr=False)
    users: Mapping[str, int] = field(default_factory=dict)
    """The number of each."""
    revoked: frozenset[int] = frozenset()
    """The marks of client keys."""


@dataclass(frozen=True, kw_only=True)
class Desired:
    """All that the store knows and the switches must follow."""

    revision: int
    intent: Intent
    numbering: Numbering
    enrolments: Mapping[str, Enrolment]
    """By switch name. One that was taken out of the intent keeps its enrolment, and gets an empty plan."""
    homes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The hubs that each spoke has when all is well, from `assign_homes`."""
    drained: frozenset[str] = frozenset()
    probe_secret: bytes = field(default=b"", repr=False)
    """Each network's key for loop probes is derived from this."""
    key_book: KeyBook = field(default_factory=KeyBook)
    controllers: tuple[str, ...] = ()
    """The names and addresses at which switches reach this controller and its standbys."""
    lineage: Lineage | None = field(default=None, compare=False, repr=False)
    """No plan depends on it."""


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """What the live side has found out and plans by. It is stored, so that a restart changes no plan."""

    addresses: Mapping[str, IPv4Address | IPv6Address] = field(default_factory=dict)
    """Where each switch last said that it is."""
    broken_paths: frozenset[frozenset[str]] = frozenset()
    """The pairs of live hubs that cannot reach each other."""


@dataclass(frozen=True, kw_only=True)
class Sighting:
    """A switch as it was last heard from."""

    online: bool
    last_seen: datetime
    address: IPv4Address | IPv6Address
    revision: int | None
    datapath: Datapath
    software: str
    drops: DropCounters
    active_hub: str | None = None
    held: bool = False


class TunnelState(StrEnum):
    UP = "up"
    DOWN = "down"
    UNKNOWN = "unknown"
    """Neither end is online, so it may well be carrying traffic."""


@dataclass(frozen=True, kw_only=True)
class TunnelStatus:
    a: str
    b: str
    state: TunnelState
    path_mtu: int | None = None
    """Like what follows, of the worse direction. None until an end that is online has found it."""
    payload_mtu: int | None = None
    fragments_pass: bool | None = None
    """None also where no frame needs them."""


@dataclass(frozen=True, kw_only=True)
class Alarm:
    id: int
    kind: str
    severity: str
    switch: str
    since: datetime
    message: str


@dataclass(frozen=True, kw_only=True)
class Observed:
    """What the live side knows at one moment."""

    sightings: Mapping[str, Sighting]
    """The switches that have connected since the controller started."""
    hubs: Mapping[str, tuple[str, ...]]
    """The hubs of each spoke, primary first."""
    tunnels: tuple[TunnelStatus, ...]
    """Every tunnel of the topology, whether or not its ends have enrolled."""
    alarms: tuple[Alarm, ...]
    broken_paths: frozenset[frozenset[str]] = frozenset()


class AclKind(StrEnum):
    MAC = "mac"
    IP = "ip"


@dataclass(frozen=True, kw_only=True)
class AclHits:
    """The frames that one rule of an ACL has matched, summed over the switches that answered."""

    network: str
    kind: AclKind
    port: Port | None
    """None for the network's own ACL."""
    rule: int | None
    """From 1. None for the default."""
    hits: int
    """Where frames entered from a LAN."""
    rechecks: int
    """Where they were checked again, on their way to one."""


@dataclass(frozen=True, kw_only=True)
class AclCounters:
    rules: tuple[AclHits, ...]
    silent: tuple[str, ...]
    """The switches that hold one of these ACLs and did not answer."""
