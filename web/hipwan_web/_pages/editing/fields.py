"""The keys of the network file as the fields of a form."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hipwan_web._pages.editing.snapshot import Entry, as_list


@dataclass(frozen=True)
class Shape:
    """How a value of the file is shown as text, and read back. `read` may raise `ValueError`."""

    show: Callable[[Any], str]
    read: Callable[[str], Any]
    rows: int = 1


def _items(text: str) -> str | list[str]:
    # The lookbehind keeps a long run of spaces from being scanned once for each of them.
    items = re.findall(r"[^\s,;]+", re.sub(r"(?:(?<!\s)\s+)?[-\N{EN DASH}]\s*", "-", text))
    if text.strip() and not items:
        raise ValueError("there is nothing between the commas")
    return items[0] if len(items) == 1 else items


LINE = Shape(lambda value: " ".join(value.split()), str.strip)
LIST = Shape(lambda value: LINE.show(", ".join(as_list(value))), _items)
PROSE = Shape(str.strip, str.strip, rows=2)
YES_OR_NO = {"false": "No", "true": "Yes"}


@dataclass(frozen=True)
class Field:
    name: str
    """The key. A dot leads into a mapping."""
    label: str
    hint: str = ""
    default: str = ""
    """What holds while the key is absent. It is never written to the file."""
    options: Mapping[str, str] = field(default_factory=dict)
    suggestions: Collection[str] = ()
    shape: Shape = LINE
    required: bool = False
    folded: bool = False
    decode: Callable[[bytes], str] | None = None
    """If given, a file may be uploaded in place of typing. It may raise `ValueError`."""

    @property
    def path(self) -> tuple[str, ...]:
        return tuple(self.name.split("."))

    def text_in(self, entry: Entry) -> str:
        value: Any = entry
        for key in self.path:
            value = value.get(key) if value else None
        if value is None:
            return self.default if self.options else ""
        return with_plain_newlines(self.shape.show(value))

    def written(self, entry: Entry, text: str) -> Entry:
        """`entry` with this key as `text` has it, and every other as it was."""
        return _with(entry, self.path, None if text.strip() == self.default else self.shape.read(text))

    def choices(self, text: str) -> list[tuple[str, str]]:
        """The file may spell a choice otherwise, as "yes" for "true", and that must survive a save."""
        return [*self.options.items(), *([] if text in self.options else [(text, text)])]


@dataclass(frozen=True)
class Fault:
    field: str | None
    """None if it belongs to no one field."""
    message: str
    line: int | None = None
    """Within the field's text."""


class FormError(Exception):
    def __init__(self, *faults: Fault) -> None:
        super().__init__(faults)
        self.faults: Sequence[Fault] = faults


def with_plain_newlines(text: str) -> str:
    return re.sub(r"\r\n?", "\n", text)


def _with(entry: Entry, path: tuple[str, ...], value: object) -> Entry:
    key = path[0]
    if path[1:]:
        value = _with(entry.get(key) or {}, path[1:], value)
    return entry | {key: value} if value else {k: v for k, v in entry.items() if k != key}
