"""What the processes that make the load are given, and what they bring back."""

import mmap
import select
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..._actions import Endpoint
from ..._hit import Hit
from ..._policy import Policy
from ..._sockets import HipSocket
from ..binding import ANY, bind


@dataclass(frozen=True)
class Target:
    hit: Hit
    endpoint: Endpoint
    policy: Policy
    """That of the initiators."""


class Progress:
    """Numbers in memory that forked processes share. Each has one writer."""

    def __init__(self, processes: int) -> None:
        self._cells = memoryview(mmap.mmap(-1, 8 * (processes + 1))).cast("Q")

    def set(self, process: int, done: int) -> None:
        self._cells[1 + process] = done

    @property
    def done(self) -> int:
        return sum(self._cells[1:])

    def finish(self) -> None:
        self._cells[0] = 1

    @property
    def is_finished(self) -> bool:
        return bool(self._cells[0])


@dataclass(frozen=True, kw_only=True)
class Share:
    """One process's part of the load."""

    process: int
    count: int
    concurrency: int
    seconds: float
    progress: Progress


@dataclass
class Tally:
    began: float
    """On the monotonic clock, which all processes have in common."""
    ended: float = 0.0
    started: int = 0
    """Exchanges begun, or I1s sent."""
    succeeded: int = 0
    """Exchanges completed, or R1s received."""
    retransmissions: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    latencies: list[float] = field(default_factory=list)
    difficulties: set[int] = field(default_factory=set)
    cpu_seconds: float = 0.0


def add_up(tallies: Iterable[Tally]) -> Tally:
    total, *others = tallies
    for each in others:
        total.began, total.ended = min(total.began, each.began), max(total.ended, each.ended)
        total.started += each.started
        total.succeeded += each.succeeded
        total.retransmissions += each.retransmissions
        total.failures += each.failures
        total.latencies += each.latencies
        total.difficulties |= each.difficulties
        total.cpu_seconds += each.cpu_seconds
    return total


class Ports:
    """Many sockets, since a responder divides initiators between its workers by their ports."""

    def __init__(self, target: Target, count: int) -> None:
        local = Endpoint(ANY[target.endpoint.address.version], 0)
        self.sockets = [bind(local) for _ in range(count)]
        self._by_descriptor = {each.socket.fileno(): each for each in self.sockets}
        self._poll = select.poll()
        for descriptor in self._by_descriptor:
            self._poll.register(descriptor, select.POLLIN)

    def readable(self, seconds: float) -> list[HipSocket]:
        return [self._by_descriptor[descriptor] for descriptor, _ in self._poll.poll(1000 * seconds)]
