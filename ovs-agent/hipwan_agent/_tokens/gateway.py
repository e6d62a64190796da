"""A gateway at work. It needs no controller, and connections that it has admitted need no agent."""

import asyncio
import time
from contextlib import suppress
from typing import NoReturn

from hipwan_agent._ports import SLOW_PATH
from hipwan_agent._slow_path import SlowPath
from hipwan_agent._tokens.admission import Admission
from hipwan_channel import Complaint, Errand, TokenGateway


class Gatekeeping:
    """It has a socket of its own, so that a flood of tokens cannot crowd out the other errands."""

    def __init__(self) -> None:
        self._admission = Admission(time.monotonic())
        self._slow_path = SlowPath(SLOW_PATH, (Errand.KNOCK, Errand.ADMIT))
        self._wake = asyncio.Event()

    @property
    def refused(self) -> int:
        return self._admission.refused

    def complaints(self) -> tuple[Complaint, ...]:
        return self._admission.complaints(time.monotonic())

    def set_gateway(self, gateway: TokenGateway | None) -> None:
        self._admission.set_gateway(gateway)

    def listen(self) -> None:
        self._slow_path.listen()

    async def work(self) -> NoReturn:
        admission, slow_path = self._admission, self._slow_path
        with slow_path.open(self._answer_knocks):
            while True:
                self._wake.clear()
                admission.expire(time.monotonic())
                slow_path.send(admission.take_frames())
                deadline = admission.deadline()
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if deadline is None else deadline - time.monotonic()):
                        await self._wake.wait()

    def _answer_knocks(self) -> None:
        for frame in self._slow_path.receive():
            self._admission.receive(frame, time.monotonic(), time.time())
            self._slow_path.send(self._admission.take_frames())
        self._wake.set()
