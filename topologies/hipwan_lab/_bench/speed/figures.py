"""What is measured, and what came of it."""

import statistics
from dataclasses import dataclass, field

from hipwan_lab._bench.speed.machine import Machine
from hipwan_lab._bench.speed.selection import Selection


@dataclass(frozen=True)
class Metric:
    key: str
    title: str
    unit: str
    more_is_better: bool = True


TCP = Metric("tcp", "One TCP stream", "Mbit/s")
CPU = Metric("cpu", "CPU for one TCP stream", "s/GB", more_is_better=False)
TCP_4 = Metric("tcp_4", "Four TCP streams", "Mbit/s")
LOADED_LATENCY = Metric("loaded_latency", "Round trip under four streams", "ms", more_is_better=False)
IDLE_LATENCY = Metric("idle_latency", "Idle round trip", "ms", more_is_better=False)
MEMORY = Metric("memory", "Memory of one edge", "MB", more_is_better=False)
PROCESS_MEMORY = Metric("process_memory", "Memory of hipwan's processes", "MB", more_is_better=False)
FIRST_PACKET = Metric("first_packet", "From an edge's start to the first packet", "ms", more_is_better=False)
CIPHERS = Metric("ciphers", "One TCP stream, by cipher", "Mbit/s")
POLICY = Metric("policy", "One TCP stream, by rules and MACs", "Mbit/s")
CROWD = Metric("crowd", "One TCP stream through a hub, by idle spokes", "Mbit/s")

NONE = "none"
RULES, MACS, IDLE_SPOKES, ENGINE_PEERS = 1000, 10_000, 30, 100
WITH_POLICY = f"{RULES:,} rules, {MACS:,} MACs"
WITH_CROWD = f"{IDLE_SPOKES} idle spokes"
FULL_ENGINE = f"engine, {ENGINE_PEERS} peers"
AGENT = "agent"


def udp_packets(size: int) -> Metric:
    return Metric(f"udp_{size}_packets", f"UDP, {size} bytes", "kpps")


def udp_bits(size: int) -> Metric:
    return Metric(f"udp_{size}_bits", f"UDP, {size} bytes", "Mbit/s")


@dataclass
class Figure:
    runs: list[float] = field(default_factory=list)
    others_cores: list[float] = field(default_factory=list)
    """For each run, what the labs' daemons that had no part in it used meanwhile."""

    @property
    def median(self) -> float:
        return statistics.median(self.runs)

    @property
    def spread(self) -> str:
        return f"{number(min(self.runs))} to {number(max(self.runs))}"


@dataclass
class Outcome:
    selection: Selection
    machine: Machine
    datapath: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    settings: dict[str, str] = field(default_factory=dict)
    figures: dict[Metric, dict[str, Figure]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    """What hipwan itself could not do."""
    notes: list[str] = field(default_factory=list)

    def add(self, metric: Metric, row: str, value: float, others_cores: float | None = None) -> None:
        figure = self.figures.setdefault(metric, {}).setdefault(row, Figure())
        figure.runs.append(round(value, 3))
        if others_cores is not None:
            figure.others_cores.append(round(others_cores, 3))

    def median(self, metric: Metric, row: str) -> float | None:
        figure = self.figures.get(metric, {}).get(row)
        return figure.median if figure else None

    def ratio(self, metric: Metric, row: str, other: str) -> float | None:
        ours, theirs = self.median(metric, row), self.median(metric, other)
        return ours / theirs if ours is not None and theirs else None


def number(value: float) -> str:
    """With three digits that count, or all before the point."""
    return f"{value:,.0f}" if value >= 99.95 or not value else f"{value:#.3g}"
