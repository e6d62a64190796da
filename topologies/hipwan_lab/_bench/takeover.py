"""Two real controllers on loopback and one PostgreSQL, of which the leader is lost again and again."""

import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from hipwan_lab._bench.control.controller import HOST, Controller
from hipwan_lab._bench.control.credentials import enrol
from hipwan_lab._bench.control.network import Network
from hipwan_lab._bench.postgres import Postgres, Relay
from hipwan_lab._error import LabError
from hipwan_lab._lab import search_path

_LIMIT = 120.0
_POLL = 0.05
_SIGNALS = {"stop": signal.SIGTERM, "kill": signal.SIGKILL, "freeze": signal.SIGSTOP}


@dataclass(frozen=True)
class Result:
    switches: int
    takeover_s: dict[str, list[float]]
    """From each event until the other controller answers, with its ports for switches open."""

    def __str__(self) -> str:
        lines = [
            f"{event:8}{statistics.median(times):8.1f} s{max(times):8.1f} s"
            for event, times in self.takeover_s.items()
        ]
        return "\n".join(
            [f"Takeover with {self.switches} switches", f"{'':8}{'median':>10}{'longest':>10}", *lines]
        )


class _Member(Controller):
    def __init__(self, folder: Path, path: Relay) -> None:
        folder.mkdir()
        super().__init__(folder)
        self.path = path

    def start(self) -> None:
        options = [f"--data={self.data}", f"--web-listen={HOST}", f"--switch-listen={HOST}", "--json"]
        options += [f"--{name}-port={port}" for name, port in self.ports.items()]
        environment = {"PATH": search_path(), "HIPWAN_DATABASE": self.path.url("postgres")}
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", "hipwan", "serve", *options],
                env=environment,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self.await_ready()

    def suffer(self, event: str) -> None:
        assert self._process
        if event == "cut":
            self.path.is_cut = True
        else:
            self._process.send_signal(_SIGNALS[event])

    def await_lead(self) -> None:
        deadline = time.monotonic() + _LIMIT
        while True:
            self.check_running()
            try:
                self.call("GET", "controllers")
                return
            except LabError as error:
                if time.monotonic() > deadline:
                    raise LabError(f"the standby has not taken over after {_LIMIT:.0f} s") from error
            time.sleep(_POLL)


def measure(events: Sequence[str], switches: int, runs: int, say: Callable[[str], None]) -> Result:
    times: dict[str, list[float]] = {event: [] for event in events}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hipwan-bench-")))
        server = stack.enter_context(Postgres())
        leader, other = (_Member(folder / name, stack.enter_context(Relay(server))) for name in "ab")
        for member in (leader, other):
            stack.callback(member.kill)
        leader.start()
        say(f"enrolling {switches} switches")
        network = Network(switches, min(10, switches // 2), routed=False)
        leader.call("PUT", "intent", network.text())
        for name in network.names:
            enrol(leader, name)
        shutil.copytree(leader.data, other.data)
        for event in [*events] * runs:
            other.start()
            began = time.monotonic()
            leader.suffer(event)
            other.await_lead()
            times[event].append(round(time.monotonic() - began, 2))
            say(f"{event}: {times[event][-1]} s")
            leader.kill()
            leader.path.is_cut = False
            leader, other = other, leader
    return Result(switches, times)
