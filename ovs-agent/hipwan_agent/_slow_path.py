"""A packet socket on an internal port. Each frame comes after a virtio header, in both directions."""

import asyncio
import platform
import socket
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from hipwan_agent import _packet_filter
from hipwan_agent._packet_filter import IF_AT_LEAST, IF_EQUAL, KEEP, LOAD_HALF, PACKET_TYPE, WHOLE
from hipwan_channel import Errand, errand_address

_BURST = 64
_BUFFER = 2**22
# A super-frame, with its Ethernet and virtio headers.
_LONGEST_FRAME = 2**16 + 128
_ETH_P_ALL = 3
_SO_SNDBUFFORCE, _SO_RCVBUFFORCE = (31 if platform.machine().startswith("mips") else 32), 33
_SOL_PACKET, _PACKET_VNET_HDR = 263, 15


class SlowPath:
    """It takes every frame, or the errands from the first of two up to, and without, the second."""

    def __init__(self, interface: str, errands: tuple[Errand, Errand] | None = None) -> None:
        self._interface = interface
        low, high = (
            (int.from_bytes(errand_address(e, 0, 0)[:2]) for e in errands) if errands else (0, 1 << 16)
        )
        self._filter = (
            (LOAD_HALF, 0, 0, PACKET_TYPE),
            (IF_EQUAL, 4, 0, socket.PACKET_OUTGOING),
            (LOAD_HALF, 0, 0, 0),
            (IF_AT_LEAST, 0, 2, low),
            (IF_AT_LEAST, 1, 0, high),
            (KEEP, 0, 0, WHOLE),
            (KEEP, 0, 0, 0),
        )
        self._socket: socket.socket | None = None

    @contextmanager
    def open(self, on_readable: Callable[[], None]) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK) as packets:
            for buffer in (_SO_SNDBUFFORCE, _SO_RCVBUFFORCE):
                packets.setsockopt(socket.SOL_SOCKET, buffer, _BUFFER)
            packets.setsockopt(_SOL_PACKET, _PACKET_VNET_HDR, 1)
            _packet_filter.attach(packets, self._filter)
            self._socket = packets
            self.listen()
            loop.add_reader(packets, on_readable)
            try:
                yield
            finally:
                loop.remove_reader(packets)
                self._socket = None

    def listen(self) -> None:
        """Follow the interface, which may be new."""
        if self._socket:
            with suppress(OSError):
                self._socket.bind((self._interface, _ETH_P_ALL))

    def receive(self) -> Iterator[bytes]:
        """What is waiting, but not so much that other work would wait long."""
        if packets := self._socket:
            with suppress(OSError):
                for _ in range(_BURST):
                    yield packets.recv(_LONGEST_FRAME)

    def send(self, frames: Iterable[bytes]) -> None:
        for frame in frames:
            if self._socket:
                with suppress(OSError):
                    self._socket.send(frame)
