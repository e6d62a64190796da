"""Sockets that carry nothing to a switch once the controller's lease has run out.

A thread that watches the lease is not enough. A process that was frozen wakes in any of its threads first,
and the live loop would send what it had in hand.
"""

import errno
import socket
import struct
import threading
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from hipwan_controller._store.lease import Lease

_DISCARD_UNSENT = struct.pack("ii", 1, 0)


class Fence:
    def __init__(self, lease: Lease) -> None:
        self.lease = lease
        self._sockets = WeakSet[socket.socket]()
        self._lock = threading.Lock()
        lease.on_end(self._hang_up)

    def guard(self, plain: socket.socket) -> socket.socket:
        """Take a socket over. If it listens, those that it accepts are guarded too."""
        guarded = _Guarded(fileno=plain.detach())
        guarded.fence = self
        with self._lock:
            self._sockets.add(guarded)
        return guarded

    def close(self) -> None:
        """Once the loop has ended, since the process lives on."""
        self._hang_up()
        with self._lock:
            for each in self._sockets:
                each.close()

    def _hang_up(self) -> None:
        with self._lock:
            for each in self._sockets:
                with suppress(OSError):
                    each.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _DISCARD_UNSENT)
                    # A listener that is shut down stays readable, and would keep the loop spinning.
                    if not each.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                        each.shutdown(socket.SHUT_RDWR)


class _Guarded(socket.socket):
    fence: Fence

    def accept(self) -> tuple[socket.socket, Any]:
        connection, address = super().accept()
        if not self.fence.lease.holds():
            connection.close()
        self._check()
        return self.fence.guard(connection), address

    def send(self, *arguments: Any) -> int:
        self._check()
        return super().send(*arguments)

    def sendmsg(self, *arguments: Any) -> int:
        self._check()
        return super().sendmsg(*arguments)

    def _check(self) -> None:
        if not self.fence.lease.holds():
            raise ConnectionAbortedError(errno.ECONNABORTED, "this controller no longer leads")
