"""The alarms that are raised now."""

import asyncio
from collections.abc import Callable, Collection, Iterable
from datetime import UTC, datetime
from itertools import count

from hipwan_channel import Hello
from hipwan_controller._state import Alarm, Desired

HELD = "held"
UNKNOWN_SWITCH = "unknown_switch"
# These are about what the store has lost, which may be the switch's very name.
_OF_ANY_SWITCH = (HELD, UNKNOWN_SWITCH)

_LONGEST_MESSAGE = 2000
# Some times the longest pause between the calls of a refused agent.
_CALLER_GONE_AFTER, _METERED_CALLER_GONE_AFTER = 15.0, 150.0
_MOST_CALLERS = 8
_OnChange = Callable[[Alarm, datetime | None], None]


class Alarms:
    def __init__(self) -> None:
        self._ids = count(1)
        self._raised: dict[tuple[str, str], dict[str, Alarm]] = {}
        self._unconfirmed: dict[tuple[str, str, str], Alarm] = {}
        self._callers: dict[tuple[str, str], dict[str, tuple[str, asyncio.TimerHandle]]] = {}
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
        """Only the switches of the intent have alarms, but for those that the store has lost."""
        self._switches = switches
        for key in [key for key in self._raised if not self._admits(*key)]:
            self._announce_cleared(self._raised.pop(key).values())

    def set(self, switch: str, kind: str, messages: Iterable[str]) -> None:
        """Replace a switch's alarms of one kind. Those that still hold keep their id and their age."""
        if not self._admits(switch, kind):
            return
        before = self._raised.pop((switch, kind), {})
        texts = dict.fromkeys(map(_plain, messages))
        self._announce_cleared(alarm for text, alarm in before.items() if text not in texts)
        if texts:
            self._raised[switch, kind] = {
                text: before.get(text) or self._raise(switch, kind, text) for text in texts
            }

    def note_caller(self, switch: str, kind: str, hello: Hello, message: str) -> None:
        """Raise an alarm about an agent that is refused. It clears once that has stopped calling.

        One machine gets one alarm, though it may call from an address of each family.
        """
        callers, who = self._callers.setdefault((switch, kind), {}), hello.machine or message
        if who in callers:
            message, timer = callers[who]
            timer.cancel()
        elif len(callers) >= _MOST_CALLERS:
            return
        pause = _METERED_CALLER_GONE_AFTER if hello.metered else _CALLER_GONE_AFTER
        callers[who] = message, asyncio.get_running_loop().call_later(pause, self._miss, switch, kind, who)
        self.set(switch, kind, (text for text, _ in callers.values()))

    def clear(self, switch: str) -> None:
        for key in [key for key in self._raised if key[0] == switch]:
            self._announce_cleared(self._raised.pop(key).values())

    def has(self, switch: str, kind: str) -> bool:
        return (switch, kind) in self._raised

    def raised(self) -> tuple[Alarm, ...]:
        alarms = (alarm for group in self._raised.values() for alarm in group.values())
        return tuple(sorted(alarms, key=lambda alarm: alarm.id))

    def _admits(self, switch: str, kind: str) -> bool:
        return self._switches is None or switch in self._switches or kind in _OF_ANY_SWITCH

    def _miss(self, switch: str, kind: str, who: str) -> None:
        callers = self._callers[switch, kind]
        del callers[who]
        if not callers:
            del self._callers[switch, kind]
        if self.has(switch, kind):
            self.set(switch, kind, (text for text, _ in callers.values()))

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
