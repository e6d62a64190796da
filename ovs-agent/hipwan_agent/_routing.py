"""The gateways at work: their frames go through the slow path, and their neighbours are in the flows."""

import asyncio
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from random import Random
from typing import NoReturn

from hipwan_agent._gateway import REVIEW_INTERVAL, Router
from hipwan_agent._ovs import flows
from hipwan_agent._ports import SLOW_PATH
from hipwan_agent._slow_path import SlowPath
from hipwan_channel import Errand, Gateway


class Routing:
    """It has a socket of its own, so that a scan cannot crowd out the loop guard's probes."""

    def __init__(self) -> None:
        self._router = Router(time.monotonic(), Random())
        self._has_gateways = False
        self._wake = asyncio.Event()
        self._slow_path = SlowPath(SLOW_PATH, (Errand.ASKED, Errand.EMIT))

    def set_gateways(self, gateways: Sequence[Gateway]) -> None:
        """A gateway that goes takes its leave before this returns."""
        self._has_gateways = bool(gateways)
        self._router.set_gateways(gateways, time.monotonic())
        self._flush()
        self._wake.set()

    def set_links(self, carrier: Collection[int], open_gates: Collection[tuple[int, int]]) -> None:
        self._router.set_links(carrier, open_gates, time.monotonic())
        self._wake.set()

    def listen(self) -> None:
        self._slow_path.listen()

    async def work(self) -> NoReturn:
        with self._slow_path.open(self._wake.set):
            while True:
                # An answer that waited while the agent was busy must count before its sender is given up.
                for frame in self._slow_path.receive():
                    self._router.receive(frame, time.monotonic())
                self._router.expire(time.monotonic())
                self._flush()
                self._wake.clear()
                deadline = self._router.deadline()
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if deadline is None else deadline - time.monotonic()):
                        await self._wake.wait()

    async def tend_neighbours(self) -> NoReturn:
        while True:
            await asyncio.sleep(REVIEW_INTERVAL)
            if self._has_gateways:
                neighbours = await flows.read_neighbours()
                gone = self._router.review(neighbours, time.monotonic())
                self._wake.set()
                if gone:
                    await flows.forget_neighbours(gone)

    def _flush(self) -> None:
        self._slow_path.send(self._router.take_frames())
