"""UDP between two hosts, from one thread that is both sender and receiver.

A flood would take one core of a small machine for packets that are then dropped, and measure how the
scheduler shares the rest. So the sender keeps a fixed number on their way, and what it costs is the same for
each packet that any contender delivers.
"""

import ctypes
import select
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from hipwan_lab._bench.speed.route import Route, socket_in
from hipwan_lab._error import LabError

WARM_UP = 0.2

_HEADERS = 28
_BATCH = 32
_BATCHES_ON_THEIR_WAY = 16
_PAUSE = 0.0002
_ALL_LOST_AFTER = 0.1
_PROBE_INTERVAL = 0.002

_SO_SNDBUFFORCE, _SO_RCVBUFFORCE = 32, 33
_IP_MTU_DISCOVER = 10
# No DF, and deaf to what TCP has learned of the path.
_IP_PMTUDISC_OMIT = 5

_libc = ctypes.CDLL(None)


class _Vector(ctypes.Structure):
    _fields_ = (("base", ctypes.c_void_p), ("length", ctypes.c_size_t))


class _Header(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_void_p),
        ("name_length", ctypes.c_uint32),
        ("vectors", ctypes.POINTER(_Vector)),
        ("vector_count", ctypes.c_size_t),
        ("control", ctypes.c_void_p),
        ("control_length", ctypes.c_size_t),
        ("flags", ctypes.c_int),
    )


class _Message(ctypes.Structure):
    _fields_ = (("header", _Header), ("length", ctypes.c_uint))


class _Batch:
    """Messages for `sendmmsg` or `recvmmsg` that all share one buffer, which begins with a number."""

    def __init__(self, count: int, size: int) -> None:
        self._buffer = ctypes.create_string_buffer(size)
        self.number = ctypes.c_uint32.from_buffer(self._buffer)
        vector = ctypes.pointer(_Vector(ctypes.addressof(self._buffer), size))
        self.messages = (_Message * count)(*[_Message(_Header(vectors=vector, vector_count=1))] * count)


def packets_a_second(route: Route, size: int, seconds: float) -> float:
    """`size` is that of the IP packet."""
    with _sockets(route) as (sender, receiver):
        return pump(sender, receiver, size - _HEADERS, seconds)


def pump(sender: socket.socket, receiver: socket.socket, payload: int, seconds: float) -> float:
    """Return how many datagrams a second arrived, after the warm-up."""
    outgoing, incoming = _Batch(_BATCH, payload), _Batch(_BATCH * _BATCHES_ON_THEIR_WAY, payload)
    # A batch is no longer on its way once a later one has arrived, so a loss does not narrow the window.
    settled = arrived = 0
    heard = time.monotonic()
    start, counted_from = heard + WARM_UP, None
    while (now := time.monotonic()) < start + seconds or counted_from is None:
        count = _libc.recvmmsg(
            receiver.fileno(), incoming.messages, len(incoming.messages), socket.MSG_DONTWAIT, None
        )
        if count > 0:
            settled, heard = max(settled, incoming.number.value), now
        elif now > heard + _ALL_LOST_AFTER:
            settled, heard = outgoing.number.value, now
        if counted_from is not None:
            arrived += max(0, count)
        elif now >= start:
            counted_from = now
        if outgoing.number.value - settled < _BATCHES_ON_THEIR_WAY:
            outgoing.number.value += 1
            _libc.sendmmsg(sender.fileno(), outgoing.messages, _BATCH, 0)
        else:
            # Waiting on the socket would cost a wake-up for each packet, and most to whoever batches least.
            time.sleep(_PAUSE)
    return arrived / (now - counted_from)


def first_arrival(route: Route, patience: float) -> float:
    """Send until a datagram gets through, and return the time at which it did."""
    deadline = time.monotonic() + patience
    with _sockets(route) as (sender, receiver):
        while time.monotonic() < deadline:
            with suppress(OSError):
                sender.send(b"?")
            if select.select([receiver], [], [], _PROBE_INTERVAL)[0]:
                return time.monotonic()
    raise LabError(f"no packet got through in {patience:.0f} s")


@contextmanager
def _sockets(route: Route) -> Iterator[tuple[socket.socket, socket.socket]]:
    def make() -> socket.socket:
        return socket.socket(socket.AF_INET, socket.SOCK_DGRAM)

    with (
        socket_in(route.lab, route.sender.host, make) as sender,
        socket_in(route.lab, route.receiver.host, make) as receiver,
    ):
        receiver.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 16 << 20)
        receiver.bind((str(route.receiver.address), 0))
        # A packet is charged to its sender until an edge has read it.
        sender.setsockopt(socket.SOL_SOCKET, _SO_SNDBUFFORCE, 16 << 20)
        sender.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, _IP_PMTUDISC_OMIT)
        sender.setblocking(False)
        sender.connect(receiver.getsockname())
        yield sender, receiver
