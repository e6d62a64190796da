"""Room for bursts in the packet sockets of the netdev datapath.

They get `net.core.rmem_default`, which holds three TCP super-frames and so drops thousands of segments a
second. That setting is machine-wide, and Open vSwitch has none of its own, so the agent borrows each socket
and enlarges just that one.
"""

import ctypes
import os
import platform
import socket
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

_SIZE = 4 * 2**20
_SO_RCVBUFFORCE = 33
_PIDFD_GETFD = 438 + {"mips": 4000, "mips64": 5000}.get(platform.machine(), 0)


def enlarge_buffers(interfaces: Collection[str]) -> None:
    """Raises OSError where the kernel is too old, or the agent lacks CAP_SYS_PTRACE."""
    pid = _vswitchd_pid()
    indexes = {index for index, name in socket.if_nameindex() if name in interfaces}
    rows = (line.split() for line in Path("/proc/net/packet").read_text().splitlines()[1:])
    wanted = {f"socket:[{row[8]}]" for row in rows if int(row[4]) in indexes}
    process = os.pidfd_open(pid)
    try:
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if str(descriptor.readlink()) in wanted:
                    _enlarge(process, int(descriptor.name))
    finally:
        os.close(process)


def _vswitchd_pid() -> int:
    return int((Path(os.environ.get("OVS_RUNDIR", "/var/run/openvswitch")) / "ovs-vswitchd.pid").read_text())


def _enlarge(process: int, descriptor: int) -> None:
    borrowed = ctypes.CDLL(None, use_errno=True).syscall(_PIDFD_GETFD, process, descriptor, 0)
    if borrowed < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with socket.socket(fileno=borrowed) as packets:
        packets.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _SIZE)
