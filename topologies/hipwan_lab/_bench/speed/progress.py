"""Telling how far a run has come."""

import time
from collections.abc import Callable


class Progress:
    """A run is a row of parts, each with the seconds that it should take."""

    def __init__(
        self, say: Callable[[str], None], seconds: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._say = say
        self._clock = clock
        self._started = self._part_ends = clock()
        self._later = seconds

    def begin(self, seconds: float) -> None:
        self._later -= seconds
        self._part_ends = self._clock() + seconds

    def say(self, line: str) -> None:
        now = self._clock()
        left = self._later + max(0.0, self._part_ends - now)
        self._say(f"[{_minutes(now - self._started)}, about {_minutes(left)} left] {line}")


def _minutes(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}"
