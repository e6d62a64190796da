"""Making a network file say something else, by replacing as little of its text as will do.

A YAML library that loads and dumps would respell values, move comments, and carry a change to every alias.
"""

import json
import re
from difflib import SequenceMatcher

from hipwan_controller.intent._layout import Place, after_key, block_member, inline, lay_out
from hipwan_controller.intent._tree import MERGE_KEY, Value

_COMMA = re.compile(r"\s*, *")

_Member = tuple[Place | None, str | None, Value]
"""Of a collection as it will be: where it stands now, if it does, its key, if any, and its value."""


def rewrite(text: str, wanted: Value) -> str:
    """The caller must read the result back: YAML has rare forms, such as `? key`, that this gets wrong."""
    rewritten = _Rewriter(re.sub(r"\r\n?", "\n", text.removesuffix("\n") + "\n")).text_for(wanted)
    return rewritten.replace("\n", "\r\n") if "\r\n" in text else rewritten


class _Rewriter:
    def __init__(self, text: str) -> None:
        self._text = text
        self._as_json = text.lstrip().startswith("{")
        self._splices: list[tuple[int, int, str]] = []
        self._changed: set[Place] = set()
        self._gone: set[Place] = set()

    def text_for(self, wanted: Value) -> str:
        root = lay_out(self._text)
        self._reconcile(root, wanted, in_flow=True)
        stale = self._changed | self._gone
        for place in root.walk():
            if place.alias_of in stale and place not in self._gone:
                self._splices.append((place.start, place.end, inline(place.value)))
        pieces, done = [], 0
        for start, end, text in sorted(self._splices, key=lambda splice: splice[:2]):
            pieces += [self._text[done:start], text]
            done = max(done, end)
        return "".join(pieces) + self._text[done:]

    def _reconcile(self, place: Place, wanted: Value, *, in_flow: bool) -> None:
        if place.value == wanted:
            return
        self._changed.add(place)
        members = _align(place, wanted)
        kept = {old for old, _, _ in members if old}
        reshaped = not len(kept) == len(members) == len(place.members)
        if not kept or (reshaped and not place.flow and not self._has_own_lines(place, members)):
            self._replace(place, wanted, in_flow=in_flow)
            return
        for old, _, value in members:
            if old:
                self._reconcile(old, value, in_flow=place.flow)
        self._gone.update(each for old in place.members if old not in kept for each in old.walk())
        if reshaped:
            (self._reshape_flow if place.flow else self._reshape_block)(place, members, kept)

    def _replace(self, place: Place, wanted: Value, *, in_flow: bool) -> None:
        self._gone.update(each for each in place.walk() if each is not place.key)
        text = inline(wanted, as_json=self._as_json)
        if place.key is None:
            self._splices.append((place.start, place.end, text if place.end > place.start else f" {text}"))
        elif place.end > place.start and isinstance(wanted, str) and isinstance(place.value, str):
            self._splices.append((place.start, place.end, text))
        else:
            text = f": {text}" if in_flow else after_key(wanted, len(self._margin(place.key.start)))
            self._splices.append((place.key.end, place.end, text))

    def _has_own_lines(self, place: Place, members: list[_Member]) -> bool:
        """Whether lines can come and go. The first key of an item shares its line with the dash."""
        for index, member in enumerate(place.members):
            shares = self._margin(_start(member)).strip() != ("" if member.key else "-")
            if shares and not (member.key and index == 0 and members[0][0] is member):
                return False
        return True

    def _reshape_block(self, place: Place, members: list[_Member], kept: set[Place]) -> None:
        first = place.members[0]
        margin = self._margin(_start(first))
        column = len(margin) if first.key else margin.index("-")
        for old in place.members:
            if old not in kept:
                self._splices.append((self._line_start(_start(old)), self._line_end(old.end), ""))
        at = self._line_start(_start(first))
        for stays, key, value in members:
            if stays:
                at = self._line_end(stays.end)
            else:
                self._splices.append((at, at, f"{' ' * column}{block_member(key, value, column)}\n"))

    def _reshape_flow(self, place: Place, members: list[_Member], kept: set[Place]) -> None:
        for old in place.members:
            if old not in kept:
                comma = _COMMA.match(self._text, old.end)
                start, end = _start(old), comma.end() if comma else old.end
                if not self._margin(start).strip() and self._text[end] == "\n":
                    start, end = self._line_start(start), end + 1
                self._splices.append((start, end, ""))
        waiting: list[str] = []
        for stays, key, value in members:
            if stays:
                last, at = stays, _start(stays)
                self._splices += [(at, at, text + self._separator(stays)) for text in waiting]
                waiting = []
            else:
                prefix = "" if key is None else f"{inline(key, as_json=self._as_json)}: "
                waiting.append(prefix + inline(value, as_json=self._as_json))
        comma = _COMMA.match(self._text, last.end) if last is not place.members[-1] else None
        added = "".join(self._separator(last) + text for text in waiting)
        self._splices.append((last.end, comma.end() if comma else last.end, added))

    def _separator(self, neighbour: Place) -> str:
        margin = self._margin(_start(neighbour))
        return ", " if margin.strip() else f",\n{margin}"

    def _margin(self, index: int) -> str:
        return self._text[self._line_start(index) : index]

    def _line_start(self, index: int) -> int:
        return self._text.rfind("\n", 0, index) + 1

    def _line_end(self, index: int) -> int:
        return self._text.index("\n", index) + 1


def _start(member: Place) -> int:
    return (member.key or member).start


def _align(place: Place, wanted: Value) -> list[_Member]:
    """The members that `place` must have. None of them is an old one if it has to be written anew."""
    if isinstance(place.value, list) and isinstance(wanted, list):
        return _align_items(place.members, wanted)
    if not (isinstance(place.value, dict) and isinstance(wanted, dict)):
        return []
    merged, own = place.merged(), {member.name: member for member in place.members}
    if not merged.keys() <= wanted.keys():
        return []
    inherited = {key for key, value in merged.items() if wanted[key] == value}
    values = wanted | ({MERGE_KEY: own[MERGE_KEY].value} if MERGE_KEY in own else {})
    return [
        *((old, key, values[key]) for key, old in own.items() if key in values),
        *((None, key, value) for key, value in wanted.items() if key not in own and key not in inherited),
    ]


def _align_items(items: list[Place], wanted: list[Value]) -> list[_Member]:
    before = [json.dumps(item.value, sort_keys=True) for item in items]
    after = [json.dumps(value, sort_keys=True) for value in wanted]
    members: list[_Member] = []
    for _, start, end, new_start, new_end in SequenceMatcher(None, before, after).get_opcodes():
        paired = end - start == new_end - new_start
        for offset, value in enumerate(wanted[new_start:new_end]):
            members.append((items[start + offset] if paired else None, None, value))
    return members
