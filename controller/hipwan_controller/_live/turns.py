"""Who is next to do a piece of heavy work on the live loop.

One piece is done in each pass of the loop, so heartbeats and questions never wait for more than one.

The controller runs both ends of an exchange of keys. When it falls behind, each end takes the other's packets
for lost, and their repeats would put it further behind, for good. So while packets wait, next to no exchange
begins and next to no timer runs out.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from enum import Enum, auto

# More at once would make each other late, and their repeats would add to the load.
_EXCHANGES_AT_ONCE = 32
# So that peers which do not answer cannot keep the others waiting.
_EXCHANGE_PATIENCE = 1.0
# How often work that gives way to packets is done all the same.
_GIVING_WAY_FOR = 0.2


class Work(Enum):
    PACKET = auto()
    URGENT_PLAN = auto()
    PLAN = auto()
    EXCHANGE = auto()
    TIMER = auto()


class Turns:
    def __init__(self) -> None:
        self._queues = {work: deque[asyncio.Future[None]]() for work in Work}
        self._order = deque(Work)
        self._gives_way_until = {Work.EXCHANGE: 0.0, Work.TIMER: 0.0}
        self._granting = False
        self._exchanges = asyncio.Semaphore(_EXCHANGES_AT_ONCE)

    async def take(self, work: Work) -> None:
        """The turn lasts until the caller next waits."""
        loop = asyncio.get_running_loop()
        self._queues[work].append(turn := loop.create_future())
        if not self._granting:
            self._granting = True
            loop.call_soon(self._grant)
        await turn

    async def admit_exchange(self) -> Callable[[], None]:
        """Wait until an exchange of keys may begin. Return what to call when it is over."""
        await self._exchanges.acquire()
        try:
            await self.take(Work.EXCHANGE)
        except asyncio.CancelledError:
            self._exchanges.release()
            raise

        def finish() -> None:
            if not timer.cancelled():
                timer.cancel()
                self._exchanges.release()

        timer = asyncio.get_running_loop().call_later(_EXCHANGE_PATIENCE, finish)
        return finish

    def _grant(self) -> None:
        self._granting = any(self._queues.values())
        if not self._granting:
            return
        loop = asyncio.get_running_loop()
        while not self._is_due(work := self._order[0], loop.time()):
            self._order.rotate(-1)
        self._order.rotate(-1)
        if work in self._gives_way_until:
            self._gives_way_until[work] = loop.time() + _GIVING_WAY_FOR
        if not (turn := self._queues[work].popleft()).cancelled():
            turn.set_result(None)
        loop.call_soon(self._grant)

    def _is_due(self, work: Work, now: float) -> bool:
        gives_way = self._queues[Work.PACKET] and now < self._gives_way_until.get(work, 0)
        return bool(self._queues[work] and not gives_way)
