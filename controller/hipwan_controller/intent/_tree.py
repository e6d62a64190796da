"""YAML or JSON text to a tree of strings that remembers its lines.

The tree is built from the parser's events, not by a YAML loader. So a scalar stays the text that was written
(a loader makes `no` a boolean and `007` a number), and a limit stops the work as soon as it is passed.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.events import (
    AliasEvent,
    CollectionEndEvent,
    DocumentStartEvent,
    Event,
    MappingStartEvent,
    ScalarEvent,
    SequenceStartEvent,
)
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import Scanner

from hipwan_controller.intent._problems import quote
from hipwan_controller.intent._quick_events import quick_events
from hipwan_controller.intent._screening import excess, first_excess

Value: TypeAlias = dict[str, "Value"] | list["Value"] | str | None

_NULLS = {"", "~", "null", "Null", "NULL"}
_TAGS = {None, "tag:yaml.org,2002:str", "tag:yaml.org,2002:map", "tag:yaml.org,2002:seq"}
MERGE_KEY = "<<"
_QUICK_FROM = 8000
_INDENT_AND_REST = re.compile(r"^([ \t]*+(?=[^\s#]))?(.*)$", re.MULTILINE)


class UnreadableError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True, slots=True)
class Node:
    line: int
    """For a value in a mapping, the line of its key."""
    value: "dict[str, Node] | list[Node] | str | None"
    size: int = 1
    """How many values it holds once aliases are spelt out."""
    height: int = 0

    def plain(self) -> Value:
        if isinstance(self.value, dict):
            return {key: child.plain() for key, child in self.value.items()}
        if isinstance(self.value, list):
            return [child.plain() for child in self.value]
        return self.value

    def child(self, step: str | int) -> "Node | None":
        if isinstance(self.value, dict) and isinstance(step, str):
            return self.value.get(step)
        if isinstance(self.value, list) and isinstance(step, int) and step < len(self.value):
            return self.value[step]
        return None


def read_tree(text: str) -> Node:
    text = _with_plain_spaces(text)
    if found := first_excess(text):
        raise UnreadableError(*found)
    try:
        return _Builder(_parse(text)).only_document()
    except MarkedYAMLError as error:
        raise _syntax_error(error) from error
    except ReaderError as error:
        raise UnreadableError(
            text.count("\n", 0, error.position) + 1,
            f"the control character {quote(text[error.position])} has no place in a network file; remove it",
        ) from error
    except (AssertionError, OverflowError, ValueError) as error:
        # How ruamel.yaml reports an unknown %YAML version, or an escape past the end of Unicode.
        raise UnreadableError(1, "not valid YAML: check any %YAML line and \\U escapes") from error


def events_of(text: str) -> Iterator[Event]:
    return _parse(_with_plain_spaces(text))


class _Scanner(Scanner):
    def check_value(self) -> bool:
        """In some `{}` and not in others, ruamel.yaml takes the first colon of `::/0` for that of a key."""
        return self.reader.peek(1) != ":" and bool(super().check_value())


def _parse(text: str) -> Iterator[Event]:
    if len(text) >= _QUICK_FROM and (quick := quick_events(text)) is not None:
        return iter(quick)
    yaml = YAML(typ="safe", pure=True)
    yaml.Scanner = _Scanner
    events: Iterator[Event] = yaml.parse(text)
    return events


def _with_plain_spaces(text: str) -> str:
    """Make a space of what looks like one. Tabs that indent are kept, since their width is a guess."""
    text = re.sub(r"\r\n?", "\n", text).replace("\N{NO-BREAK SPACE}", " ")
    if "\t" not in text:
        return text
    return _INDENT_AND_REST.sub(lambda line: (line[1] or "") + line[2].replace("\t", " "), text)


def _syntax_error(error: MarkedYAMLError) -> UnreadableError:
    line = error.problem_mark.line + 1
    problem = str(error.problem)
    if "'\\t'" in problem:
        return UnreadableError(line, "this line is indented with a tab, which YAML forbids; use spaces")
    if "'`'" in problem:
        problem = "a backtick cannot start a value; remove any Markdown fence around the file"
    elif "mapping values are not allowed" in problem:
        problem = "unexpected colon; check the indentation and the line above, or put the value in quotes"
    elif "expected <block end>" in problem:
        problem = "this does not line up with what comes before; check the indentation and any quotes"
    elif problem.endswith("but got ':'") and error.context_mark and error.context_mark.line + 1 == line:
        problem += "; check the commas, or put a value such as [2001:db8::1]:4500 in quotes"
    elif error.context_mark and (start := error.context_mark.line + 1) != line:
        problem += f", {error.context} that starts on line {start}"
    return UnreadableError(line, f"not valid YAML: {problem}")


class _Builder:
    def __init__(self, events: Iterator[Event]) -> None:
        self._events = events
        self._anchors: dict[str, Node] = {}
        self._values = 0

    def only_document(self) -> Node:
        root = Node(1, None)
        for event in self._events:
            if not isinstance(event, DocumentStartEvent):
                continue
            node = self._node(next(self._events), depth=0)
            if node.value is not None and root.value is not None:
                raise UnreadableError(_line(event), 'a second document starts here; remove the "---"')
            if node.value is not None:
                root = node
        return root

    def _node(self, event: Event, depth: int) -> Node:
        if isinstance(event, AliasEvent):
            return self._alias(event, depth)
        self._count(event, values=1, depth=depth)
        assert isinstance(event, ScalarEvent | SequenceStartEvent | MappingStartEvent)
        if event.tag not in _TAGS:
            raise UnreadableError(_line(event), f"the tag {quote(str(event.tag))} has no meaning here")
        if isinstance(event, ScalarEvent):
            node = Node(_line(event), scalar_of(event))
        elif isinstance(event, SequenceStartEvent):
            node = _collection(event, [self._node(item, depth + 1) for item in self._members()])
        else:
            node = _collection(event, self._entries(depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _members(self) -> Iterator[Event]:
        while not isinstance(event := next(self._events), CollectionEndEvent):
            yield event

    def _entries(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        for event in self._members():
            key = self._node(event, depth).value
            if isinstance(event, ScalarEvent):
                key = text_of(event)
            if not isinstance(key, str):
                raise UnreadableError(_line(event), "a key must be a single word, not a list or a mapping")
            if key in entries:
                raise UnreadableError(
                    _line(event), f"{quote(key)} is already given on line {entries[key].line}; keep one"
                )
            entries[key] = replace(self._node(next(self._events), depth), line=_line(event))
        merge = entries.pop(MERGE_KEY, None)
        return _merged(merge) | entries if merge else entries

    def _alias(self, event: AliasEvent, depth: int) -> Node:
        node = self._anchors.get(event.anchor)
        if node is None:
            raise UnreadableError(_line(event), f"the alias {quote(event.anchor)} has no anchor before it")
        self._count(event, values=node.size, depth=depth + node.height)
        return node

    def _count(self, event: Event, *, values: int, depth: int) -> None:
        self._values += values
        if message := excess(values=self._values, depth=depth):
            raise UnreadableError(_line(event), message)


def _collection(start: Event, members: dict[str, Node] | list[Node]) -> Node:
    children = members.values() if isinstance(members, dict) else members
    return Node(
        _line(start),
        members,
        size=1 + sum(child.size for child in children),
        height=1 + max((child.height for child in children), default=0),
    )


def _merged(merge: Node) -> dict[str, Node]:
    entries: dict[str, Node] = {}
    for source in merge.value if isinstance(merge.value, list) else [merge]:
        if not isinstance(source.value, dict):
            raise UnreadableError(merge.line, f'"{MERGE_KEY}" takes a mapping or a list of mappings')
        entries = source.value | entries
    return entries


def scalar_of(event: ScalarEvent) -> str | None:
    return None if not event.style and not event.tag and event.value in _NULLS else text_of(event)


def text_of(event: ScalarEvent) -> str:
    """JSON writes a character beyond U+FFFF as two escapes, which the parser leaves apart."""
    return str(event.value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _line(event: Event) -> int:
    return int(event.start_mark.line) + 1
