"""A lab that is up: finding it, running commands in its nodes, and removing it."""

import ctypes
import fcntl
import json
import os
import re
import shutil
import signal
import socket
import struct
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from hipwan_channel import decode, encode
from hipwan_lab._ending import end
from hipwan_lab._error import LabError
from hipwan_lab._layout import WEB_PORT, Kind, Layout

_ROOT = Path("/run/hipwan-lab")
_LOCK_PATIENCE = 20.0


class Folder:
    """All that a lab leaves on the machine. Each node has a subfolder as its disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.control = path / "control"
        self.layout = path / "layout.json"
        self.pids = path / "pids.json"
        self.port = path / "port"
        self.cuts = path / "cuts.json"
        self.hosts = path / "hosts"
        self.log = path / "supervisor.log"

    @classmethod
    def named(cls, name: str) -> "Folder":
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,31}", name):
            raise LabError(
                f'"{name}" cannot name a lab; set HIPWAN_LAB to at most 32 letters, digits and dashes'
            )
        return cls(_ROOT / name)

    def save(self, layout: Layout) -> None:
        draft = self.layout.with_suffix(".new")
        draft.write_bytes(encode(layout))
        draft.replace(self.layout)
        # It is mounted as /etc/hosts, so it cannot be replaced, and no look-up may find it empty.
        self.hosts.touch()
        with self.hosts.open("r+") as hosts:
            hosts.write(layout.etc_hosts().ljust(self.hosts.stat().st_size, "\n"))

    @contextmanager
    def call(self) -> Iterator[socket.socket]:
        """Connect to the supervisor. Raises OSError if there is none."""
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as control:
            control.connect(str(self.control))
            yield control

    def supervisor(self) -> int | None:
        try:
            with self.call() as control:
                credentials = control.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
        except (FileNotFoundError, ConnectionError):
            return None
        return int(struct.unpack("3i", credentials)[0])

    @contextmanager
    def locked(self) -> Iterator[bool]:
        """Try for the right to build or remove this lab, and yield whether it was had."""
        _ROOT.mkdir(exist_ok=True)
        path = _ROOT / f".{self.path.name}.lock"
        with path.open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # The last holder may have removed the file since we opened it.
                had = os.path.samestat(os.fstat(lock.fileno()), path.stat())
            except (BlockingIOError, FileNotFoundError):
                had = False
            try:
                yield had
            finally:
                if had:
                    path.unlink()

    def remove(self) -> bool:
        """End the lab and wait until all of it has gone. Return whether there was anything to remove."""
        existed = self.path.exists()
        deadline = time.monotonic() + _LOCK_PATIENCE
        while time.monotonic() < deadline:
            with self.locked() as ours:
                if ours:
                    self.clear()
                    return existed
            # A command that is still building the lab gives up once the lab has ended under it.
            if (pid := self.supervisor()) is not None:
                end(pid)
            time.sleep(0.1)
        raise LabError(
            f'another command holds lab "{self.path.name}" and does not let go; resume it if it is suspended'
        )

    def clear(self) -> None:
        """`remove`, for the holder of the lock."""
        if (pid := self.supervisor()) is not None:
            end(pid)
        if self.path.exists():
            shutil.rmtree(self.path)


class Lab:
    def __init__(self, folder: Folder) -> None:
        pid = folder.supervisor()
        if pid is None or not folder.pids.exists():
            raise LabError(f'lab "{folder.path.name}" is not up; start it with `hipwan-lab up FILE`')
        self.folder = folder
        self._saved_layout = folder.layout.read_bytes()
        self.pid_namespace = Path(f"/proc/{pid}/ns/pid")
        self.proc = Path(f"/proc/{pid}/root/proc")
        """The lab's own /proc."""
        self._supervisor = pid

    @property
    def layout(self) -> Layout:
        """As it is now, whichever process last moved something."""
        with suppress(FileNotFoundError):
            self._saved_layout = self.folder.layout.read_bytes()
        return _decoded(self._saved_layout)

    @contextmanager
    def changing_wan(self) -> Iterator[None]:
        """Wait for the right to change the layout or the cuts."""
        with (self.folder.path / "wan.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def remove(self) -> None:
        """Remove this lab, but not a newer one that has taken its name."""
        with self.folder.locked() as ours:
            if ours and self.folder.supervisor() in (None, self._supervisor):
                self.folder.clear()

    def disk(self, node: str) -> Path:
        # By number, since the paths of Open vSwitch's sockets must stay short.
        return (
            self.folder.path
            / f"{self.layout.nodes.index(self.layout.node(node))}-{node[:20].replace('/', '-')}"
        )

    def namespaces(self, node: str) -> Path:
        pids = json.loads(self.folder.pids.read_text())
        return self.proc / str(pids[self.layout.node(node).name]) / "ns"

    def credentials(self, port: int | None = None) -> dict[str, str]:
        """What the `hipwan` command needs to reach this lab's controller from the machine's loopback."""
        data = self.disk("controller") / "data"
        token = re.search(r"HIPWAN_TOKEN='?([^'\s]+)", (data / "admin.env").read_text())
        if token is None:
            raise LabError(f"{data / 'admin.env'} holds no token; take the lab down and up again")
        url = f"https://127.0.0.1:{port or self.folder.port.read_text()}"
        return {"HIPWAN_URL": url, "HIPWAN_TOKEN": token[1], "HIPWAN_CA": str(data / "ca.pem")}

    def agent_status(self, switch: str) -> dict[str, Any]:
        """What a switch's agent last published; empty if it has not yet."""
        try:
            return dict(json.loads((self.disk(switch) / "run/status.json").read_text()))
        except FileNotFoundError:
            return {}

    def password(self) -> str:
        return (self.disk("controller") / "data" / "admin-password").read_text().strip()

    def environment(self, node: str) -> dict[str, str]:
        """Points Open vSwitch's tools and our own commands at the node's disk."""
        disk, kind = self.disk(node), self.layout.node(node).kind
        environment = own_environment()
        if self.layout.ospf_switches:
            environment["VTYSH_HISTFILE"] = str(disk / "vtysh-history")
        if kind in (Kind.SWITCH, Kind.CLIENT):
            environment |= {"OVS_RUNDIR": str(disk / "run"), "HIPWAN_AGENT_RUN": str(disk / "run")}
            environment |= dict.fromkeys(("OVS_DBDIR", "OVS_LOGDIR", "OVS_SYSCONFDIR"), str(disk))
            environment["HIPWAN_AGENT_DATA"] = str(disk / "data")
        elif kind is Kind.CONTROLLER and (disk / "data" / "admin.env").exists():
            environment |= self.credentials(WEB_PORT)
        return environment

    def entering(self, node: str, *, pid_namespace: bool = True) -> list[str]:
        """The words to put before a command to run it in a node."""
        namespaces = self.namespaces(node)
        words = ["nsenter", f"--net={namespaces / 'net'}", f"--mount={namespaces / 'mnt'}"]
        return [*words, *([f"--pid={self.pid_namespace}"] if pid_namespace else [])]

    def enter_network(self, node: str) -> None:
        """Move the calling thread into a node's network namespace, for good."""
        with (self.namespaces(node) / "net").open() as namespace:
            if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def ip(self, node: str, commands: Iterable[str]) -> None:
        self.run(node, ["ip", "-batch", "-"], "\n".join(commands))

    def run(self, node: str, command: Sequence[str], stdin: str = "") -> str:
        words = [*self.entering(node), "--", *command]
        done = subprocess.run(
            words, input=stdin, env=self.environment(node), capture_output=True, text=True, check=False
        )
        if done.returncode:
            cause = (done.stderr or done.stdout).strip().splitlines() or [f"exit status {done.returncode}"]
            raise LabError(f"{command[0]} failed in {node}: {' '.join(cause[-2:])}")
        return done.stdout

    def spawn(self, node: str, command: Sequence[str], log: str) -> Path:
        """Start a daemon in a node, and return the path of its log."""
        path = self.disk(node) / log
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as output:
            words = [*self.entering(node), "--", "setsid", "--fork", *command]
            environment = self.environment(node)
            subprocess.run(
                words, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output, check=True
            )
        return path

    def processes(self, node: str) -> dict[int, str]:
        """The command line of each process in a node, by its ID inside the lab."""
        return self.processes_in((self.namespaces(node) / "net").readlink())

    def processes_in(self, network_namespace: Path) -> dict[int, str]:
        found = {}
        for process in self.proc.glob("[0-9]*"):
            with suppress(OSError):
                if (process / "ns/net").readlink() == network_namespace:
                    line = (process / "cmdline").read_text(errors="replace")
                    found[int(process.name)] = line.replace("\0", " ")
        return found

    def kill(self, pid: int, number: int = signal.SIGKILL) -> None:
        """Signal a process by its ID inside the lab."""
        with suppress(FileNotFoundError, ProcessLookupError):
            process = os.open(self.proc / str(pid), os.O_DIRECTORY)
            try:
                signal.pidfd_send_signal(process, number)
            finally:
                os.close(process)


@lru_cache(maxsize=8)
def _decoded(layout: bytes) -> Layout:
    return decode(Layout, layout)


def own_environment() -> dict[str, str]:
    """For our commands. A lab's controller must not take the operator's real database or webhook."""
    inherited = {k: v for k, v in os.environ.items() if k not in ("HIPWAN_DATABASE", "HIPWAN_WEBHOOK")}
    return inherited | {"PATH": search_path()}


def search_path() -> str:
    """PATH with our own commands first, since sudo drops a virtual environment from it."""
    ours = (sysconfig.get_path("scripts"), str(Path(sys.argv[0]).absolute().parent))
    first = next((folder for folder in ours if Path(folder, "hipwan-agent").exists()), ours[0])
    return os.pathsep.join([first, os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
