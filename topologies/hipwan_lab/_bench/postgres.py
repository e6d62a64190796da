"""A PostgreSQL server of one's own in a temporary folder, and a path to it that can fall silent."""

import os
import pwd
import select
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any, Self

from hipwan_lab._error import LabError

_PATIENCE = 120


class Postgres:
    """It listens only on a Unix socket, which nodes of a lab reach too. Its superuser is `hipwan`."""

    def __init__(self, *settings: str) -> None:
        self._settings = settings
        self._programs = _programs()
        self._numbers = count(1)
        self._process: subprocess.Popen[bytes] | None = None
        # It refuses to run as root.
        nobody = pwd.getpwnam("nobody")
        self._user: dict[str, Any] = (
            {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []} if os.geteuid() == 0 else {}
        )

    def __enter__(self) -> Self:
        with ExitStack() as self._cleanup:
            # Not under TMPDIR, which that user may not reach, and which may be too long for a socket.
            self.folder = Path(
                self._cleanup.enter_context(tempfile.TemporaryDirectory("", "hipwan-pg-", "/tmp"))
            )
            self.socket = self.folder / ".s.PGSQL.5432"
            if self._user:
                os.chown(self.folder, self._user["user"], self._user["group"])
            self._run(
                "initdb", "-D", "data", "-U", "hipwan", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"
            )
            rules = "local all hipwan trust\nlocal all all scram-sha-256\n"
            (self.folder / "data/pg_hba.conf").write_text(rules)
            self._cleanup.callback(self.stop)
            self.start()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_error: object) -> None:
        self._cleanup.close()

    def start(self) -> None:
        settings = ("listen_addresses=", f"unix_socket_directories={self.folder}", *self._settings)
        command = [
            str(self._programs / "postgres"),
            "-D",
            "data",
            "-p",
            "5432",
            *(f"--{s}" for s in settings),
        ]
        with (log := self.folder / "log").open("ab") as output:
            # With its parent gone it would run for ever.
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig=QUIT", *command], cwd=self.folder, stderr=output, **self._user
            )
        deadline = time.monotonic() + _PATIENCE
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(FileNotFoundError):
                if "\nready" in (self.folder / "data/postmaster.pid").read_text():
                    return
            time.sleep(0.02)
        raise LabError(f"PostgreSQL did not start: {log.read_text().strip().splitlines()[-1:]}")

    def stop(self) -> None:
        """As in a crash: no session is told, and the next start recovers."""
        if process := self._process:
            self._process = None
            process.send_signal(signal.SIGQUIT)
            process.wait(_PATIENCE)

    def new_database(self) -> str:
        """Return its name."""
        name = f"store{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        return name

    def url(self, database: str, user: str = "hipwan") -> str:
        return f"postgresql://{user}@/{database}?host={self.folder}&port=5432"

    def sql(self, statement: str, database: str = "postgres") -> str:
        return self._run("psql", "-XAtq", "-c", statement, self.url(database)).strip()

    def _run(self, program: str, *words: str) -> str:
        done = subprocess.run(
            [self._programs / program, *words], cwd=self.folder, capture_output=True, text=True, **self._user
        )
        if done.returncode:
            raise LabError(f"{program} failed: {done.stderr.strip()}")
        return str(done.stdout)


class Relay:
    """While `is_cut`, it passes nothing on, not even that one end has hung up."""

    def __init__(self, server: Postgres) -> None:
        self.is_cut = False
        self._server = server
        self._stopping = threading.Event()
        self._partners: dict[socket.socket, socket.socket] = {}
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._thread.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self._stopping.set()
        self._thread.join()
        for end in (self._listener, *self._partners):
            end.close()

    def url(self, database: str) -> str:
        return f"postgresql://hipwan@127.0.0.1:{self._listener.getsockname()[1]}/{database}"

    def carry(self, data: bytes, to: socket.socket) -> None:
        to.sendall(data)

    def _run(self) -> None:
        while not self._stopping.is_set():
            ready = select.select([self._listener, *self._partners], [], [], 0.1)[0]
            if self.is_cut:
                self._stopping.wait(0.05)
                continue
            for end in ready:
                if end is self._listener:
                    self._accept()
                elif end in self._partners:
                    self._pass_on(end)

    def _accept(self) -> None:
        near, far = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
        near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        far.connect_ex(str(self._server.socket))
        self._partners |= {near: far, far: near}

    def _pass_on(self, end: socket.socket) -> None:
        with suppress(OSError):
            if data := end.recv(1 << 16):
                self.carry(data, self._partners[end])
                return
        self._partners.pop(partner := self._partners.pop(end)).close()
        partner.close()


def _programs() -> Path:
    """Debian keeps each version in a folder of its own, and off the PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda p: float(p.parts[-3]))
    if initdb := found[-1] if found else shutil.which("initdb"):
        return Path(initdb).resolve().parent
    raise LabError("PostgreSQL's initdb is missing; install the package postgresql")
