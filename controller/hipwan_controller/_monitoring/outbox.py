"""Messages for a receiver that may be slow or away, and must hold nobody up."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

_log = logging.getLogger(__name__)

_CAPACITY = 5000
_PAUSES = (1, 2, 4, 8, 15, 30, *[60] * 9)
_STOP_PATIENCE = 2.0


class RejectedError(Exception):
    """The receiver does not want this message, so there is no use in trying again."""


@dataclass(frozen=True, kw_only=True)
class Delivery:
    is_failing: bool
    waiting: int
    lost: int


class Outbox:
    """Sends in order from a thread of its own. `send` raises `OSError` to be tried again."""

    def __init__(
        self,
        name: str,
        send: Callable[[bytes], None],
        *,
        capacity: int = _CAPACITY,
        pauses: Sequence[float] = _PAUSES,
    ) -> None:
        self.name = name
        self.lost = 0
        self._send = send
        self._pauses = pauses
        self._waiting = deque[bytes](maxlen=capacity)
        self._changed = threading.Condition()
        self._stopping = threading.Event()
        self._is_failing = False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def delivery(self) -> Delivery:
        return Delivery(is_failing=self._is_failing, waiting=self.waiting, lost=self.lost)

    def put(self, message: bytes) -> None:
        """When full, the oldest gives way: the newest says how things stand."""
        with self._changed:
            self.lost += len(self._waiting) == self._waiting.maxlen
            self._waiting.append(message)
            self._changed.notify()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        with self._changed:
            self._stopping.set()
            self._changed.notify()
        self._thread.join(_STOP_PATIENCE)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._stopping.is_set())
                if not self._waiting:
                    return
                message = self._waiting.popleft()
            if not self._deliver(message):
                with self._changed:
                    self.lost += 1

    def _deliver(self, message: bytes) -> bool:
        for pause in (*self._pauses, None):
            try:
                self._send(message)
            except (OSError, RejectedError) as error:
                if not self._is_failing:
                    _log.warning(
                        "cannot deliver to the %s: %s; check it and --%s", self.name, error, self.name
                    )
                self._is_failing = True
                if isinstance(error, RejectedError) or pause is None or self._stopping.wait(pause):
                    break
            else:
                if self._is_failing:
                    _log.info("the %s takes messages again", self.name)
                self._is_failing = False
                return True
        return False
