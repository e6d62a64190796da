"""How long traffic stops when a spoke's address, uplink or NAT binding changes."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

from hipwan_lab._bench.connection import connected
from hipwan_lab._bench.frames import Frames
from hipwan_lab._bench.keyings import KEYINGS
from hipwan_lab._bench.outages import await_keying, controller
from hipwan_lab._bench.tally import Tally
from hipwan_lab._bench.traffic import both_ways
from hipwan_lab._bench.trial import Rig, Timing, running
from hipwan_lab._lab import Lab
from hipwan_lab._moves import move, rebind

_NETWORK = """
switches:
  east: {{role: hub, keying: {hub}}}
  ohio: {{keying: {spokes}}}
  idaho: {{keying: {spokes}}}
networks:
  plant: {{kind: l2, ports: [{{switch: [east, ohio, idaho], interface: lan0}}]}}
lab:
  hosts:
    scada: {{switch: east, interface: lan0, address: 198.18.0.1/24}}
    plc: {{switch: ohio, interface: lan0, address: 198.18.0.2/24}}
    pump: {{switch: idaho, interface: lan0, address: 198.18.0.3/24}}
  nat: {{home: [idaho]}}
  wan: {{delay: 10ms, ip: {ip}}}
"""
_SERVER, _SERVER_ADDRESS = "scada", "198.18.0.1"
# The host whose site each event strikes, and how.
_EVENTS: dict[str, tuple[str, Callable[[Lab], object]]] = {
    "address": ("plc", partial(move, switch="ohio")),
    "uplink": ("plc", partial(move, switch="ohio", uplink=True)),
    "nat-ports": ("pump", partial(rebind, router="home")),
    "nat-address": ("pump", partial(rebind, router="home", address=True)),
}
_RATE = 1000
_TARGET_MS = 2000


@dataclass(frozen=True)
class Outcome:
    keying: str
    controller: str
    event: str
    recovered: bool
    outward: Tally
    """From the spoke."""
    inward: Tally
    tcp_survived: bool

    def __str__(self) -> str:
        gaps = (self.outward.interruption_ms, self.inward.interruption_ms)
        verdict = (
            "  did not recover" if not self.recovered else "  over the target" * (max(gaps) > _TARGET_MS)
        )
        tcp = "survived" if self.tcp_survived else "stalled"
        return _row(self.keying, self.controller, self.event, *gaps, tcp) + verdict


@dataclass(frozen=True)
class Roaming:
    outcomes: list[Outcome]
    target_ms: int = _TARGET_MS

    def __str__(self) -> str:
        title = f"The longest gap in {_RATE:,} frames a second, in ms; the target is {self.target_ms:,}:"
        heading = _row("Keying", "Controller", "Event", "out", "in", "TCP")
        return "\n".join([title, heading, *map(str, self.outcomes)])


def _row(*cells: object) -> str:
    return "{:<13}{:<12}{:<12}{:>7}{:>7}  {:<8}".format(*cells)


def measure(
    rig: Rig, timing: Timing, keyings: Sequence[str], states: Sequence[str], events: Sequence[str], ip: str
) -> Roaming:
    outcomes: list[Outcome] = []
    for keying in keyings:
        pending = deque(product(states, events))
        while pending:
            outcomes += _in_one_lab(rig, timing, keying, ip, pending)
    return Roaming(outcomes)


def _in_one_lab(
    rig: Rig, timing: Timing, keying: str, ip: str, pending: deque[tuple[str, str]]
) -> Iterator[Outcome]:
    """It gives up its lab after an event from which that does not recover, which would spoil the next."""
    hub, spokes = KEYINGS[keying]
    with rig.lab(_NETWORK.format(hub=hub, spokes=spokes, ip=ip)) as lab:
        while pending:
            await_keying(lab, {"east": hub, "ohio": spokes, "idaho": spokes})
            yield (outcome := _try(rig, lab, timing, keying, *pending.popleft()))
            if not outcome.recovered:
                return


def _try(rig: Rig, lab: Lab, timing: Timing, keying: str, state: str, event: str) -> Outcome:
    host, change = _EVENTS[event]
    with (
        running(Frames(lab, both_ways(host, _SERVER, _RATE)), timing, rig.say) as trial,
        connected(lab, host, _SERVER, _SERVER_ADDRESS, timing.limit) as tcp,
        controller(lab, state),
    ):

        def strike() -> None:
            change(lab)
            tcp.speak()

        trial.watch(f"keying {keying}, controller {state}, {event}", strike)
        (seen,) = trial.events
        outward, inward = seen.streams.values()
        return Outcome(keying, state, event, seen.recovered, outward, inward, seen.recovered and tcp.heard())
