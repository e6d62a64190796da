"""A leader's right to act, which runs out by its own clock unless the database keeps confirming it."""

import threading
import time
from collections.abc import Callable

LEASE = 5.0
"""Seconds. PostgreSQL frees the lock of a leader that is silent for as long. Every release must agree."""
_MARGIN = 0.25


def now() -> float:
    """Unlike the monotonic clock, this one counts the time for which the machine was suspended."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class Lease:
    """Once it has ended it never holds again."""

    def __init__(self, holder: tuple[int, int], asked_at: float) -> None:
        self.holder = holder
        """Tells the session that has the lock from every other, past or future."""
        self.unrivalled_at = now() + LEASE + _MARGIN
        """By then the lease of whoever had the lock before has run out."""
        self.cause = f"the database did not confirm its lock for {LEASE:.0f} s"
        """Why it ended."""
        self._until = asked_at + LEASE
        self._ended = threading.Event()
        self._lock = threading.Lock()
        self._on_end: list[Callable[[], None]] = []
        threading.Thread(target=self._watch, name="lease", daemon=True).start()

    def holds(self) -> bool:
        return now() < self._until

    def renew(self, asked_at: float) -> None:
        """The database has answered a question from that time, and the lock was still ours."""
        with self._lock:
            if self.holds():
                self._until = asked_at + LEASE

    def on_end(self, action: Callable[[], None]) -> None:
        """`action` may be called from any thread, and must not block."""
        with self._lock:
            if not self._ended.is_set():
                self._on_end.append(action)
                return
        action()

    def end(self, cause: str) -> None:
        with self._lock:
            if self.holds():
                self.cause = cause
            self._until = 0.0
            self._ended.set()
            # The last to join is the live side, which should be the first to stop.
            while self._on_end:
                self._on_end.pop()()

    def outlast_predecessor(self) -> None:
        self._ended.wait(self.unrivalled_at - now())

    def _watch(self) -> None:
        while self.holds():
            self._ended.wait(min(self._until - now(), _MARGIN))
        self.end(self.cause)
