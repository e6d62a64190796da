"""Steady streams of numbered packets between a lab's hosts, and a record of where each arrives."""

import heapq
import select
import socket
import struct
import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

from hipwan_lab._lab import Lab
from hipwan_lab._layout import Kind

BROADCAST = "broadcast"
NO_STREAM = 0xFFFF

_PAYLOAD = struct.Struct("!HI40x")
_LONGEST = 128
_SO_RCVBUFFORCE = 33


@dataclass(frozen=True)
class Stream:
    """`source` and `destination` are stations, to which each kind of `Traffic` gives addresses.

    A station is called after its host, with perhaps a suffix, as in `plc` and `plc:silent`.
    """

    source: str
    destination: str
    receivers: tuple[str, ...]
    """The hosts at which every packet should arrive."""
    rate: int = 100

    @property
    def name(self) -> str:
        return f"{self.source} > {self.destination}"

    @property
    def sender(self) -> str:
        return host_of(self.source)


class Arrival(NamedTuple):
    at: float
    number: int


def unicast(source: str, destination: str, rate: int = 100) -> Stream:
    return Stream(source, destination, (host_of(destination),), rate)


def both_ways(a: str, b: str, rate: int = 100) -> list[Stream]:
    return [unicast(a, b, rate), unicast(b, a, rate)]


def broadcast(source: str, hosts: Sequence[str]) -> Stream:
    return Stream(source, BROADCAST, tuple(host for host in hosts if host != source))


class Traffic(ABC):
    """Sends for as long as its block lasts, and listens at every host."""

    def __init__(self, lab: Lab, streams: Sequence[Stream]) -> None:
        self.streams = streams
        self.sent: dict[str, list[float]] = {stream.name: [] for stream in streams}
        """When each packet left, by the stream's name and the packet's number."""
        self.arrivals: dict[tuple[str, str], list[Arrival]] = defaultdict(list)
        """By the stream's name and the host."""
        self.paused: set[str] = set()
        self._stopping = threading.Event()
        self._cleanup = ExitStack()
        hosts = [host.name for host in lab.layout.of_kind(Kind.HOST)]
        # A thread of their own makes the sockets, so that no other has to leave its namespace.
        with ThreadPoolExecutor(1) as pool:
            self._sockets = dict(
                zip(hosts, pool.map(lambda host: self._listen(lab, host), hosts), strict=True)
            )

    def __enter__(self) -> Self:
        for each in self._sockets.values():
            self._cleanup.enter_context(each)
        self.introduce()
        work = self._cleanup.enter_context(ThreadPoolExecutor(1)).submit(self._run)
        self._cleanup.callback(work.result)
        self._cleanup.callback(self._stopping.set)
        return self

    def __exit__(self, *_error: object) -> None:
        self._cleanup.close()

    @abstractmethod
    def introduce(self) -> None:
        """Make each station known to the network, as any real host is, even one that goes on to be silent."""

    @abstractmethod
    def _open(self) -> socket.socket:
        """Make the socket on which a host sends and receives. The calling thread is in its namespace."""

    @abstractmethod
    def _carry(self, host: str, source: str, destination: str, payload: bytes, /) -> None:
        """Send a packet that ends with `payload`."""

    def _listen(self, lab: Lab, host: str) -> socket.socket:
        """Leaves the calling thread in the host's namespace."""
        lab.enter_network(host)
        made = self._open()
        made.setblocking(False)
        made.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 16 << 20)
        return made

    def _send(self, host: str, source: str, destination: str, stream: int, number: int) -> None:
        # With the cable out, or the switch off, the packet is lost like any other.
        with suppress(OSError):
            self._carry(host, source, destination, _PAYLOAD.pack(stream, number))

    def _run(self) -> None:
        hosts = {each: host for host, each in self._sockets.items()}
        schedule = [(time.monotonic(), index) for index in range(len(self.streams))]
        while not self._stopping.is_set():
            due, index = schedule[0]
            for each in select.select(hosts, [], [], max(0.0, due - time.monotonic()))[0]:
                self._receive(each, hosts[each])
            if (now := time.monotonic()) >= due:
                stream = self.streams[index]
                if stream.name not in self.paused:
                    sent = self.sent[stream.name]
                    self._send(stream.sender, stream.source, stream.destination, index, len(sent))
                    sent.append(now)
                heapq.heapreplace(schedule, (due + 1 / stream.rate, index))

    def _receive(self, source: socket.socket, host: str) -> None:
        with suppress(OSError):
            index, number = _PAYLOAD.unpack(source.recv(_LONGEST)[-_PAYLOAD.size :])
            if index != NO_STREAM:
                self.arrivals[self.streams[index].name, host].append(Arrival(time.monotonic(), number))


def host_of(station: str) -> str:
    return station.partition(":")[0]
