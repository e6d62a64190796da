"""Where in its text each value of a network file stands, and how a new value is written."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ruamel.yaml.events import (
    AliasEvent,
    CollectionEndEvent,
    CollectionStartEvent,
    Event,
    NodeEvent,
    ScalarEvent,
    SequenceStartEvent,
)

from hipwan_controller.intent._tree import MERGE_KEY, Value, events_of, scalar_of, text_of

_BARE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_./-]*( [A-Za-z0-9_./-]+)*")
# This reader takes most of these for text, but the operator's other tools would not.
_MISREAD = re.compile(r"(?i:null|y|n|yes|no|on|off)|0[0-9xob_][0-9a-fA-F_]*")
_COLON = re.compile(r" *:")
_WIDTH = 90


@dataclass(eq=False)
class Place:
    start: int
    end: int
    value: Value
    """With aliases and merges spelt out."""
    flow: bool = False
    members: "list[Place]" = field(default_factory=list)
    key: "Place | None" = None
    alias_of: "Place | None" = None

    @property
    def name(self) -> str:
        return str(self.key.value) if self.key else ""

    def merged(self) -> dict[str, Value]:
        """What a mapping takes from others."""
        entries: dict[str, Value] = {}
        for merge in (member.value for member in self.members if member.name == MERGE_KEY):
            for source in merge if isinstance(merge, list) else [merge]:
                assert isinstance(source, dict)
                entries = source | entries
        return entries

    def walk(self) -> "Iterator[Place]":
        if self.key:
            yield self.key
        yield self
        for member in self.members:
            yield from member.walk()


def lay_out(text: str) -> Place:
    """`text` is one that `read_tree` accepts, with no carriage return."""
    return _Surveyor(text).root()


class _Surveyor:
    def __init__(self, text: str) -> None:
        self._text = text
        self._events = events_of(text)
        self._anchors: dict[str, Place] = {}

    def root(self) -> Place:
        roots = (self._place(event) for event in self._events if isinstance(event, NodeEvent))
        return next(root for root in roots if root.value is not None)

    def _place(self, event: Event) -> Place:
        assert isinstance(event, NodeEvent)
        place = Place(event.start_mark.index, event.end_mark.index, None)
        if isinstance(event, AliasEvent):
            place.alias_of = self._anchors[event.anchor]
            place.value = place.alias_of.value
            return place
        if isinstance(event, ScalarEvent):
            place.value = scalar_of(event)
            place.end = place.start + len(self._text[place.start : place.end].rstrip())
        else:
            assert isinstance(event, CollectionStartEvent)
            self._fill(place, event)
        if event.anchor:
            self._anchors[event.anchor] = place
        return place

    def _fill(self, place: Place, start: CollectionStartEvent) -> None:
        place.flow = bool(start.flow_style)
        is_list = isinstance(start, SequenceStartEvent)
        while not isinstance(event := next(self._events), CollectionEndEvent):
            place.members.append(self._place(event) if is_list else self._entry(event))
        place.end = event.end_mark.index if place.flow else place.members[-1].end
        if is_list:
            place.value = [member.value for member in place.members]
        else:
            place.value = place.merged() | {m.name: m.value for m in place.members if m.name != MERGE_KEY}

    def _entry(self, event: Event) -> Place:
        key, value = self._place(event), self._place(next(self._events))
        if isinstance(event, ScalarEvent):
            key.value = text_of(event)
        if value.start == value.end:
            # The parser puts a value that was left out wherever it has got to.
            colon = _COLON.match(self._text, key.end)
            value.start = value.end = colon.end() if colon else key.end
        value.key = key
        return value


def inline(value: Value, *, as_json: bool = False) -> str:
    if isinstance(value, dict):
        pairs = (f"{inline(k, as_json=as_json)}: {inline(v, as_json=as_json)}" for k, v in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(inline(item, as_json=as_json) for item in value)}]"
    if value is None:
        return "null"
    if not as_json and _BARE.fullmatch(value) and not _MISREAD.fullmatch(value):
        return value
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in quoted)


def after_key(value: Value, column: int) -> str:
    """What follows a key that stands at `column`, from its colon on."""
    if _suits_a_line(value):
        return f": {inline(value)}"
    margin = "\n" + " " * (column + 2)
    return ":" + "".join(margin + text for text in _members(value, column + 2))


def block_member(key: str | None, value: Value, column: int) -> str:
    """An entry of a mapping or, with no key, an item of a list, that starts at `column`."""
    if key is not None:
        return inline(key) + after_key(value, column)
    if _suits_a_line(value):
        return f"- {inline(value)}"
    return "- " + ("\n" + " " * (column + 2)).join(_members(value, column + 2))


def _members(value: Value, column: int) -> list[str]:
    if isinstance(value, dict):
        return [block_member(key, each, column) for key, each in value.items()]
    assert isinstance(value, list)
    return [block_member(None, each, column) for each in value]


def _suits_a_line(value: Value) -> bool:
    return not isinstance(value, dict | list) or (
        not _holds_a_mapping(value) and len(inline(value)) <= _WIDTH
    )


def _holds_a_mapping(value: Value) -> bool:
    members = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(isinstance(member, dict) or _holds_a_mapping(member) for member in members)
