"""Asking after the neighbours that are in use, so that they do not expire and a new MAC is noticed."""

from collections import deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from hipwan_agent._gateway import _discovery
from hipwan_agent._gateway._port import Port
from hipwan_agent._packets import Address

REVIEW_INTERVAL = 10.0

# Long enough that no use falls between two reviews.
_IN_USE = 2 * REVIEW_INTERVAL
_TRUSTED_FOR = 30
_ROUNDS = 3
_TIME_TO_ANSWER = 2.0
# 400 a second. The answers pass a meter, and must leave room for those that held packets wait for.
_BATCH, _PAUSE = 20, 0.05


@dataclass(frozen=True, slots=True)
class Neighbour:
    """An entry that the flows have learned. Its ages are in seconds."""

    domain: int
    ofport: int
    address: Address
    mac: bytes | None
    since_used: int
    since_learned: int


@dataclass(slots=True)
class _Doubt:
    mac: bytes | None
    rounds: int = 0
    asked_at: float = 0.0


class Refreshing:
    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send
        self._doubts: dict[tuple[Port, Address], _Doubt] = {}
        self._queue: deque[tuple[Port, Address]] = deque()
        self._next_batch = 0.0

    def keep_only(self, ports: Collection[Port]) -> None:
        self._doubts = {key: doubt for key, doubt in self._doubts.items() if key[0] in ports}

    def review(self, learned: Iterable[tuple[Port, Neighbour]], now: float) -> list[Neighbour]:
        """Begin a round, and return the neighbours that have answered none."""
        before, self._doubts, gone = self._doubts, {}, []
        self._queue.clear()
        self._next_batch = max(self._next_batch, now)
        # If a round cannot reach them all, those that it leaves out come first in the next.
        unconfirmed = (each for each in learned if each[1].since_learned >= _TRUSTED_FOR)
        for port, neighbour in sorted(unconfirmed, key=lambda each: -each[1].since_learned):
            key = port, neighbour.address
            if key not in before and neighbour.since_used > _IN_USE:
                continue
            doubt = self._doubts[key] = before.get(key) or _Doubt(neighbour.mac)
            if doubt.rounds < _ROUNDS:
                self._queue.append(key)
            elif now - doubt.asked_at >= _TIME_TO_ANSWER:
                gone.append(neighbour)
        return gone

    def hear(self, port: Port, address: Address) -> None:
        self._doubts.pop((port, address), None)

    def deadline(self) -> float | None:
        return self._next_batch if self._queue else None

    def expire(self, now: float) -> None:
        if not self._queue or now < self._next_batch:
            return
        self._next_batch = now + _PAUSE
        for _ in range(min(_BATCH, len(self._queue))):
            port, address = self._queue.popleft()
            if doubt := self._doubts.get((port, address)):
                # Only the first round spares the rest of the LAN (RFC 1122 §2.3.2.1, RFC 4861 §7.3.3).
                if question := _discovery.question(port, address, None if doubt.rounds else doubt.mac):
                    self._send(question)
                doubt.rounds, doubt.asked_at = doubt.rounds + 1, now
