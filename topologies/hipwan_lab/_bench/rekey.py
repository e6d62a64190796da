"""What rekeying costs a steady stream: on demand, and by time while the controller goes and returns."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from hipwan_lab import _rest
from hipwan_lab._bench.frames import Frames
from hipwan_lab._bench.keyings import KEYINGS
from hipwan_lab._bench.keywatch import KeyWatch
from hipwan_lab._bench.outages import await_keying, controller
from hipwan_lab._bench.traffic import both_ways
from hipwan_lab._bench.trial import Rig, Timing, Trial, running
from hipwan_lab._lab import Lab

_NETWORK = """
switches:
  east: {{role: hub, keying: {hub}}}
  ohio: {{keying: {spokes}{more}}}
networks:
  plant: {{kind: l2, ports: [{{switch: [east, ohio], interface: lan0}}]}}
lab:
  hosts:
    scada: {{switch: east, interface: lan0}}
    plc: {{switch: ohio, interface: lan0}}
  wan: {{delay: 10ms}}
"""
_RATE = 1000
_INTERVAL = 5
_POLL = 0.1


@dataclass(frozen=True)
class Series:
    keying: str
    name: str
    due: int
    """The rekeys that were asked for, or that the interval calls for."""
    spi_changes: int
    """On the wire, in the direction that had fewer."""
    base_exchanges: int
    sent: int
    lost: int
    interruption_ms: int
    recovered: bool
    unanswered: int = 0
    """Requests that the controller called failed, or that brought no new SPI."""

    def __str__(self) -> str:
        counts = (self.due, self.spi_changes, self.base_exchanges, f"{self.lost} of {self.sent}")
        verdict = "  too few rekeys" * (self.spi_changes < self.due) + "  did not recover" * (
            not self.recovered
        )
        verdict += f"  {self.unanswered} unanswered" * bool(self.unanswered)
        return _row(self.keying, self.name, *counts, self.interruption_ms) + verdict


@dataclass(frozen=True)
class Rekey:
    series: list[Series]

    def __str__(self) -> str:
        title = f"Rekeys under {_RATE:,} frames a second each way; the target is to lose none:"
        heading = _row("Keying", "Rekeys", "Due", "New SPIs", "Base exchanges", "Lost", "Gap, ms")
        return "\n".join([title, heading, *map(str, self.series)])


def _row(*cells: object) -> str:
    return "{:<13}{:<31}{:>4}{:>10}{:>16}{:>16}{:>9}".format(*cells)


def measure(rig: Rig, timing: Timing, keyings: Sequence[str], count: int, seconds: int) -> Rekey:
    return Rekey([each for keying in keyings for each in _in_one_lab(rig, timing, keying, count, seconds)])


def _in_one_lab(rig: Rig, timing: Timing, keying: str, count: int, seconds: int) -> Iterator[Series]:
    hub, spokes = KEYINGS[keying]
    network = partial(_NETWORK.format, hub=hub, spokes=spokes)
    with rig.lab(network(more="")) as lab, ExitStack() as stack:
        keys = KeyWatch(lab, ("east", "ohio"))
        trial = stack.enter_context(running(Frames(lab, both_ways("plc", "scada", _RATE)), timing, rig.say))
        series = partial(_series, trial, keys, keying)

        def restart() -> None:
            with controller(lab, "off"):
                time.sleep(seconds / 2)
            time.sleep(seconds / 2)

        if count:
            answers: list[bool] = []
            requests = (_rekey(lab, keys, timing.limit) for _ in range(count))
            on_demand = series("on demand", count, partial(answers.extend, requests))
            yield replace(on_demand, unanswered=answers.count(False))
        if seconds:
            _rest.call(lab, "PUT", "intent", network(more=f", rekey_interval: {_INTERVAL}s").encode())
            await_keying(lab, {"east": hub, "ohio": spokes})
            # The span may start just after a rekey, and end just before one.
            due = max(0, seconds // _INTERVAL - 1)
            yield series("by time, controller restarted", due, restart)
            await_keying(lab, {"east": hub, "ohio": spokes})
            with controller(lab, "off"):
                yield series("by time, controller off", due, partial(time.sleep, seconds))


def _rekey(lab: Lab, keys: KeyWatch, patience: float) -> bool:
    before = keys.spis()
    if _rest.call(lab, "POST", "switches/ohio/rekey")["failed"]:
        return False
    deadline = time.monotonic() + patience
    while keys.spis() == before:
        if time.monotonic() > deadline:
            return False
        time.sleep(_POLL)
    return True


def _series(
    trial: Trial[Frames], keys: KeyWatch, keying: str, name: str, due: int, action: Callable[[], object]
) -> Series:
    spis, exchanges = keys.spis(), keys.base_exchanges()
    trial.watch(f"keying {keying}, {name}", action)
    event = trial.events[-1]
    tallies = event.streams.values()
    return Series(
        keying,
        name,
        due,
        spi_changes=keys.spis() - spis,
        base_exchanges=keys.base_exchanges() - exchanges,
        sent=sum(each.sent for each in tallies),
        lost=sum(each.lost for each in tallies),
        interruption_ms=max(each.interruption_ms for each in tallies),
        recovered=event.recovered,
    )
