"""A TCP connection between two hosts, to see whether it outlasts an event."""

import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from hipwan_lab._lab import Lab

_MESSAGE = bytes(4000)


class Connection:
    def __init__(self, *ends: socket.socket) -> None:
        self._ends = ends

    def speak(self) -> None:
        """Send from each end, without waiting."""
        with suppress(OSError):
            for end in self._ends:
                end.sendall(_MESSAGE)

    def heard(self) -> bool:
        """Whether all that `speak` sent arrives."""
        try:
            for end in self._ends:
                with end.makefile("rb") as stream:
                    if stream.read(len(_MESSAGE)) != _MESSAGE:
                        return False
        except OSError:
            return False
        return True


@contextmanager
def connected(lab: Lab, client: str, server: str, address: str, patience: float) -> Iterator[Connection]:
    def made_in(host: str) -> socket.socket:
        lab.enter_network(host)
        made = socket.socket()
        made.settimeout(patience)
        return made

    with ThreadPoolExecutor(1) as pool:
        near, listener = pool.map(made_in, (client, server))
    with near, listener:
        listener.bind((address, 0))
        listener.listen()
        near.connect(listener.getsockname())
        with listener.accept()[0] as far:
            far.settimeout(patience)
            yield Connection(near, far)
