"""The alarms that are raised now."""

import logging
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import count

from hipwan_controller._state import Alarm

_log = logging.getLogger(__name__)


class Alarms:
    def __init__(self) -> None:
        self._ids = count(1)
        self._raised: dict[tuple[str, str], dict[str, Alarm]] = {}

    def set(self, switch: str, kind: str, messages: Iterable[str]) -> None:
        """Replace a switch's alarms of one kind. Those that still hold keep their id and their age."""
        before = self._raised.pop((switch, kind), {})
        after = {text: before.get(text) or self._raise(switch, kind, text) for text in messages}
        if after:
            self._raised[switch, kind] = after

    def clear(self, switch: str) -> None:
        self._raised = {key: alarms for key, alarms in self._raised.items() if key[0] != switch}

    def raised(self) -> tuple[Alarm, ...]:
        alarms = (alarm for group in self._raised.values() for alarm in group.values())
        return tuple(sorted(alarms, key=lambda alarm: alarm.id))

    def _raise(self, switch: str, kind: str, message: str) -> Alarm:
        _log.warning("%s: %s", switch, message)
        now = datetime.now(UTC)
        return Alarm(
            id=next(self._ids), kind=kind, severity="warning", switch=switch, since=now, message=message
        )
