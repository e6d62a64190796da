"""Steady streams of numbered raw frames between a lab's hosts, and a record of where each arrives."""

import ctypes
import heapq
import os
import select
import socket
import struct
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

from hipwan_lab._lab import Lab

BROADCAST = "broadcast"

_ETHERTYPE = 0x88B5
_FRAME = struct.Struct("!6s6sHHI40x")
_NO_STREAM = 0xFFFF
_SO_RCVBUFFORCE = 33


@dataclass(frozen=True)
class Stream:
    """`source` and `destination` are stations: MACs that the hosts' own kernels never send from.

    A station is called after its host, with perhaps a suffix, as in `plc` and `plc:silent`.
    """

    source: str
    destination: str
    receivers: tuple[str, ...]
    """The hosts at which every frame should arrive."""
    rate: int = 100

    @property
    def name(self) -> str:
        return f"{self.source} > {self.destination}"

    @property
    def sender(self) -> str:
        return _host_of(self.source)


class Arrival(NamedTuple):
    at: float
    number: int


def unicast(source: str, destination: str, rate: int = 100) -> Stream:
    return Stream(source, destination, (_host_of(destination),), rate)


def both_ways(a: str, b: str, rate: int = 100) -> list[Stream]:
    return [unicast(a, b, rate), unicast(b, a, rate)]


def broadcast(source: str, hosts: Sequence[str]) -> Stream:
    return Stream(source, BROADCAST, tuple(host for host in hosts if host != source))


class Traffic:
    """Sends for as long as its block lasts, and listens at every host."""

    def __init__(self, lab: Lab, hosts: Sequence[str], streams: Sequence[Stream]) -> None:
        self.streams = streams
        self.sent: dict[str, list[float]] = {stream.name: [] for stream in streams}
        """When each frame left, by the stream's name and the frame's number."""
        self.arrivals: dict[tuple[str, str], list[Arrival]] = defaultdict(list)
        """By the stream's name and the host."""
        self.paused: set[str] = set()
        stations = sorted({end for stream in streams for end in (stream.source, stream.destination)})
        self._macs = {name: b"\x02\xbe\0\0" + index.to_bytes(2) for index, name in enumerate(stations)}
        self._macs[BROADCAST] = b"\xff" * 6
        self._stopping = threading.Event()
        self._cleanup = ExitStack()
        # A thread of their own makes the sockets, so that no other has to leave its namespace.
        with ThreadPoolExecutor(1) as pool:
            self._sockets = dict(zip(hosts, pool.map(lambda host: _listen(lab, host), hosts), strict=True))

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

    def introduce(self) -> None:
        """Have each station speak once, as any real host has, even one that goes on to be silent."""
        for station in self._macs.keys() - {BROADCAST}:
            self.send_one(_host_of(station), station, BROADCAST)

    def mac(self, station: str) -> str:
        return self._macs[station].hex(":")

    def send_one(self, host: str, source: str, destination: str) -> None:
        """Send a frame of no stream, from any host."""
        self._send(host, source, destination, _NO_STREAM, 0)

    def _send(self, host: str, source: str, destination: str, stream: int, number: int) -> None:
        frame = _FRAME.pack(self._macs[destination], self._macs[source], _ETHERTYPE, stream, number)
        # With the cable out, or the switch off, the frame is lost like any other.
        with suppress(OSError):
            self._sockets[host].send(frame)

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
            *_, index, number = _FRAME.unpack(source.recv(_FRAME.size))
            if index != _NO_STREAM:
                self.arrivals[self.streams[index].name, host].append(Arrival(time.monotonic(), number))


def _host_of(station: str) -> str:
    return station.partition(":")[0]


def _listen(lab: Lab, host: str) -> socket.socket:
    """Leaves the calling thread in the host's namespace."""
    with (lab.namespaces(host) / "net").open() as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK)
    raw.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 16 << 20)
    raw.bind(("eth0", _ETHERTYPE))
    return raw
