"""Streams of raw Ethernet frames."""

import socket
import struct
from collections.abc import Sequence

from hipwan_lab._bench.traffic import BROADCAST, NO_STREAM, Stream, Traffic, host_of
from hipwan_lab._lab import Lab

_ETHERTYPE = 0x88B5
_HEADER = struct.Struct("!6s6sH")


class Frames(Traffic):
    """A station is a MAC that its host's own kernel never sends from."""

    def __init__(self, lab: Lab, streams: Sequence[Stream]) -> None:
        super().__init__(lab, streams)
        stations = sorted({end for stream in streams for end in (stream.source, stream.destination)})
        self._macs = {name: b"\x02\xbe\0\0" + index.to_bytes(2) for index, name in enumerate(stations)}
        self._macs[BROADCAST] = b"\xff" * 6

    def introduce(self) -> None:
        for station in self._macs.keys() - {BROADCAST}:
            self.send_one(host_of(station), station, BROADCAST)

    def mac(self, station: str) -> str:
        return self._macs[station].hex(":")

    def send_one(self, host: str, source: str, destination: str) -> None:
        """Send a frame of no stream, from any host."""
        self._send(host, source, destination, NO_STREAM, 0)

    def _open(self) -> socket.socket:
        raw = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        raw.bind(("eth0", _ETHERTYPE))
        return raw

    def _carry(self, host: str, source: str, destination: str, payload: bytes) -> None:
        self._sockets[host].send(
            _HEADER.pack(self._macs[destination], self._macs[source], _ETHERTYPE) + payload
        )
