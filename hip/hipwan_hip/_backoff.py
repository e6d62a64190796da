"""When to send an unanswered packet again."""

import random

_FIRST_WAIT = 0.5
_DOUBLINGS = 4  # up to 8 s
_JITTER = 0.25
_PATIENCE = 4


class Backoff:
    """The timer of one packet, first sent at `now`. It starts as if it had doubled `doublings` times."""

    def __init__(self, now: float, doublings: int = 0) -> None:
        self._doublings = doublings
        self.repeats = 0
        self.deadline = now + self._wait()

    def repeat(self, now: float) -> None:
        self.repeats += 1
        self.deadline = now + self._wait()

    @property
    def is_last_try(self) -> bool:
        """When this wait ends, the packet counts as unanswered."""
        return self.repeats == _PATIENCE - 1

    def _wait(self) -> float:
        # The jitter keeps the spokes of a hub that comes back from all asking at once.
        longest = _FIRST_WAIT * (1 << min(self._doublings + self.repeats, _DOUBLINGS))
        return longest * random.uniform(1 - _JITTER, 1)
