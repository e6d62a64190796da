"""Where contenders take turns: each gets the machine to itself, and its figures are recorded."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from hipwan_lab._bench.speed import daemons, machine, networks, tcp, udp
from hipwan_lab._bench.speed.daemons import Daemon
from hipwan_lab._bench.speed.figures import Metric, Outcome, number
from hipwan_lab._bench.speed.progress import Progress
from hipwan_lab._bench.speed.route import Route
from hipwan_lab._bench.speed.selection import PEERS, Selection
from hipwan_lab._error import LabError
from hipwan_lab._lab import Folder, Lab

PATIENCE = 20.0
# The seconds that a turn takes beside its measurement, and that a small lab takes to build.
TURN_OVERHEAD, BUILDING = 0.25, 10.0


class Meter:
    """How many cores were busy since it was made."""

    def __init__(self, others: Sequence[Daemon] = ()) -> None:
        self._others = {daemon: daemon.cpu_seconds() for daemon in others}
        self._start, self._busy = time.monotonic(), machine.busy_seconds()

    def cores(self) -> float:
        """Without those of the others."""
        return (machine.busy_seconds() - self._busy) / (time.monotonic() - self._start) - self.others_cores()

    def others_cores(self) -> float:
        readings = ((daemon.cpu_seconds(), before) for daemon, before in self._others.items())
        used = sum(now - before for now, before in readings if now is not None and before is not None)
        return used / (time.monotonic() - self._start)


@dataclass
class Turn:
    route: Route
    others: Sequence[Daemon]
    values: dict[Metric, float] = field(default_factory=dict)

    def one_stream(self, seconds: int) -> tuple[float, float]:
        """Mbit/s, and the cores that it kept busy."""
        return tcp.stream(self.route, seconds, 1, lambda span: busy_cores(span, self.others))


@dataclass
class Arena:
    lab: Lab
    network: Mapping[str, Any]
    """The intent of that lab."""
    outcome: Outcome
    progress: Progress
    _rivals: list[Lab] = field(default_factory=list)

    @property
    def selection(self) -> Selection:
        return self.outcome.selection

    def runs(self) -> range:
        return range(1, self.selection.runs + 1)

    @contextmanager
    def turn(self, run: int, route: Route, *, others_yield: bool = True) -> Iterator[Turn]:
        labs = (self.lab, *self._rivals)
        others = [
            each
            for lab in labs
            for each in daemons.running(lab)
            if lab is not route.lab or each.node not in route.nodes
        ]
        udp.first_arrival(route, PATIENCE)
        turn = Turn(route, others)
        with daemons.yielding(others if others_yield else ()):
            meter = Meter(others)
            yield turn
            others_cores = meter.others_cores()
        self.record(run, route.name, turn.values, others_cores)

    def stream(self, run: int, metric: Metric, route: Route) -> None:
        with self.turn(run, route) as turn:
            turn.values[metric] = turn.one_stream(self.selection.seconds)[0]

    def record(
        self, run: int, row: str, values: Mapping[Metric, float], others_cores: float | None = None
    ) -> None:
        for metric, value in values.items():
            self.outcome.add(metric, row, value, others_cores)
        words = ", ".join(f"{number(value)} {metric.unit}" for metric, value in values.items())
        self.progress.say(f"Run {run} of {self.selection.runs}. {next(iter(values)).title}: {row} {words}")

    def each(self, routes: Sequence[Route], action: Callable[[Route], None]) -> None:
        """A contender that fails is named, and left out from then on."""
        for route in routes:
            if route.name not in self.outcome.skipped | self.outcome.failed:
                with self.attempt(route.name):
                    action(route)

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        try:
            yield
        except LabError as error:
            (self.outcome.skipped if name in PEERS else self.outcome.failed)[name] = str(error)
            self.progress.say(f"Giving up {name}: {error}")

    @contextmanager
    def rival(self, network: Mapping[str, Any]) -> Iterator[Lab]:
        """A second lab, to compare with the first."""
        folder = Folder.named(f"{self.lab.folder.path.name.removesuffix('-bench')}-rival")
        with networks.built(folder, self.outcome.datapath, network) as lab:
            self._rivals.append(lab)
            try:
                yield lab
            finally:
                self._rivals.remove(lab)


def busy_cores(seconds: float, others: Sequence[Daemon] = ()) -> float:
    meter = Meter(others)
    time.sleep(seconds)
    return meter.cores()
