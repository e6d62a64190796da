"""The network file as it is written: every single value is text, and no default is filled in."""

import hashlib
import json
from typing import Any

from hipwan_controller.intent import KeyPath, quote
from hipwan_controller.service import UnknownError
from hipwan_web._context import current_controller

Entry = dict[str, Any]


class Snapshot:
    """One reading of the whole file, so that all that a page shows belongs to one ETag."""

    def __init__(self) -> None:
        part = current_controller().changes.read(())
        self.root: Entry = part.value if isinstance(part.value, dict) else {}
        self.revision = part.revision
        self.etag = part.etag

    def entry(self, *path: str | int) -> Entry:
        """Empty if the file has nothing there."""
        return self._at(path) or {}

    def entries(self, *path: str | int) -> list[Entry]:
        return self._at(path) or []

    def switch(self, name: str) -> Entry:
        return self._named("switches", "switch", name)

    def network(self, name: str) -> Entry:
        return self._named("networks", "network", name)

    def _named(self, section: str, kind: str, name: str) -> Entry:
        if name not in self.entry(section):
            raise UnknownError(f"there is no {kind} {quote(name)}; it may have been removed")
        return self.entry(section, name)

    def _at(self, path: KeyPath) -> Any:
        value: Any = self.root
        for step in path:
            value = value and (value[step] if isinstance(step, int) else value.get(step))
        return value


def as_list(value: str | list[str] | None) -> list[str]:
    """Of a key that takes one value or several."""
    return [value] if isinstance(value, str) else value or []


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
