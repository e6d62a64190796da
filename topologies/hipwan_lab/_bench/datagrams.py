"""Streams of UDP datagrams, for networks that carry only IP."""

import socket
from collections.abc import Mapping, Sequence

from hipwan_lab._bench.traffic import Stream, Traffic, host_of
from hipwan_lab._lab import Lab


class Datagrams(Traffic):
    """A station is one of its host's IP addresses."""

    def __init__(self, lab: Lab, streams: Sequence[Stream], addresses: Mapping[str, str]) -> None:
        super().__init__(lab, streams)
        self._addresses = {name: ip if ":" in ip else f"::ffff:{ip}" for name, ip in addresses.items()}

    def introduce(self) -> None:
        """A gateway asks for the hosts that it does not know, so none has to speak first."""

    def _open(self) -> socket.socket:
        udp = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
        udp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, False)
        # On a fixed port, the stragglers of earlier streams would pass for these.
        udp.bind(("::", 0))
        return udp

    def _carry(self, host: str, _source: str, destination: str, payload: bytes) -> None:
        port = self._sockets[host_of(destination)].getsockname()[1]
        self._sockets[host].sendto(payload, (self._addresses[destination], port))
