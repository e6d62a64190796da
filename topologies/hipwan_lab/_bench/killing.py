"""How long traffic stops when a program on a switch is killed."""

import signal
from dataclasses import dataclass
from functools import partial
from itertools import product

from hipwan_lab import _power
from hipwan_lab._bench import outages
from hipwan_lab._bench.frames import Frames
from hipwan_lab._bench.traffic import both_ways, broadcast
from hipwan_lab._bench.trial import Event, Rig, Timing, running
from hipwan_lab._lab import Lab

# With one hub there is nothing to fail over to, so traffic waits for the switch itself.
_NETWORK = """
switches:
  east: {role: hub}
  ohio:
  idaho:
networks:
  plant: {kind: l2, ports: [{switch: [ohio, idaho], interface: lan0}]}
lab:
  hosts:
    plc: {switch: ohio, interface: lan0}
    scada: {switch: idaho, interface: lan0}
  wan: {delay: 10ms}
"""
_SWITCHES = {"hub": "east", "spoke": "ohio"}
_AGENT = "hipwan-agent run"
# A word of each one's command line. On the kernel back end, the holder of the ESP socket is the engine.
_PROGRAMS = {
    "agent": (_AGENT,),
    "ovs-vswitchd": ("ovs-vswitchd",),
    "ovsdb-server": ("ovsdb-server",),
    "engine": ("hipwan-esp", "kernel_holder"),
}


@dataclass(frozen=True)
class Crashes:
    controller_running: list[Event]
    controller_stopped: list[Event]

    def __str__(self) -> str:
        names = dict.fromkeys(event.name for event in self.controller_running)
        width = max(map(len, names))
        heads = f"{'longest, ms':>14}{'lost':>7}{'twice':>7}"
        lines = [
            f"{'':<{width}}{'Controller running':>28}{'Controller stopped':>28}",
            f"{'Killed':<{width}}{heads * 2}",
        ]
        for name in names:
            both = [
                [e for e in each if e.name == name]
                for each in (self.controller_running, self.controller_stopped)
            ]
            verdict = next((e.verdict for events in both for e in events if e.verdict), "")
            lines.append(f"{name:<{width}}{''.join(map(_cells, both))}{verdict}")
        return "\n".join(lines)


def _cells(events: list[Event]) -> str:
    tallies = [each for event in events for each in event.streams.values()]
    longest, lost = max(each.interruption_ms for each in tallies), max(each.lost for each in tallies)
    return f"{longest:>14}{lost:>7}{sum(each.duplicates + each.returned for each in tallies):>7}"


def measure(rig: Rig, timing: Timing, programs: tuple[str, ...], runs: int) -> Crashes:
    streams = [*both_ways("plc", "scada"), broadcast("plc", ("plc", "scada"))]
    events: dict[str, list[Event]] = {}
    with rig.lab(_NETWORK) as lab, running(Frames(lab, streams), timing, rig.say) as trial:
        for state in ("on", "off"):
            with outages.controller(lab, state):
                trial.await_traffic()
                trial.events = events[state] = []
                for program, (role, switch), _ in product(programs, _SWITCHES.items(), range(runs)):
                    is_back = partial(_is_back, lab, switch, connected=state == "on")
                    trial.watch(f"{program} of a {role}", partial(_kill, lab, switch, program), is_back)
    return Crashes(events["on"], events["off"])


def _kill(lab: Lab, switch: str, program: str) -> None:
    for word in _PROGRAMS[program]:
        _power.end_program(lab, switch, word, signal.SIGKILL)
    if program == "agent":
        (lab.disk(switch) / "run/status.json").unlink(missing_ok=True)
        _power.start_agent(lab, switch)


def _is_back(lab: Lab, switch: str, *, connected: bool) -> bool:
    if not (status := lab.agent_status(switch)):
        return False
    is_programmed = status["revision"] is not None or not connected
    return is_programmed and not status["listening"] and all(tunnel["up"] for tunnel in status["tunnels"])
