"""Where a new owner's R1 generations begin. Only this and its log use a switch's wall clock."""

import time


class Generations:
    """Seconds since 1970, so that owners agree on which R1 is the fresher (RFC 7401 §4.1.4).

    The count follows a clock that is set forward, and runs on when one is set back. A count that is too low,
    as after a boot with no clock, costs an initiator at most a retry.
    """

    def __init__(self) -> None:
        self._offset = -time.monotonic()

    def first(self) -> int:
        now = time.monotonic()
        self._offset = max(self._offset, time.time() - now)
        return int(now + self._offset) + 1
