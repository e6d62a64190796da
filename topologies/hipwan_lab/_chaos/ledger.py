"""Judging where the hosts' packets arrived, and how often. There is no I/O here."""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from hipwan_lab._bench.traffic import Arrival, Stream
from hipwan_lab._chaos.rules import Rule, Violation
from hipwan_lab._chaos.streams import FORGED

# A change of hub is not seen by all switches at one instant.
_BLUR = 0.1
# Either end of a stream may leave its hub and return.
_CHANGES_PER_FAULT = 4
_IN_FLIGHT = 1.0
"""Seconds, on a busy machine."""


class Record(Protocol):
    @property
    def streams(self) -> Sequence[Stream]: ...
    @property
    def sent(self) -> Mapping[str, Sequence[float]]: ...
    @property
    def arrivals(self) -> dict[tuple[str, str], list[Arrival]]: ...


@dataclass
class Storm:
    """From the first fault that may cost packets until the switches have got over them all."""

    start: float
    end: float = float("inf")
    faults: int = 1

    def covers(self, sent_at: float) -> bool:
        return self.start - _IN_FLIGHT <= sent_at <= self.end


class Ledger:
    """It takes the arrivals out of the record as it judges them."""

    def __init__(self, record: Record, since: float) -> None:
        self.lossless = 0
        """How many arrivals were owed, outside storms."""
        self.duplicates = 0
        self._record = record
        self._judged_until = since
        self._copies: dict[tuple[str, str], dict[int, int]] = defaultdict(lambda: defaultdict(int))
        self._judged: dict[str, int] = defaultdict(int)
        self._missed: dict[tuple[str, str], set[int]] = defaultdict(set)

    def judge(self, storm: Storm | None, until: float) -> Iterator[Violation]:
        """All that has arrived, and the loss of what was sent until then."""
        streams = {stream.name: stream for stream in self._record.streams}
        for (name, host), arrivals in list(self._record.arrivals.items()):
            taken = arrivals[:]
            del arrivals[: len(taken)]
            if name == FORGED.name and taken:
                yield Violation(Rule.CLEARTEXT, f"{host} got {len(taken)} frames that the WAN sent in clear")
            else:
                yield from self._judge_copies(streams[name], host, taken, storm)
        for stream in streams.values():
            yield from self._judge_loss(stream, storm, until)
        self._judged_until = until

    def _judge_copies(
        self, stream: Stream, host: str, arrivals: Sequence[Arrival], storm: Storm | None
    ) -> Iterator[Violation]:
        sent, copies = self._record.sent[stream.name], self._copies[stream.name, host]
        flights, most = [], 0
        for at, number in arrivals:
            if number not in copies:
                # Of what has been judged, only the exceptions are remembered.
                had = number < self._judged[stream.name] and number not in self._missed[stream.name, host]
                copies[number] = int(host == stream.sender or (had and host in stream.receivers))
            copies[number] += 1
            if copies[number] > 1:
                flights.append((sent[min(number, len(sent) - 1)], at))
                most = max(most, copies[number])
        self.duplicates += len(flights)
        if not flights:
            return
        what = f"{len(flights)} frames of {stream.name} came {'back' if host == stream.sender else 'again'}"
        what += f" to {host}, {_span([start for start, _ in flights])}"
        if most > 2:
            yield Violation(Rule.LOOP, f"{what}, one of them {most - 1} times too often")
        elif not (storm and all(storm.covers(start) for start, _ in flights)):
            yield Violation(Rule.LOOP, f"{what}, when no hub had reason to change")
        elif (needed := _fewest_instants(flights)) > storm.faults * _CHANGES_PER_FAULT:
            yield Violation(Rule.LOOP, f"{what}, which would take {needed} changes of hub")

    def _judge_loss(self, stream: Stream, storm: Storm | None, until: float) -> Iterator[Violation]:
        sent, first = self._record.sent[stream.name], self._judged[stream.name]
        last = self._judged[stream.name] = bisect_left(sent, until)
        since = bisect_left(sent, self._judged_until)
        owed = {number for number in range(since, last) if not (storm and storm.covers(sent[number]))}
        for host in stream.receivers:
            copies = self._copies[stream.name, host]
            missed = {number for number in range(first, last) if not copies.pop(number, 0)}
            self._missed[stream.name, host] = missed
            self.lossless += len(owed)
            if lost := [sent[number] for number in missed & owed]:
                yield Violation(
                    Rule.LOSS, f"{host} missed {len(lost)} packets of {stream.name}, {_span(lost)}"
                )


def _fewest_instants(flights: Sequence[tuple[float, float]]) -> int:
    """How many it takes for each frame to be in flight at one of them."""
    instants, latest = 0, float("-inf")
    for start, end in sorted(flights, key=lambda flight: flight[1]):
        if start > latest:
            instants, latest = instants + 1, end + _BLUR
    return instants


def _span(moments: Sequence[float]) -> str:
    offset = time.time() - time.monotonic()
    return f"sent from {time_of_day(min(moments) + offset)} to {time_of_day(max(moments) + offset)}"


def time_of_day(when: float) -> str:
    """As the logs give it."""
    return f"{time.strftime('%H:%M:%S', time.localtime(when))}.{int(when % 1 * 1000):03}"
