"""A small vocabulary for flows. Field names are os-ken's; the values compare and hash."""

import hashlib
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

from hipwan_channel import LOCAL_COOKIE

Value = int | str | tuple[int, int] | tuple[str, str]
"""An exact value, or a value and a mask."""
Match = frozenset[tuple[str, Value]]

NO_TAG = 0
TAGGED = 0x1000
"""OpenFlow sets this bit in `vlan_vid` and `vlan_tci` when a frame has a tag."""
IN_PORT = 0xFFFFFFF8
GROUP_ADDRESS = ("01:00:00:00:00:00", "01:00:00:00:00:00")


def match(registers: Mapping[str, Value] | None = None, /, **fields: Value) -> Match:
    return frozenset({**(registers or {}), **fields}.items())


IPV4_TOO_BIG = match(eth_type=0x0800, ip_proto=1, icmpv4_type=3, icmpv4_code=4)
IPV6_TOO_BIG = match(eth_type=0x86DD, ip_proto=58, icmpv6_type=2)


class Bits(NamedTuple):
    field: str
    width: int
    offset: int = 0


@dataclass(frozen=True)
class Output:
    port: int


@dataclass(frozen=True)
class OutputTo:
    """Output to the port that a register holds."""

    register: str


@dataclass(frozen=True)
class Resubmit:
    table: int


@dataclass(frozen=True)
class SetField:
    field: str
    value: int | str


@dataclass(frozen=True)
class Move:
    source: Bits
    target: Bits


@dataclass(frozen=True)
class PushVlan:
    pass


@dataclass(frozen=True)
class PopVlan:
    pass


@dataclass(frozen=True)
class DecrementTtl:
    pass


@dataclass(frozen=True)
class Track:
    """Look up the packet's connection, and go on with a copy of the packet in a table."""

    zone: int
    table: int
    afresh: bool = False
    """If the packet is a reply, first forget its connection and remember one that the packet opens."""


@dataclass(frozen=True)
class Commit:
    """Remember the packet's connection."""

    zone: int
    mark: str | None = None
    """The register whose value becomes its mark."""


@dataclass(frozen=True)
class OutputIfAlive:
    port: int


@dataclass(frozen=True)
class FirstAlive:
    """Put the first port that has carrier and BFD in a register: `bundle_load` with `active_backup`."""

    register: str
    ports: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Learn:
    """Add or refresh a flow. What was learned is deleted along with the last `Learn` of its cookie."""

    table: int
    cookie: int
    matches: tuple[tuple[Bits, Bits | int], ...]
    """Each field of the new flow's match, and the constant or the field of this frame that it must equal."""
    loads: tuple[tuple[Bits, Bits | int], ...] = ()
    hard_timeout: int = 0
    idle_timeout: int = 0
    limit: int = 0
    """The most flows that the table may have with this cookie."""
    result: str | None = None
    """With a limit: the register whose lowest bit says whether there was room."""


@dataclass(frozen=True)
class Foreign:
    """Something found on a switch that this vocabulary cannot say, and so no plan contains."""


Action = (
    Output
    | OutputTo
    | OutputIfAlive
    | Resubmit
    | SetField
    | Move
    | PushVlan
    | PopVlan
    | DecrementTtl
    | Track
    | Commit
    | FirstAlive
    | Learn
    | Foreign
)


class FlowKey(NamedTuple):
    table: int
    priority: int
    match: Match


class Essence:
    """One object for all flows that differ in nothing but their rule, so that they compare quickly."""

    __slots__ = ("__weakref__",)


_ESSENCES = WeakValueDictionary[tuple[object, ...], Essence]()
_NAMING = threading.Lock()


@dataclass(frozen=True)
class Flow:
    key: FlowKey
    actions: tuple[Action, ...]
    cookie: int
    meter: int | None = None
    rule: str = ""
    """Why the flow exists, in words. The cookie is a digest of this."""

    @cached_property
    def essence(self) -> Essence:
        parts = self.key, self.cookie, self.meter, *((type(a), *vars(a).values()) for a in self.actions)
        with _NAMING:
            return _ESSENCES.setdefault(parts, Essence())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Flow) and self.essence is other.essence

    def __hash__(self) -> int:
        return hash(self.essence)


def flow(
    rule: str, table: int, priority: int, when: Match, *actions: Action, meter: int | None = None
) -> Flow:
    """With no actions, the flow does nothing but count: a frame that had come this far is dropped."""
    return Flow(FlowKey(table, priority, when), actions, cookie_of(rule), meter, rule)


def cookie_of(rule: str) -> int:
    return int.from_bytes(hashlib.sha256(rule.encode()).digest()[:8]) & ~LOCAL_COOKIE


def copy(source: str, target: str, width: int = 16) -> Move:
    return Move(Bits(source, width), Bits(target, width))


def ask(table: int, register: str) -> tuple[Action, Action]:
    """Consult a table that leaves the register at 0 unless it has an answer."""
    return SetField(register, 0), Resubmit(table)
