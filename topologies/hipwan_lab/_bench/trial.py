"""Doing something to a lab while traffic runs, and watching until it has got over it."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

from hipwan_lab import _power
from hipwan_lab._bench.tally import IN_FLIGHT, Tally, tally
from hipwan_lab._bench.traffic import BROADCAST, Stream, Traffic
from hipwan_lab._building import build
from hipwan_lab._drawing import draw
from hipwan_lab._lab import Folder, Lab
from hipwan_lab._scenario import read_scenario

_Traffic = TypeVar("_Traffic", bound=Traffic)


@dataclass(frozen=True)
class Rig:
    """Where a benchmark runs."""

    folder: Folder
    datapath: str
    say: Callable[[str], None]

    @contextmanager
    def lab(self, network: str, first_intent: str | None = None) -> Iterator[Lab]:
        """Switches that `first_intent` leaves out are wired and powered, but not enrolled."""
        self.say("Building the lab")
        scenario = read_scenario(network.encode(), "bench.yaml")
        layout = draw(scenario.intent, scenario.lab, self.datapath)
        lab = build(self.folder, layout, scenario.filename, (first_intent or network).encode())
        try:
            yield lab
        finally:
            lab.remove()


@dataclass(frozen=True)
class Timing:
    settle: float
    """Seconds for which all must be well before an event counts as over."""
    limit: float
    """Seconds after which to stop waiting for that."""


@dataclass(frozen=True)
class Event:
    name: str
    recovered: bool
    stalled: list[str]
    """The streams that did not flow in the end."""
    seconds: float
    """How long it was watched."""
    streams: dict[str, Tally]

    @property
    def verdict(self) -> str:
        """What to add to its row in a table."""
        return "" if self.recovered else "; ".join(["  did not recover", *self.stalled])


class Trial(Generic[_Traffic]):
    def __init__(self, traffic: _Traffic, timing: Timing, say: Callable[[str], None]) -> None:
        self.traffic = traffic
        self.events: list[Event] = []
        self._timing = timing
        self._say = say

    def watch(
        self,
        name: str,
        action: Callable[[], object],
        until: Callable[[], bool] = lambda: True,
        streams: Sequence[Stream] | None = None,
    ) -> None:
        """Record an event. It is over once `until` holds and the streams flow, and none comes back."""
        watched = streams or self.traffic.streams
        start = time.monotonic()
        action()
        recovered = self.settle(lambda: until() and all(map(self._flows, watched)))
        end = time.monotonic()
        tallies = {stream.name: self.tally(stream, start, end) for stream in watched}
        stalled = [stream.name for stream in watched if not (recovered or self._flows(stream))]
        self.events.append(Event(name, recovered, stalled, round(end - start, 1), tallies))
        longest = max(each.interruption_ms for each in tallies.values())
        self._say(f"{name}: {f'interrupted for {longest} ms' if recovered else 'did not recover'}")
        if stalled:
            # Or the next event would be blamed for this one's stale addresses.
            self.traffic.introduce()
            self.settle(lambda: all(map(self._flows, self.traffic.streams)))

    def await_traffic(self) -> None:
        def stalled() -> str | None:
            names = [stream.name for stream in self.traffic.streams if not self._flows(stream)]
            return f"these streams do not flow: {', '.join(names)}" if names else None

        _power.wait_for(stalled)
        self.settle(lambda: not stalled())

    def settle(self, is_well: Callable[[], bool]) -> bool:
        """Wait until `is_well` has held for long enough, and return whether it came to that."""
        since = time.monotonic()
        deadline = since + self._timing.limit
        while (now := time.monotonic()) < since + self._timing.settle:
            if not is_well():
                if now > deadline:
                    return False
                since = now
            time.sleep(0.05)
        return True

    def tally(self, stream: Stream, start: float, end: float) -> Tally:
        hosts = (stream.sender, *stream.receivers)
        arrivals = {host: self.traffic.arrivals[stream.name, host][:] for host in hosts}
        return tally(stream, self.traffic.sent[stream.name][:], arrivals, start, end)

    def last_arrival(self, stream: Stream, host: str) -> float:
        arrivals = self.traffic.arrivals[stream.name, host]
        return arrivals[-1].at if arrivals else 0.0

    def _flows(self, stream: Stream) -> bool:
        lately = time.monotonic() - IN_FLIGHT
        arriving = all(self.last_arrival(stream, host) > lately for host in stream.receivers)
        return arriving and self.last_arrival(stream, stream.sender) < lately


@contextmanager
def running(traffic: _Traffic, timing: Timing, say: Callable[[str], None]) -> Iterator[Trial[_Traffic]]:
    """Start the streams, and yield once they all flow."""
    with traffic:
        trial = Trial(traffic, timing, say)
        trial.await_traffic()
        yield trial


def await_hubs(lab: Lab, hubs: dict[str, str]) -> None:
    _power.wait_for(lambda: None if uses(lab, hubs) else "the spokes are not all on their primary hubs")


def uses(lab: Lab, hubs: dict[str, str]) -> bool:
    """Whether each of these spokes sends to that hub."""
    return all(lab.agent_status(spoke).get("active_hub") == hub for spoke, hub in hubs.items())


def table(events: Sequence[Event]) -> str:
    width = max(len(event.name) for event in events)
    lines = [
        f"{'':<{width}}  {'Longest interruption, ms':>30}{'Duplicates':>20}{'Returned':>20}",
        f"{'':<{width}}  {'unicast':>10}{'silent':>10}{BROADCAST:>10}"
        + f"{'unicast':>10}{BROADCAST:>10}" * 2,
    ]
    for event in events:
        flooded = [each for name, each in event.streams.items() if name.endswith(BROADCAST)]
        silent = [each for name, each in event.streams.items() if name.endswith(":silent")]
        plain = [each for name, each in event.streams.items() if not name.endswith((BROADCAST, ":silent"))]
        cells = [
            max((each.interruption_ms for each in kind), default="-") for kind in (plain, silent, flooded)
        ]
        cells += [sum(each.duplicates for each in kind) for kind in (plain + silent, flooded)]
        cells += [sum(each.returned for each in kind) for kind in (plain + silent, flooded)]
        lines.append(f"{event.name:<{width}}  {''.join(f'{cell:>10}' for cell in cells)}{event.verdict}")
    return "\n".join(lines)
