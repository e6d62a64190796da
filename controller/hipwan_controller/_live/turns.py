"""Who is next to do a piece of heavy work on the live loop.

One piece is done in each pass of the loop, so heartbeats and questions never wait for more than one. A new
exchange of keys begins only while no HIP packet waits. Otherwise a crowd of them would make each other late,
and their repeats would add to the load.
"""

import asyncio
from collections import deque
from enum import Enum, auto

# Exchanges begun in a second: the most, which bounds those that a long round trip hides, and the fewest,
# which a flood of packets cannot prevent.
_MOST_EXCHANGES, _FEWEST_EXCHANGES = 400, 10


class Work(Enum):
    PACKET = auto()
    EXCHANGE = auto()
    URGENT_PLAN = auto()
    PLAN = auto()


class Turns:
    def __init__(self) -> None:
        self._waiting = {work: deque[asyncio.Future[None]]() for work in Work}
        self._order = deque(Work)
        self._next: asyncio.Handle | None = None
        self._exchanged_at = float("-inf")

    async def take(self, work: Work) -> None:
        """The turn lasts until the caller next waits."""
        loop = asyncio.get_running_loop()
        turn = loop.create_future()
        self._waiting[work].append(turn)
        if isinstance(self._next, asyncio.TimerHandle):
            self._next.cancel()
            self._next = None
        self._next = self._next or loop.call_soon(self._grant, loop)
        await turn

    def _grant(self, loop: asyncio.AbstractEventLoop) -> None:
        self._next = None
        for _ in Work:
            work = self._order[0]
            self._order.rotate(-1)
            if self._waiting[work] and (work is not Work.EXCHANGE or loop.time() >= self._exchange_due()):
                if not (turn := self._waiting[work].popleft()).cancelled():
                    turn.set_result(None)
                if work is Work.EXCHANGE:
                    self._exchanged_at = loop.time()
                self._next = loop.call_soon(self._grant, loop)
                return
        if self._waiting[Work.EXCHANGE]:
            self._next = loop.call_at(self._exchange_due(), self._grant, loop)

    def _exchange_due(self) -> float:
        return self._exchanged_at + 1 / (_FEWEST_EXCHANGES if self._waiting[Work.PACKET] else _MOST_EXCHANGES)
