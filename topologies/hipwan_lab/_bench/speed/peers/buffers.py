"""The receive buffers of another process's sockets, for daemons that have no setting for them.

The setting that they would heed, `net.core.rmem_default`, holds for the whole machine.
"""

import ctypes
import os
import socket
from collections.abc import Iterator
from contextlib import suppress

from hipwan_lab._bench.speed import daemons
from hipwan_lab._lab import Lab

_PIDFD_GETFD = 438
_SO_RCVBUFFORCE = 33


def largest(lab: Lab, node: str, program: str, family: int) -> int:
    # The kernel reports twice what was set.
    return max(
        (
            each.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2
            for each in _sockets(lab, node, program, family)
        ),
        default=0,
    )


def enlarge(lab: Lab, node: str, program: str, family: int, size: int) -> None:
    for each in _sockets(lab, node, program, family):
        each.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, size)


def _sockets(lab: Lab, node: str, program: str, family: int) -> Iterator[socket.socket]:
    for daemon in (each for each in daemons.running(lab, node) if each.command.startswith(program)):
        process = os.pidfd_open(daemon.pid)
        try:
            for entry in (daemon.proc / "fd").iterdir():
                with suppress(FileNotFoundError):
                    is_socket = str(entry.readlink()).startswith("socket:")
                    if (
                        is_socket
                        and (copy := ctypes.CDLL(None).syscall(_PIDFD_GETFD, process, int(entry.name), 0))
                        >= 0
                    ):
                        with socket.socket(fileno=copy) as borrowed:
                            if borrowed.family == family:
                                yield borrowed
        finally:
            os.close(process)
