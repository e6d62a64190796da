"""How long traffic stops when a hub or a path fails, and when it returns."""

from dataclasses import dataclass
from functools import partial

from hipwan_lab import _power, _rest
from hipwan_lab._bench.frames import Frames
from hipwan_lab._bench.traffic import Stream, both_ways, broadcast, unicast
from hipwan_lab._bench.trial import Event, Rig, Timing, await_hubs, running, table, uses
from hipwan_lab._cuts import cut, heal
from hipwan_lab._layout import CONTROLLER

_TWO_HUBS = """
switches:
  east: {role: hub}
  west: {role: hub}
  ohio: {hubs: [east, west]}
  idaho: {hubs: [east, west]}
  texas: {hubs: [west, east]}
networks:
  plant: {kind: l2, ports: [{switch: [ohio, idaho, texas, west], interface: lan0}]}
"""
_THREE_HUBS = """
switches:
  east: {role: hub}
  west: {role: hub}
  north: {role: hub}
  ohio: {hubs: [east, north]}
  idaho: {hubs: [north, east]}
  texas: {hubs: [west, north]}
networks:
  plant: {kind: l2, ports: [{switch: [ohio, idaho, texas, west], interface: lan0}]}
"""
_LAB = """
lab:
  hosts:
    plc: {switch: ohio, interface: lan0}
    scada: {switch: idaho, interface: lan0}
    hmi: {switch: texas, interface: lan0}
    historian: {switch: west, interface: lan0}
  wan: {delay: 10ms}
"""
_HOSTS = ("plc", "scada", "hmi", "historian")


@dataclass(frozen=True)
class Failover:
    controller_stopped: list[Event]
    controller_running: list[Event]

    def __str__(self) -> str:
        return (
            f"Two hubs, controller stopped:\n{table(self.controller_stopped)}\n\n"
            f"Three hubs, controller running:\n{table(self.controller_running)}"
        )


def measure(rig: Rig, timing: Timing) -> Failover:
    return Failover(_without_controller(rig, timing), _with_controller(rig, timing))


def _streams() -> list[Stream]:
    return [
        *both_ways("plc", "scada"),
        *both_ways("plc", "hmi"),
        *(unicast(host, "plc:silent") for host in _HOSTS[1:]),
        broadcast("plc", _HOSTS),
        broadcast("hmi", _HOSTS),
    ]


def _without_controller(rig: Rig, timing: Timing) -> list[Event]:
    primaries = {"ohio": "east", "idaho": "east", "texas": "west"}
    failures = {
        "active hub": ("east", None, False),
        "path from a spoke to its hub": ("ohio", "east", False),
        "only spoke to hub": ("ohio", "east", True),
        "only hub to spoke": ("east", "ohio", True),
    }
    with rig.lab(_TWO_HUBS + _LAB) as lab:
        at_home, moved = partial(uses, lab, primaries), partial(uses, lab, {"ohio": "west"})
        await_hubs(lab, primaries)
        _power.stop(lab, CONTROLLER)
        with running(Frames(lab, _streams()), timing, rig.say) as trial:
            for name, (a, b, one_way) in failures.items():
                trial.watch(f"{name} cut", partial(cut, lab, a, b, one_way=one_way), moved)
                trial.watch(f"{name} healed", partial(heal, lab, a, b), at_home)

            for hub in ("east", "west"):
                _power.stop(lab, hub)
            trial.watch("both hubs off, one started", partial(_power.start, lab, "west"))
            trial.watch("the other hub started", partial(_power.start, lab, "east"), at_home)
            _power.stop(lab, "ohio")
            trial.watch("spoke started after a power cut", partial(_power.start, lab, "ohio"))
    return trial.events


def _with_controller(rig: Rig, timing: Timing) -> list[Event]:
    primaries = {"ohio": "east", "idaho": "north", "texas": "west"}
    with rig.lab(_THREE_HUBS + _LAB) as lab:
        await_hubs(lab, primaries)
        with running(Frames(lab, _streams()), timing, rig.say) as trial:
            trial.watch("path between two hubs cut", partial(cut, lab, "east", "west"))
            trial.watch(
                "path between two hubs healed",
                partial(heal, lab, "east", "west"),
                partial(uses, lab, primaries),
            )
            trial.watch(
                "active hub drained",
                partial(_rest.call, lab, "PUT", "switches/east/drain"),
                partial(uses, lab, {"ohio": "north"}),
            )
    return trial.events
