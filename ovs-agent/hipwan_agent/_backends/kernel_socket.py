"""The UDP sockets that ESP and HIP share: borrowing them from their holder, and starting a holder."""

import errno
import fcntl
import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from hipwan_agent._backends import kernel_holder
from hipwan_agent._backends.interface import BackendError
from hipwan_agent._xfrm import exempt_from_policies
from hipwan_hip import HIP_PORT

PID_FILE = "esp-holder.pid"
"""In the run directory. It names the holder for as long as it is locked."""
SOCKET_FILE = "esp-holder.sock"

_UDP_ENCAP, _UDP_ENCAP_ESPINUDP = 100, 2
_SO_RCVBUFFORCE = 33
_IP_MTU_DISCOVER, _IPV6_MTU_DISCOVER = 10, 23
_PMTUDISC_DONT, _PMTUDISC_PROBE = 0, 3
# Room for the base exchanges of all a hub's spokes at once. ESP never waits in this buffer.
_RECEIVE_BUFFER = 1 << 20
_PATIENCE = 30.0
_FIRST_WITH_IPV6 = (5, 8)
_FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}

Sockets = Mapping[int, socket.socket]
"""By IP version. IPv4 is always there."""


@dataclass(frozen=True)
class Loan:
    esp: Sockets
    holder: socket.socket
    """Becomes readable when the holder dies."""

    def close(self) -> None:
        for lent in (*self.esp.values(), self.holder):
            lent.close()


def ipv6_obstacle() -> str | None:
    """Why this kernel can have no ESP socket for IPv6, if it cannot."""
    # Older kernels take the socket option, and then treat what arrives as IPv4.
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < _FIRST_WITH_IPV6:
        return "ESP in UDP over IPv6 needs Linux 5.8 or later"
    try:
        socket.socket(socket.AF_INET6, socket.SOCK_DGRAM).close()
    except OSError as error:
        if error.errno != errno.EAFNOSUPPORT:
            raise
        return "this kernel has no IPv6"
    return None


def forbid_fragments(esp: socket.socket, forbidden: bool) -> None:
    """For what is sent from now on. Where they are allowed, no packet has DF, so none depends on ICMP."""
    discovery = _PMTUDISC_PROBE if forbidden else _PMTUDISC_DONT
    if esp.family == socket.AF_INET:
        esp.setsockopt(socket.IPPROTO_IP, _IP_MTU_DISCOVER, discovery)
    else:
        esp.setsockopt(socket.IPPROTO_IPV6, _IPV6_MTU_DISCOVER, discovery)
        esp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_DONTFRAG, forbidden)


def borrow(run_dir: Path, surviving: Sockets) -> Loan:
    """Get the sockets from the running holder, or else from a new one. This blocks.

    A new holder takes over `surviving`, the caller's copies from a holder that died, so that ESP never stops.
    """
    run_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    directory = os.open(run_dir, os.O_PATH)
    # A socket's path may be only 107 bytes long, and this one is short wherever the directory lies.
    address = f"/proc/self/fd/{directory}/{SOCKET_FILE}"
    deadline = time.monotonic() + _PATIENCE
    try:
        while time.monotonic() < deadline:
            _start_holder_unless_running(run_dir, address, surviving)
            if loan := _ask_holder(address):
                return loan
            time.sleep(0.05)
    finally:
        os.close(directory)
    raise BackendError(
        f"the holder of the ESP socket does not answer; end the process in {run_dir / PID_FILE}"
    )


def _ask_holder(address: str) -> Loan | None:
    holder = socket.socket(socket.AF_UNIX)
    holder.settimeout(_PATIENCE)
    try:
        holder.connect(address)
        descriptors = socket.recv_fds(holder, 1, len(_FAMILIES))[1]
    except (FileNotFoundError, ConnectionError, TimeoutError):
        descriptors = []
    if not descriptors:
        holder.close()
        return None
    sockets = [socket.socket(fileno=descriptor) for descriptor in descriptors]
    for esp in sockets:
        esp.set_inheritable(False)
        esp.setblocking(False)
    return Loan({4 if esp.family == socket.AF_INET else 6: esp for esp in sockets}, holder)


def _start_holder_unless_running(run_dir: Path, address: str, surviving: Sockets) -> None:
    with ExitStack() as opened:
        lock = os.open(run_dir / PID_FILE, os.O_RDWR | os.O_CREAT, 0o600)
        opened.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return

        sockets = dict(surviving)
        for version in (4,) if ipv6_obstacle() else (4, 6):
            if version not in sockets:
                sockets[version] = opened.enter_context(socket.socket(_FAMILIES[version], socket.SOCK_DGRAM))
                _bind(sockets[version])

        listener = opened.enter_context(socket.socket(socket.AF_UNIX))
        (run_dir / SOCKET_FILE).unlink(missing_ok=True)
        listener.bind(address)
        (run_dir / SOCKET_FILE).chmod(0o600)
        listener.listen()
        _spawn((lock, listener.fileno(), *(esp.fileno() for esp in sockets.values())))


def _bind(esp: socket.socket) -> None:
    if esp.family == socket.AF_INET6:
        esp.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
    esp.setsockopt(socket.IPPROTO_UDP, _UDP_ENCAP, _UDP_ENCAP_ESPINUDP)
    try:
        esp.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _RECEIVE_BUFFER)
    except PermissionError:
        # Root of a user namespace gets no more than net.core.rmem_max.
        esp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _RECEIVE_BUFFER)
    # A NAT may give a peer any port, even the one that the policies block.
    exempt_from_policies(esp)
    try:
        esp.bind(("", HIP_PORT))
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        raise BackendError(f"UDP port {HIP_PORT} is taken; stop the program that `ss -ulpn` shows") from None


def _spawn(descriptors: tuple[int, ...]) -> None:
    # Its output goes nowhere: on a pipe, it would keep whoever reads the agent's output waiting for ever.
    status = subprocess.call(
        [sys.executable, "-I", "-S", kernel_holder.__file__, *map(str, descriptors)],
        pass_fds=descriptors,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )
    if status:
        raise BackendError(
            f"{kernel_holder.__file__}, which holds the ESP socket, ended with status {status}"
        )
