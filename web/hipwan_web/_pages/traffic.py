"""A tunnel's traffic as a small graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hipwan_controller.service import Rate

_WIDTH, _HEIGHT = 120, 28
_SECONDS = 120


@dataclass(frozen=True)
class Graph:
    received: str
    """The points of a polyline, as is `sent`."""
    sent: str
    latest: Rate
    peak: int


def graph(rates: Sequence[Rate]) -> Graph | None:
    """Up to two minutes, stretched to the width and scaled to their peak. None before the first rate."""
    if not rates:
        return None
    aged = (((rates[-1].at - rate.at).total_seconds(), rate) for rate in rates)
    recent = [(age, rate) for age, rate in aged if 0 <= age <= _SECONDS]
    peak = max(max(rate.rx_bits_per_s, rate.tx_bits_per_s) for _, rate in recent)
    span, top = max(recent[0][0], 1), 1.15 * peak or 1

    def points(bits: Callable[[Rate], int]) -> str:
        return " ".join(
            f"{_WIDTH * (1 - age / span):.0f},{_HEIGHT * (1 - bits(rate) / top):.0f}" for age, rate in recent
        )

    return Graph(points(lambda r: r.rx_bits_per_s), points(lambda r: r.tx_bits_per_s), rates[-1], peak)


def bit_rate(bits_per_s: int) -> str:
    for prefix, size in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if bits_per_s >= size:
            return f"{bits_per_s / size:.1f} {prefix}bit/s"
    return f"{bits_per_s} bit/s"
