"""A small vocabulary for flows. Field names are os-ken's; the values compare and hash."""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple

LEARNED_COOKIE = 1 << 63
"""Set in the cookie of every flow that a switch learns, and in no other."""

Value = int | str | tuple[int, int] | tuple[str, str]
"""An exact value, or a value and a mask."""
Match = frozenset[tuple[str, Value]]

NO_TAG = 0
TAGGED = 0x1000
"""OpenFlow sets this bit in `vlan_vid` when a frame has a tag."""


def match(**fields: Value) -> Match:
    return frozenset(fields.items())


class Bits(NamedTuple):
    """The low `width` bits of a field."""

    field: str
    width: int


@dataclass(frozen=True)
class Output:
    port: int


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
class Learn:
    """Add or refresh a flow. What was learned is deleted along with the last `Learn` of its cookie."""

    table: int
    cookie: int
    hard_timeout: int
    matches: tuple[tuple[Bits, Bits | int], ...]
    """Each field of the new flow's match, and the constant or the field of this frame that it must equal."""
    loads: tuple[tuple[Bits, Bits | int], ...]


@dataclass(frozen=True)
class Foreign:
    """Something found on a switch that this vocabulary cannot say, and so no plan contains."""


Action = Output | Resubmit | SetField | Move | PushVlan | PopVlan | Learn | Foreign


class FlowKey(NamedTuple):
    table: int
    priority: int
    match: Match


@dataclass(frozen=True)
class Flow:
    key: FlowKey
    actions: tuple[Action, ...]
    cookie: int
    rule: str = field(default="", compare=False)
    """Why the flow exists, in words. The cookie is a digest of this."""


def flow(rule: str, table: int, priority: int, when: Match, *actions: Action) -> Flow:
    """With no actions, the flow drops and counts."""
    digest = int.from_bytes(hashlib.sha256(rule.encode()).digest()[:8])
    return Flow(FlowKey(table, priority, when), actions, digest & ~LEARNED_COOKIE, rule)
