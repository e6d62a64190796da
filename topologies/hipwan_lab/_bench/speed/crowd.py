"""One TCP stream through a hub with many idle spokes besides, against a hub with none."""

import statistics
import time

from hipwan_lab import _power
from hipwan_lab._bench.speed import daemons, memory, networks
from hipwan_lab._bench.speed.arena import PATIENCE, Arena, Meter, busy_cores
from hipwan_lab._bench.speed.figures import CROWD, IDLE_SPOKES, NONE, WITH_CROWD
from hipwan_lab._bench.speed.networks import HUB
from hipwan_lab._bench.speed.selection import Selection
from hipwan_lab._building import unfinished
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab

_BUILDING, _THAWING = 48.0, 6.0
_CALM_MARGIN = 0.15
_BESIDE = "none, beside that lab"


def seconds(selection: Selection) -> float:
    return _BUILDING + (selection.runs - 1) * _THAWING + 3 * selection.runs * (selection.seconds + 0.5)


def measure(arena: Arena) -> None:
    arena.progress.say(f"Building a lab with {WITH_CROWD}")
    with arena.rival(networks.intent(far_spoke=True, idle_spokes=IDLE_SPOKES)) as lab:
        calm = _idle_load(arena, lab)
        for run in arena.runs():
            if run > 1:
                _await_calm(lab, calm)
            arena.stream(run, CROWD, networks.hipwan_route(lab, "spoke-spoke", WITH_CROWD))
            if trouble := unfinished(lab):
                del arena.outcome.figures[CROWD]
                raise LabError(f"the spokes did not stay connected: {trouble}")
            memory.of_processes(arena, lab, HUB.edge, f"hub of {IDLE_SPOKES + 2} spokes")
            # This tells what the spokes take from the machine apart from what they cost their hub.
            beside = networks.hipwan_route(arena.lab, "spoke-spoke", _BESIDE)
            with arena.turn(run, beside, others_yield=False) as turn:
                turn.values[CROWD] = turn.one_stream(arena.selection.seconds)[0]
            # So many would take their share even at the lowest priority.
            with daemons.frozen(daemons.running(lab)):
                arena.stream(run, CROWD, networks.hipwan_route(arena.lab, "spoke-spoke", NONE))


def _idle_load(arena: Arena, lab: Lab) -> float:
    """Return how many cores are busy once the lab has settled."""
    loads = [busy_cores(1)]
    while (load := busy_cores(1)) < loads[-1] - _CALM_MARGIN / 3:
        loads.append(load)
    everyone = daemons.running(lab)
    hub = Meter([each for each in everyone if each.node == HUB.edge])
    spokes = Meter([each for each in everyone if each.node.startswith("idle")])
    calm = statistics.median(busy_cores(1) for _ in range(3))
    arena.outcome.notes.append(
        f"Crowd: with no traffic the hub uses {hub.others_cores():.2f} cores. Its idle spokes use "
        f"{spokes.others_cores():.2f} of the same machine, which counts against it."
    )
    return calm


def _await_calm(lab: Lab, calm: float) -> None:
    """Tunnels die in a freeze, and that shows only a moment after it."""
    deadline = time.monotonic() + PATIENCE
    while True:
        time.sleep(1)
        _power.wait_for(lambda: unfinished(lab))
        if (busy_cores(1) < calm + _CALM_MARGIN or time.monotonic() > deadline) and not unfinished(lab):
            return
