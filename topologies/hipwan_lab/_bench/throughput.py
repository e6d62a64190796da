"""One TCP stream over each of several paths of a lab, in turns."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address

from hipwan_lab._iperf import throughput
from hipwan_lab._lab import Lab

PACKAGES = {"iperf3": "iperf3", "ping": "iputils-ping"}


@dataclass(frozen=True)
class Contender:
    name: str
    client: str
    server: str
    address: IPv4Address
    answers_ping: bool = True


@dataclass(frozen=True)
class Result:
    name: str
    runs_mbit_s: tuple[float, ...]
    median_mbit_s: float

    def over(self, other: "Result") -> float:
        return round(self.median_mbit_s / other.median_mbit_s, 2)

    def __str__(self) -> str:
        spread = f"{min(self.runs_mbit_s):.0f} to {max(self.runs_mbit_s):.0f}"
        return f"{self.name:<14}{self.median_mbit_s:>7.0f} Mbit/s  ({spread})"


def race(
    lab: Lab, contenders: Sequence[Contender], seconds: int, runs: int, say: Callable[[str], None]
) -> tuple[Result, ...]:
    speeds: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    # Interleaved, so that whatever else slows the machine slows them all.
    for run in range(1, runs + 1):
        for each in contenders:
            if each.answers_ping:
                lab.run(each.client, ["ping", "-c1", "-w20", str(each.address)])
            speed = throughput(lab, each.client, each.server, each.address, ["-O1", f"-t{seconds}"])
            speeds[each.name].append(round(speed))
            say(f"Run {run} of {runs}: {each.name} {speed:.0f} Mbit/s")
    return tuple(Result(name, tuple(each), statistics.median(each)) for name, each in speeds.items())
