"""Which faults come when. It depends on the seed alone, and a shorter run is the start of a longer one."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, replace

from hipwan_lab._chaos.faults import FAULTS, Company
from hipwan_lab._layout import CONTROLLER

# What recovery is expected to take. A round that takes longer delays the next.
_RECOVERY, _CONTROLLER_RECOVERY = 12.0, 6.0
# Some faults end before BFD has noticed them, and some after.
_SHORTEST, _LONGEST = 1.0, 7.0
# Long enough, at times, for the agents to give up a silent controller.
_LONGEST_LEAD = 15.0


@dataclass(frozen=True, kw_only=True)
class Step:
    fault: str
    target: str
    at: float
    """Seconds into the round."""
    seconds: float
    luck: float
    """From 0 to 1. It decides the fault's details."""

    def __str__(self) -> str:
        return self.fault if self.target == CONTROLLER else f"{self.fault} {self.target}"


@dataclass(frozen=True, kw_only=True)
class Round:
    number: int
    at: float
    """Seconds into the run, at the earliest."""
    steps: tuple[Step, ...]
    outage: Step | None = None
    """Of the controller. It lasts beyond its time, until the switches have got over the steps alone."""

    def __str__(self) -> str:
        steps = " and ".join(f"{step} at {step.at} s for {step.seconds} s" for step in self.steps)
        return f"{self.outage}, and meanwhile {steps}" if self.outage else steps

    @property
    def seconds(self) -> float:
        last = max(step.at + step.seconds for step in self.steps)
        return last + _RECOVERY + _CONTROLLER_RECOVERY * bool(self.outage)


def schedule(seed: int, seconds: float) -> list[Round]:
    """As many rounds as fit, and at least one."""
    rounds: list[Round] = []
    for each in _rounds(random.Random(seed)):
        if rounds and each.at + each.seconds > seconds:
            break
        rounds.append(each)
    return rounds


def _rounds(dice: random.Random) -> Iterator[Round]:
    outages = _deck(dice, [name for name, fault in FAULTS.items() if fault.targets == (CONTROLLER,)])
    firsts = _deck(dice, [name for name, fault in FAULTS.items() if fault.targets != (CONTROLLER,)])
    seconds = _deck(dice, [name for name, fault in FAULTS.items() if fault.company is not Company.NONE])
    number, at = 1, 0.0
    while True:
        first, outage = _step(dice, next(firsts), 0.0), None
        steps = [first]
        if FAULTS[first.fault].company is not Company.NONE:
            if dice.random() < 1 / 2:
                steps[0] = first = replace(first, at=round(dice.uniform(2, _LONGEST_LEAD), 1))
                outage = replace(_step(dice, next(outages), 0.0), seconds=first.at + first.seconds)
            second = _step(dice, next(seconds), first.at + dice.uniform(0, first.seconds))
            if _go_together(first, second) and not (outage and second.target == CONTROLLER):
                steps.append(second)
        yield (made := Round(number=number, at=round(at, 1), steps=tuple(steps), outage=outage))
        number, at = number + 1, at + made.seconds


def _deck(dice: random.Random, names: list[str]) -> Iterator[str]:
    """Each comes once before any comes again."""
    while True:
        yield from dice.sample(names, len(names))


def _step(dice: random.Random, fault: str, at: float) -> Step:
    seconds = round(dice.uniform(_SHORTEST, _LONGEST), 1)
    target = dice.choice(FAULTS[fault].targets)
    return Step(fault=fault, target=target, at=round(at, 1), seconds=seconds, luck=round(dice.random(), 3))


def _go_together(first: Step, second: Step) -> bool:
    if set(first.target.split("-")).isdisjoint(second.target.split("-")):
        return True
    both = {FAULTS[step.fault].company for step in (first, second)}
    return (
        first.fault != second.fault
        and FAULTS[first.fault].company is Company.ANY
        and Company.APART not in both
    )
