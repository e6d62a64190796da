"""Playing a schedule in a lab, round by round."""

import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from hipwan_lab import _power
from hipwan_lab._chaos.faults import FAULTS
from hipwan_lab._chaos.ledger import Ledger, Storm, time_of_day
from hipwan_lab._chaos.network import SPARE
from hipwan_lab._chaos.recovery import LATELY, Recovery
from hipwan_lab._chaos.rules import Rule, Violation
from hipwan_lab._chaos.scene import Scene
from hipwan_lab._chaos.schedule import Round, Step
from hipwan_lab._chaos.streams import Bridged, Routed
from hipwan_lab._chaos.tap import Tap, tapped
from hipwan_lab._chaos.writes import Writes
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab


@dataclass
class Played:
    number: int
    began: str
    """The time of day, to look up in the logs."""
    seconds: float = 0.0
    violations: list[Violation] = field(default_factory=list)


@dataclass
class Outcome:
    """It grows as the run goes on, so that one which is cut short can still be told."""

    rounds: list[Played] = field(default_factory=list)
    checked: dict[str, int] = field(default_factory=dict)

    @property
    def violations(self) -> list[tuple[int, Violation]]:
        return [(played.number, each) for played in self.rounds for each in played.violations]


class Run:
    def __init__(self, lab: Lab, outcome: Outcome, patience: float, say: Callable[[str], None]) -> None:
        self._outcome, self._say = outcome, say
        self._scene = Scene(lab, Writes(lab), lambda violation: self._note([violation]), patience)
        self._storm: Storm | None = None

    def play(self, rounds: Sequence[Round], seconds: float) -> None:
        """It ends early if the network does not recover, since later rounds would show nothing new."""
        lab = self._scene.lab
        _power.stop(lab, SPARE)
        with tapped(lab) as tap, Bridged(lab) as bridged, Routed(lab) as routed:
            recovery = Recovery(self._scene, (bridged, routed))
            if amiss := recovery.await_all():
                raise LabError(f"before any fault, {'; '.join(amiss)}")
            start = time.monotonic()
            ledgers = [Ledger(traffic, start) for traffic in (bridged, routed)]
            for each, next_at in zip(rounds, [*(each.at for each in rounds[1:]), seconds], strict=True):
                began, self._storm = time.monotonic(), None
                self._outcome.rounds.append(played := Played(each.number, time_of_day(time.time())))
                self._say(f"{played.began} Round {each.number} of {len(rounds)}: {each}")
                recovered = self._play(each, recovery)
                played.seconds = round(time.monotonic() - began, 1)
                if recovered:
                    self._say(f"  whole again after {played.seconds} s")
                    self._note(self._scene.writes.lost())
                    _sleep_until(start + next_at)
                self._judge(tap, ledgers)
                if not recovered:
                    break

    def _play(self, each: Round, recovery: Recovery) -> bool:
        """Return whether the network has recovered."""
        start = time.monotonic()
        outage = self._begin(each.outage) if each.outage else None
        # In the order of their times. Faults start and end one at a time, as the lab's commands need.
        begun: dict[Step, AbstractContextManager[None]] = {}
        moments = [(at, step) for step in each.steps for at in (step.at, step.at + step.seconds)]
        for at, step in sorted(moments, key=lambda moment: moment[0]):
            _sleep_until(start + at)
            if step in begun:
                begun[step].__exit__(None, None, None)
            else:
                begun[step] = self._begin(step)
        if outage:
            if not self._recovers(recovery.await_switches(), "with no controller"):
                return False
            outage.__exit__(None, None, None)
        return self._recovers(recovery.await_all(), "with every fault undone")

    def _begin(self, step: Step) -> AbstractContextManager[None]:
        fault = FAULTS[step.fault]
        if self._storm:
            self._storm.faults += not fault.lossless
        elif not fault.lossless:
            self._storm = Storm(time.monotonic())
        act = fault.act(self._scene, step.target, step.luck)
        act.__enter__()
        return act

    def _recovers(self, amiss: list[str], when: str) -> bool:
        if amiss:
            account = f"after {self._scene.patience:g} s {when}, {'; '.join(amiss)}"
            self._note([Violation(Rule.RECOVERY, account)])
        elif self._storm:
            self._storm.end = min(self._storm.end, time.monotonic())
        return not amiss

    def _judge(self, tap: Tap, ledgers: Sequence[Ledger]) -> None:
        until = time.monotonic() - LATELY
        self._note(tap.take())
        for ledger in ledgers:
            self._note(ledger.judge(self._storm, until))
        self._outcome.checked = {
            "wan_packets": tap.wire.packets,
            "esp_packets": tap.wire.esp_packets,
            "lossless_packets": sum(ledger.lossless for ledger in ledgers),
            "duplicates": sum(ledger.duplicates for ledger in ledgers),
            "acknowledged_writes": self._scene.writes.acknowledged,
        }

    def _note(self, violations: Iterable[Violation]) -> None:
        for violation in violations:
            self._outcome.rounds[-1].violations.append(violation)
            self._say(f"  BROKEN, {violation.rule}: {violation.account}")


def _sleep_until(moment: float) -> None:
    time.sleep(max(0.0, moment - time.monotonic()))
