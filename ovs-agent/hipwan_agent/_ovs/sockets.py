"""Mending the packet sockets of the netdev datapath. Open vSwitch has no setting for either fault.

They get `net.core.rmem_default`, which holds three TCP super-frames and so drops thousands of segments a
second, and that setting is machine-wide. And a frame with two VLAN tags takes the cached flow of one that had
only the first, which would lead it into another VLAN. So the agent borrows and changes each socket.
"""

import ctypes
import os
import platform
import socket
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from hipwan_agent import _packet_filter
from hipwan_agent._ovs.tools import run_dir
from hipwan_agent._packet_filter import IF_EQUAL, KEEP, LOAD_HALF, PACKET_TYPE, WHOLE

_SIZE = 4 * 2**20
_SO_RCVBUFFORCE = 33
_PIDFD_GETFD = 438 + {"mips": 4000, "mips64": 5000 if sys.maxsize >> 32 else 4000}.get(platform.machine(), 0)

# Classic BPF, in place of Open vSwitch's own filter. The kernel has moved the first tag out of the frame.
# One that still has a tag is cut off within it, so that it matches no cached flow, and a flow counts it.
_ONE_TAG_AT_MOST = (
    (LOAD_HALF, 0, 0, PACKET_TYPE),
    (IF_EQUAL, 5, 0, socket.PACKET_OUTGOING),
    (LOAD_HALF, 0, 0, 12),
    (IF_EQUAL, 2, 0, 0x8100),
    (IF_EQUAL, 1, 0, 0x88A8),
    (KEEP, 0, 0, WHOLE),
    (KEEP, 0, 0, 16),
    (KEEP, 0, 0, 0),
)


def mend_sockets(lan_ports: Collection[str], others: Collection[str]) -> None:
    """Raises OSError where the kernel is too old, or the agent lacks CAP_SYS_PTRACE."""
    pid = _vswitchd_pid()
    is_lan = {
        index: name in lan_ports for index, name in socket.if_nameindex() if name in {*lan_ports, *others}
    }
    rows = (line.split() for line in Path("/proc/net/packet").read_text().splitlines()[1:])
    wanted = {f"socket:[{row[8]}]": is_lan[int(row[4])] for row in rows if int(row[4]) in is_lan}
    process = os.pidfd_open(pid)
    try:
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if (target := str(descriptor.readlink())) in wanted:
                    _mend(process, int(descriptor.name), is_lan=wanted[target])
    finally:
        os.close(process)


def _vswitchd_pid() -> int:
    return int((run_dir() / "ovs-vswitchd.pid").read_text())


def _mend(process: int, descriptor: int, *, is_lan: bool) -> None:
    borrowed = ctypes.CDLL(None, use_errno=True).syscall(_PIDFD_GETFD, process, descriptor, 0)
    if borrowed < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    with socket.socket(fileno=borrowed) as packets:
        packets.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _SIZE)
        if is_lan:
            _packet_filter.attach(packets, _ONE_TAG_AT_MOST)
