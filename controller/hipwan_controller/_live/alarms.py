"""The alarms that are raised now."""

from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from itertools import count

from hipwan_controller._state import Alarm, Desired

_LONGEST_MESSAGE = 2000
_OnChange = Callable[[Alarm, datetime | None], None]


class Alarms:
    def __init__(self) -> None:
        self._ids = count(1)
        self._raised: dict[tuple[str, str], dict[str, Alarm]] = {}
        self._unconfirmed: dict[tuple[str, str, str], Alarm] = {}
        self._switches: Collection[str] | None = None
        self._on_change: _OnChange = lambda _alarm, _cleared_at: None

    def resume(
        self, desired: Desired, earlier: Iterable[Alarm], *, last_id: int, on_change: _OnChange
    ) -> None:
        """Carry on from the last run, whose alarms keep their id and age if they are raised again.

        From now on, `on_change` hears of each new alarm, and of each cleared one with the time.
        """
        fresh, self._raised = self._raised, {}
        self._ids, self._on_change = count(last_id + 1), on_change
        self._switches = desired.intent.switches
        self._unconfirmed = {(alarm.switch, alarm.kind, alarm.message): alarm for alarm in earlier}
        for (switch, kind), messages in fresh.items():
            self.set(switch, kind, messages)
        # A switch that is still away cannot say so. Its return clears this.
        for switch, kind, message in list(self._unconfirmed):
            if kind == "offline" and switch in desired.enrolments and (switch, kind) not in self._raised:
                self.set(switch, kind, [message])

    def clear_unconfirmed(self) -> None:
        self._announce_cleared(self._unconfirmed.values())
        self._unconfirmed = {}

    def confine(self, switches: Collection[str]) -> None:
        """Only the switches of the intent have alarms."""
        self._switches = switches
        for switch in {switch for switch, _ in self._raised if switch not in switches}:
            self.clear(switch)

    def set(self, switch: str, kind: str, messages: Iterable[str]) -> None:
        """Replace a switch's alarms of one kind. Those that still hold keep their id and their age."""
        if self._switches is not None and switch not in self._switches:
            return
        before = self._raised.pop((switch, kind), {})
        texts = dict.fromkeys(map(_plain, messages))
        self._announce_cleared(alarm for text, alarm in before.items() if text not in texts)
        if texts:
            self._raised[switch, kind] = {
                text: before.get(text) or self._raise(switch, kind, text) for text in texts
            }

    def clear(self, switch: str) -> None:
        for key in [key for key in self._raised if key[0] == switch]:
            self._announce_cleared(self._raised.pop(key).values())

    def has(self, switch: str, kind: str) -> bool:
        return (switch, kind) in self._raised

    def raised(self) -> tuple[Alarm, ...]:
        alarms = (alarm for group in self._raised.values() for alarm in group.values())
        return tuple(sorted(alarms, key=lambda alarm: alarm.id))

    def _raise(self, switch: str, kind: str, message: str) -> Alarm:
        if earlier := self._unconfirmed.pop((switch, kind, message), None):
            return earlier
        now = datetime.now(UTC)
        alarm = Alarm(
            id=next(self._ids), kind=kind, severity="warning", switch=switch, since=now, message=message
        )
        self._on_change(alarm, None)
        return alarm

    def _announce_cleared(self, alarms: Iterable[Alarm]) -> None:
        for alarm in alarms:
            self._on_change(alarm, datetime.now(UTC))


def _plain(message: str) -> str:
    """A switch wrote part of it, and it goes to logs, the store and chat rooms."""
    message = message[:_LONGEST_MESSAGE]
    return message if message.isprintable() else "".join(c if c.isprintable() else " " for c in message)
