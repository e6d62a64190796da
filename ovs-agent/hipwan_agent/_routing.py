"""The gateways at work: their frames go through the slow path, and their neighbours are in the flows."""

import asyncio
import platform
import socket
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from random import Random
from typing import NoReturn

from hipwan_agent import _packet_filter
from hipwan_agent._gateway import REVIEW_INTERVAL, Router
from hipwan_agent._ovs import flows
from hipwan_agent._packet_filter import IF_AT_LEAST, IF_EQUAL, KEEP, LOAD_HALF, PACKET_TYPE, WHOLE
from hipwan_agent._ports import SLOW_PATH
from hipwan_channel import Errand, Gateway, errand_address

_BURST = 64
_BUFFER = 2**22
# A super-frame, with its Ethernet and virtio headers.
_LONGEST_FRAME = 2**16 + 128
_ETH_P_ALL = 3
_SO_SNDBUFFORCE, _SO_RCVBUFFORCE = (31 if platform.machine().startswith("mips") else 32), 33
_SOL_PACKET, _PACKET_VNET_HDR = 263, 15

_ERRANDS_FOR_THE_AGENT = (
    (LOAD_HALF, 0, 0, PACKET_TYPE),
    (IF_EQUAL, 4, 0, socket.PACKET_OUTGOING),
    (LOAD_HALF, 0, 0, 0),
    (IF_AT_LEAST, 0, 2, int.from_bytes(errand_address(Errand.ASKED, 0, 0)[:2])),
    (IF_AT_LEAST, 1, 0, int.from_bytes(errand_address(Errand.EMIT, 0, 0)[:2])),
    (KEEP, 0, 0, WHOLE),
    (KEEP, 0, 0, 0),
)


class Routing:
    """It has a socket of its own, so that a scan cannot crowd out the loop guard's probes."""

    def __init__(self) -> None:
        self._router = Router(time.monotonic(), Random())
        self._has_gateways = False
        self._wake = asyncio.Event()
        self._socket: socket.socket | None = None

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
        """Follow the slow path's interface, which may be new."""
        if self._socket:
            with suppress(OSError):
                self._socket.bind((SLOW_PATH, _ETH_P_ALL))

    async def work(self) -> NoReturn:
        with self._slow_path() as slow_path:
            while True:
                # An answer that waited while the agent was busy must count before its sender is given up.
                self._receive(slow_path)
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

    @contextmanager
    def _slow_path(self) -> Iterator[socket.socket]:
        loop = asyncio.get_running_loop()
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK) as slow_path:
            for buffer in (_SO_SNDBUFFORCE, _SO_RCVBUFFORCE):
                slow_path.setsockopt(socket.SOL_SOCKET, buffer, _BUFFER)
            slow_path.setsockopt(_SOL_PACKET, _PACKET_VNET_HDR, 1)
            _packet_filter.attach(slow_path, _ERRANDS_FOR_THE_AGENT)
            self._socket = slow_path
            self.listen()
            loop.add_reader(slow_path, self._wake.set)
            try:
                yield slow_path
            finally:
                loop.remove_reader(slow_path)
                self._socket = None

    def _receive(self, slow_path: socket.socket) -> None:
        with suppress(OSError):
            for _ in range(_BURST):
                self._router.receive(slow_path.recv(_LONGEST_FRAME), time.monotonic())

    def _flush(self) -> None:
        for frame in self._router.take_frames():
            if self._socket:
                with suppress(OSError):
                    self._socket.send(frame)
