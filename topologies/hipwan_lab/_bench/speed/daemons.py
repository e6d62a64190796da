"""The processes that run in a lab's nodes: what they use, and keeping them out of a measurement."""

import os
import re
import signal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from hipwan_lab._bench.speed.machine import TICKS
from hipwan_lab._lab import Lab
from hipwan_lab._layout import Kind

_GONE = (FileNotFoundError, ProcessLookupError)


@dataclass(frozen=True)
class Daemon:
    pid: int
    """As this process sees it."""
    node: str
    command: str

    @property
    def proc(self) -> Path:
        return Path(f"/proc/{self.pid}")

    def memory_mb(self) -> float:
        """What is resident, shared libraries included."""
        with suppress(*_GONE):
            if found := re.search(r"VmRSS:\s*(\d+)", (self.proc / "status").read_text()):
                return int(found[1]) * 1024 / 1e6
        return 0.0

    def cpu_seconds(self) -> float | None:
        """With that of the children that it has waited for."""
        with suppress(*_GONE):
            return sum(map(int, (self.proc / "stat").read_text().rpartition(")")[2].split()[11:15])) / TICKS
        return None


def running(lab: Lab, *nodes: str) -> list[Daemon]:
    """Those of these nodes, or of all that run any."""
    names = nodes or [node.name for node in lab.layout.nodes if node.kind not in (Kind.HOST, Kind.FITTING)]
    by_namespace = {(lab.namespaces(name) / "net").readlink(): name for name in names}
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if node := by_namespace.get((process / "ns/net").readlink()):
                command = (process / "cmdline").read_text(errors="replace").replace("\0", " ")
                # Mininet holds each node with a shell.
                if " mininet:" not in command:
                    found.append(Daemon(int(process.name), node, command))
    return found


@contextmanager
def yielding(daemons: Iterable[Daemon]) -> Iterator[None]:
    """Let them have only the time that nothing else wants. Unlike a freeze, this keeps their tunnels up."""
    before = {daemon: _policies(daemon) for daemon in daemons}
    try:
        for daemon, policies in before.items():
            _schedule(daemon, dict.fromkeys(policies, (os.SCHED_IDLE, os.sched_param(0))), group_nice=19)
        yield
    finally:
        for daemon, policies in before.items():
            if main := policies.get(daemon.pid):
                _schedule(
                    daemon, {each: policies.get(each, main) for each in _policies(daemon)}, group_nice=0
                )


@contextmanager
def frozen(daemons: Sequence[Daemon]) -> Iterator[None]:
    try:
        send_signal(daemons, signal.SIGSTOP)
        yield
    finally:
        send_signal(daemons, signal.SIGCONT)


def send_signal(daemons: Iterable[Daemon], number: int) -> None:
    for daemon in daemons:
        with suppress(*_GONE):
            os.kill(daemon.pid, number)


def _policies(daemon: Daemon) -> dict[int, tuple[int, os.sched_param]]:
    found = {}
    with suppress(*_GONE):
        for thread in (int(task.name) for task in (daemon.proc / "task").iterdir()):
            with suppress(*_GONE):
                found[thread] = os.sched_getscheduler(thread), os.sched_getparam(thread)
    return found


def _schedule(daemon: Daemon, policies: dict[int, tuple[int, os.sched_param]], group_nice: int) -> None:
    for thread, policy in policies.items():
        with suppress(*_GONE):
            os.sched_setscheduler(thread, *policy)
    # Where the kernel shares time among sessions first, a thread's policy counts only within its own.
    with suppress(OSError):
        (daemon.proc / "autogroup").write_text(str(group_nice))
