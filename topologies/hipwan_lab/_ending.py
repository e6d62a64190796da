"""Ending a lab's processes, and making sure that they have gone."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from hipwan_lab._error import LabError

_PATIENCE = 60.0


def end(supervisor: int) -> None:
    """Kill the supervisor, upon which the kernel kills the rest of its PID namespace.

    The supervisor's own exit is no sign to wait for. It lingers until every process of the lab is reaped,
    and a suspended `hipwan-lab exec` reaps nothing.
    """
    if supervisor in (0, 1):
        raise LabError("a lab cannot be taken down from inside; leave `hipwan-lab exec` first")
    try:
        # While it is open, its number cannot pass to another namespace.
        held = Path(f"/proc/{supervisor}/ns/pid").open()  # noqa: SIM115
    except (FileNotFoundError, ProcessLookupError):
        return
    with held:
        namespace = Path(f"pid:[{os.fstat(held.fileno()).st_ino}]")
        # Its parent, `unshare`, would wait for it and keep the web port meanwhile.
        holders = {supervisor, *_parent_in_lab(supervisor, namespace)}
        for pid in holders:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        deadline = time.monotonic() + _PATIENCE
        while running := _running_in(namespace, holders):
            if time.monotonic() > deadline:
                stuck = ", ".join(f"{name} (PID {pid})" for pid, name in running.items())
                raise LabError(
                    f"the kernel has not ended {stuck}; see `dmesg`, and run `hipwan-lab down` again"
                )
            time.sleep(0.02)


def _parent_in_lab(pid: int, namespace: Path) -> list[int]:
    with suppress(OSError):
        parent = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
        if Path(f"/proc/{parent}/ns/pid_for_children").readlink() == namespace:
            return [parent]
    return []


def _running_in(namespace: Path, holders: set[int]) -> dict[int, str]:
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            # A dead process that is not yet reaped has lost every namespace but that of its PID.
            (process / "ns/net").readlink()
            if (process / "ns/pid").readlink() == namespace or int(process.name) in holders:
                found[int(process.name)] = (process / "comm").read_text().strip()
    return found
