"""Changing the intent."""

import logging
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from hipwan_controller._core import Core
from hipwan_controller._store import hubs
from hipwan_controller._store.numbering import load_numbering
from hipwan_controller._store.revisions import Exported, load_document, record
from hipwan_controller.intent import parse_intent, read_document

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    revision: int
    changed: bool
    warnings: tuple[str, ...]
    """What the intent asks for and no topology can give."""


class Changes:
    def __init__(self, core: Core) -> None:
        self._core = core

    def export(self) -> Exported:
        with self._core.database.reading() as session:
            return load_document(session)

    def apply(self, data: bytes, filename: str, *, author: str) -> Outcome:
        """Replace the intent with what a network file states, or raise `IntentError` and change nothing."""
        document = read_document(data, filename)
        intent = parse_intent(document)
        with self._core.changing:
            with self._core.database.writing() as session:
                applied = record(session, document, intent, author=author, now=datetime.now(UTC))
                numbering = load_numbering(session)
                homes, drained = hubs.load_homes(session), hubs.load_drained(session)
            if applied.changed:
                _log.info("%s applied %s as revision %d", author, filename, applied.revision)
                self._core.desired = replace(
                    self._core.desired,
                    revision=applied.revision,
                    intent=intent,
                    numbering=numbering,
                    homes=homes,
                    drained=drained,
                )
            self._core.runtime.update(self._core.desired)
            alarms = self._core.runtime.observe().alarms
        warnings = tuple(alarm.message for alarm in alarms if alarm.kind == "unreachable")
        return Outcome(revision=applied.revision, changed=applied.changed, warnings=warnings)
