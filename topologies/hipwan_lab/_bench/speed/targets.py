"""The project's targets, and how a run stands to them."""

from dataclasses import dataclass

from hipwan_lab._bench.speed import figures
from hipwan_lab._bench.speed.figures import Outcome
from hipwan_lab._bench.speed.selection import PAIRS

_BRIDGED_PEERS = ("vxlan-wireguard", "tinc")


@dataclass(frozen=True)
class Target:
    name: str
    value: float | None
    """None if the run did not measure it."""
    must: float
    aim: float | None = None
    at_most: bool = False
    unit: str = "x"

    @property
    def met(self) -> bool | None:
        return self._reaches(self.must)

    @property
    def aim_met(self) -> bool | None:
        return self._reaches(self.aim)

    def _reaches(self, bound: float | None) -> bool | None:
        if self.value is None or bound is None:
            return None
        return self.value <= bound if self.at_most else self.value >= bound


def judge(outcome: Outcome) -> list[Target]:
    ratio, direct, tcp = outcome.ratio, PAIRS["spoke-hub"], figures.TCP
    best = max(_BRIDGED_PEERS, key=lambda peer: outcome.median(tcp, peer) or 0)
    bridged = f"the best bridged peer ({best})" if outcome.median(tcp, best) else "the best bridged peer"
    memory = outcome.figures.get(figures.PROCESS_MEMORY, {})
    agent = max(
        (max(each.runs) for row, each in memory.items() if row.startswith(figures.AGENT)), default=None
    )
    engine = outcome.median(figures.PROCESS_MEMORY, figures.FULL_ENGINE)
    return [
        Target("One TCP stream, against wireguard-go", ratio(tcp, direct, "wireguard-go"), 1.25, 2),
        Target(f"The same, against {bridged}", ratio(tcp, direct, best), 6, 10),
        Target("Through a hub, against direct", ratio(tcp, PAIRS["spoke-spoke"], direct), 0.5, 0.65),
        Target(
            "64-byte packets, against wireguard-go",
            ratio(figures.udp_packets(64), direct, "wireguard-go"),
            1,
            2,
        ),
        Target(
            "Idle round trip, against vxlan-wireguard",
            ratio(figures.IDLE_LATENCY, direct, "vxlan-wireguard"),
            1.1,
            0.7,
            at_most=True,
        ),
        Target(
            f"{figures.WITH_POLICY}, against none",
            ratio(figures.POLICY, figures.WITH_POLICY, figures.NONE),
            0.9,
            1,
        ),
        Target(
            f"A hub with {figures.WITH_CROWD}, against none",
            ratio(figures.CROWD, figures.WITH_CROWD, figures.NONE),
            0.7,
            0.95,
        ),
        Target(f"Engine memory with {figures.ENGINE_PEERS} peers", engine, 32, at_most=True, unit="MB"),
        Target("Agent memory, the most seen", agent, 60, at_most=True, unit="MB"),
    ]
