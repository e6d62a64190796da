"""How fast a change of policy takes hold, and what it costs the traffic that it does not concern."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from hipwan_lab import _power, _rest
from hipwan_lab._bench.frames import Frames
from hipwan_lab._bench.tally import IN_FLIGHT
from hipwan_lab._bench.traffic import Stream, both_ways, unicast
from hipwan_lab._bench.trial import Rig, Timing, Trial, running
from hipwan_lab._building import enrol, unfinished
from hipwan_lab._lab import Lab

_LAB = """
lab:
  hosts:
    plc: {switch: ohio, interface: lan0}
    scada: {switch: idaho, interface: lan0}
    hmi: {switch: texas, interface: lan0}
  wan: {delay: 10ms}
"""
_SITES = ("ohio", "idaho", "texas")
_NEW_SITE = "utah"
_UNRELATED_RATE = 1000


@dataclass(frozen=True)
class Change:
    name: str
    took_hold: bool
    stopped_ms: int | None
    """From the request to the last frame that it should stop. None if there is no such frame."""
    unrelated_sent: int
    unrelated_lost: int


@dataclass(frozen=True)
class Policy:
    changes: list[Change]

    def __str__(self) -> str:
        lines = [f"{'':<16}{'Stops traffic after, ms':>24}{'Unrelated frames lost':>26}"]
        for each in self.changes:
            stopped = "-" if each.stopped_ms is None else each.stopped_ms
            lost = f"{each.unrelated_lost} of {each.unrelated_sent}"
            lines.append(
                f"{each.name:<16}{stopped:>24}{lost:>26}{'  did not take hold' * (not each.took_hold)}"
            )
        return "\n".join(lines)


def measure(rig: Rig, timing: Timing) -> Policy:
    unrelated = both_ways("plc", "scada", _UNRELATED_RATE)
    denied, revoked = [unicast("hmi:denied", "scada")], both_ways("hmi", "plc")
    grown = (*_SITES, _NEW_SITE)
    with (
        rig.lab(_intent(grown) + _LAB, first_intent=_intent(_SITES)) as lab,
        running(Frames(lab, [*unrelated, *denied, *revoked]), timing, rig.say) as trial,
    ):
        rule = f'{{action: deny, src: "{trial.traffic.mac(denied[0].source)}"}}'
        steps: list[tuple[str, Callable[[], object], list[Stream]]] = [
            ("site added", partial(_add_site, lab, _intent(grown)), []),
            ("ACL edited", partial(_apply, lab, _intent(grown, rule)), denied),
            ("switch revoked", partial(_rest.call, lab, "POST", "switches/texas/revoke"), revoked),
        ]
        changes = []
        for name, action, doomed in steps:
            rig.say(f"Measuring: {name}")
            changes.append(_change(trial, name, action, doomed, unrelated))
    return Policy(changes)


def _intent(sites: Sequence[str], rule: str = "") -> str:
    return f"""
switches: {{east: {{role: hub}}, west: {{role: hub}}, {", ".join(f"{site}: " for site in sites)} }}
networks:
  plant:
    kind: l2
    ports: [{{switch: [{", ".join(sites)}], interface: lan0}}]
    mac_acl: {{default: allow, rules: [{rule}]}}
"""


def _apply(lab: Lab, intent: str) -> None:
    _rest.call(lab, "PUT", "intent", intent.encode())


def _add_site(lab: Lab, intent: str) -> None:
    _apply(lab, intent)
    enrol(lab, _NEW_SITE)
    _power.start_agent(lab, _NEW_SITE)
    _power.wait_for(lambda: unfinished(lab))


def _change(
    trial: Trial[Frames],
    name: str,
    action: Callable[[], object],
    doomed: list[Stream],
    unrelated: list[Stream],
) -> Change:
    def last_frame() -> float:
        return max([start, *(trial.last_arrival(each, host) for each in doomed for host in each.receivers)])

    start = time.monotonic()
    action()
    took_hold = trial.settle(lambda: last_frame() < time.monotonic() - IN_FLIGHT)
    end = time.monotonic()
    stopped_ms = round((last_frame() - start) * 1000) if doomed and took_hold else None
    tallies = [trial.tally(stream, start, end) for stream in unrelated]
    return Change(name, took_hold, stopped_ms, sum(t.sent for t in tallies), sum(t.lost for t in tallies))
