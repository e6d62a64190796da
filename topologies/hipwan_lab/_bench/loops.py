"""How fast the loop guard acts, and how fast a host that moves is found."""

import time
from dataclasses import dataclass, replace
from functools import partial

from hipwan_lab import _power
from hipwan_lab._bench.frames import Frames
from hipwan_lab._bench.traffic import both_ways, broadcast, unicast
from hipwan_lab._bench.trial import Event, Rig, Timing, running, table
from hipwan_lab._cuts import cut, heal
from hipwan_lab._lab import Lab
from hipwan_lab._plugs import plug, unplug

_NETWORK = """
switches: {east: {role: hub}, west: {role: hub}, ohio-a: , ohio-b: , idaho: , texas: }
networks:
  plant:
    kind: l2
    ports:
      - {switch: [ohio-a, ohio-b], interface: lan0, redundancy_group: ohio}
      - {switch: [idaho, texas], interface: lan0}
lab:
  hosts:
    plc: {switch: ohio-a, interface: lan0}
    scada: {switch: idaho, interface: lan0}
    hmi: {switch: texas, interface: lan0}
  cables: [[ohio-a/lan0, ohio-b/lan0], [idaho/lan0, texas/lan0]]
  wan: {delay: 10ms}
"""
_HOSTS = ("plc", "scada", "hmi")
_STRAY_CABLE = ("idaho/lan0", "texas/lan0")
_STAY = 3.0


@dataclass(frozen=True)
class Loops:
    redundancy_group: list[Event]
    stray_cable: list[Event]
    looped_ms: int
    """How long frames went round after the stray cable was plugged in."""
    moves: list[Event]

    def __str__(self) -> str:
        events = table([*self.redundancy_group, *self.stray_cable, *self.moves])
        return f"{events}\nThe stray cable looped frames for {self.looped_ms} ms."


def measure(rig: Rig, timing: Timing) -> Loops:
    with rig.lab(_NETWORK) as lab:
        unplug(lab, *_STRAY_CABLE)
        _power.wait_for(
            lambda: "the stray cable still blocks a port" if _blocks(lab, "idaho", "texas") else None
        )
        moves = _moves(lab, rig, timing)
        takeovers = _takeovers(lab, rig, timing)
        stray = _stray_cable(lab, rig, timing)
    return Loops(takeovers, stray, max(each.looped_ms for each in stray[0].streams.values()), moves)


def _blocks(lab: Lab, *switches: str) -> bool:
    return any(lab.agent_status(switch).get("blocked") for switch in switches)


def _takeovers(lab: Lab, rig: Rig, timing: Timing) -> list[Event]:
    def taken_over() -> bool:
        return not _blocks(lab, "ohio-b")

    def handed_back() -> bool:
        return _blocks(lab, "ohio-b") and not _blocks(lab, "ohio-a")

    streams = [
        *both_ways("plc", "scada"),
        unicast("hmi", "plc:silent"),
        unicast("plc", "hmi:silent"),
        broadcast("plc", _HOSTS),
        broadcast("scada", _HOSTS),
    ]
    with running(Frames(lab, streams), timing, rig.say) as trial:
        trial.watch("forwarding port unplugged", partial(unplug, lab, "ohio-a/lan0"), taken_over)
        trial.watch("plugged in again", partial(plug, lab, "ohio-a/lan0"), handed_back)
        trial.watch("its switch loses power", partial(_power.stop, lab, "ohio-a"), taken_over)
        trial.watch("power returns", partial(_power.start, lab, "ohio-a"), handed_back)
        trial.watch("its switch loses the WAN", partial(cut, lab, "ohio-a"), taken_over)
        trial.watch("the WAN returns", partial(heal, lab, "ohio-a"), handed_back)
    return trial.events


def _stray_cable(lab: Lab, rig: Rig, timing: Timing) -> list[Event]:
    streams = [*both_ways("plc", "scada"), *both_ways("plc", "hmi"), *(broadcast(h, _HOSTS) for h in _HOSTS)]
    guarded = partial(_blocks, lab, "idaho", "texas")
    with running(Frames(lab, streams), timing, rig.say) as trial:
        trial.watch("stray cable plugged in", partial(plug, lab, *_STRAY_CABLE), guarded)
        trial.watch("stray cable removed", partial(unplug, lab, *_STRAY_CABLE), lambda: not guarded())
    return trial.events


def _moves(lab: Lab, rig: Rig, timing: Timing) -> list[Event]:
    mover = "scada:mover"
    inbound, outbound = both_ways("plc", mover)

    def move_to(host: str) -> None:
        trial.traffic.paused.add(outbound.name)
        trial.traffic.send_one(host, mover, "plc")
        time.sleep(max(0.0, _STAY - timing.settle))

    with running(Frames(lab, [inbound, outbound]), timing, rig.say) as trial:
        for name, host in (("busy host moves", "hmi"), (f"it moves back {_STAY:.0f} s later", "scada")):
            trial.watch(name, partial(move_to, host), streams=[replace(inbound, receivers=(host,))])
    return trial.events
