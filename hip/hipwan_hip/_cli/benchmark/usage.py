"""The CPU time and memory of a responder's processes, from Linux's /proc."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..._error import HipError

# Positions in /proc/PID/stat, counted from after the name.
_PARENT, _USER_TICKS, _SYSTEM_TICKS = 1, 11, 12


class Usage(NamedTuple):
    cpu_seconds: float
    rss_bytes: int


def usage_of(pids: Sequence[int]) -> Usage:
    ticks = pages = 0
    for pid in pids:
        try:
            status = _status(pid)
            pages += int(Path(f"/proc/{pid}/statm").read_bytes().split()[1])
        except OSError:
            raise HipError(
                f"there is no process {pid}; give --pid that of a responder that runs on this machine"
            ) from None
        ticks += int(status[_USER_TICKS]) + int(status[_SYSTEM_TICKS])
    return Usage(ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE"))


def workers_of(pid: int) -> list[int]:
    """Its children, or if it has none, itself."""
    children = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if int(_status(int(entry.name))[_PARENT]) == pid:
                children.append(int(entry.name))
    return children or [pid]


def _status(pid: int) -> list[bytes]:
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
