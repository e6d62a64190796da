"""What became of one stream over a span of time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from hipwan_lab._bench.traffic import Arrival, Stream

IN_FLIGHT = 0.3
"""Seconds after which a frame that has not arrived is taken for lost."""


@dataclass(frozen=True)
class Tally:
    interruption_ms: int
    """The longest that any receiver waited for a new frame."""
    sent: int
    lost: int
    """At the receiver that missed the most."""
    duplicates: int
    returned: int
    """Frames that came back to their sender."""
    looped_ms: int
    """From the first duplicate or returned frame to the last."""


def tally(
    stream: Stream, sent: Sequence[float], arrivals: Mapping[str, Sequence[Arrival]], start: float, end: float
) -> Tally:
    """`arrivals` are by host."""
    due = {number for number, at in enumerate(sent) if start <= at < end - IN_FLIGHT}
    returned = [each.at for each in arrivals[stream.sender] if start <= each.at <= end]
    duplicates: list[float] = []
    longest, lost = 0.0, 0
    for host in stream.receivers:
        first: dict[int, float] = {}
        for at, number in arrivals[host]:
            if number not in first:
                first[number] = at
            elif start <= at <= end:
                duplicates.append(at)
        moments = [start, *(at for at in first.values() if start <= at <= end), end]
        longest = max(longest, *(later - earlier for earlier, later in pairwise(moments)))
        lost = max(lost, len(due - first.keys()))
    extra = duplicates + returned
    looped = max(extra) - min(extra) if extra else 0.0
    return Tally(round(longest * 1000), len(due), lost, len(duplicates), len(returned), round(looped * 1000))
