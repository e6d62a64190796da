"""A real controller on loopback, in a process of its own."""

import json
import os
import re
import select
import subprocess
from pathlib import Path
from typing import Any

from hipwan_lab import _rest
from hipwan_lab._error import LabError
from hipwan_lab._lab import own_environment

HOST = "127.0.0.1"
_PATIENCE = 120


class Controller:
    """It takes free ports at its first start, and the same ones later."""

    def __init__(self, folder: Path) -> None:
        self.data = folder / "data"
        self.ca = self.data / "ca.pem"
        self.ports = {"web": 0, "openflow": 0, "channel": 0}
        self._log = folder / "controller.log"
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def credentials(self) -> dict[str, str]:
        return dict(re.findall(r"export (\w+)='?([^'\n]+)", (self.data / "admin.env").read_text()))

    def start(self) -> None:
        options = [f"--data={self.data}", f"--web-listen={HOST}", f"--switch-listen={HOST}", "--json"]
        options += [f"--{name}-port={port}" for name, port in self.ports.items()]
        # With its parent gone it would run for ever.
        command = ["setpriv", "--pdeathsig=KILL", "hipwan", "serve", *options]
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                command, env=own_environment(), stdout=subprocess.PIPE, stderr=log
            )

    def await_ready(self) -> None:
        assert self._process
        assert self._process.stdout
        output = select.poll()
        output.register(self._process.stdout)
        ready = output.poll(1000 * _PATIENCE)
        facts = json.loads((ready and self._process.stdout.readline()) or "{}")
        if "url" not in facts:
            raise LabError(f"the controller did not start: {self._last_words()}")
        self.ports = {name: facts[f"{name}_port"] for name in self.ports}

    def check_running(self) -> None:
        if self._process and self._process.poll() is not None:
            raise LabError(f"the controller has ended: {self._last_words()}")

    def kill(self) -> None:
        if process := self._process:
            self._process = None
            with process:
                process.kill()

    def call(self, method: str, path: str, body: bytes | None = None) -> Any:
        return _rest.request(self.credentials, method, path, body)

    def cpu_seconds(self) -> float:
        user, system = self._proc("stat").rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def peak_megabytes(self) -> float:
        return int(self._proc("status").partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    def _proc(self, name: str) -> str:
        assert self._process
        return Path(f"/proc/{self._process.pid}/{name}").read_text()

    def _last_words(self) -> str:
        return self._log.read_text().strip().rpartition("\n")[2]
