"""The faults. Each is a context manager that does the harm, and then what an operator would have to do."""

import json
import shutil
import signal
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeVar

from hipwan_lab import _cuts, _moves, _plugs, _power, _rest
from hipwan_lab._bench import outages
from hipwan_lab._chaos import clock
from hipwan_lab._chaos.network import BRIDGED_HOSTS, HUBS, SPARE, SPOKES, SWITCHES
from hipwan_lab._chaos.rules import Rule, Violation
from hipwan_lab._chaos.scene import Scene
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab
from hipwan_lab._layout import CONTROLLER

_AGENT = "hipwan-agent run"
# Only if the run is interrupted before the controller is killed.
_LONGEST_WRITING = 10.0
_PATHS = ("-".join(HUBS), *(f"{spoke}-{hub}" for spoke in SPOKES for hub in HUBS))
_SITES = tuple(BRIDGED_HOSTS.values())

_T = TypeVar("_T")
_Act = Callable[[Scene, str, float], Iterator[None]]
"""It takes the scene, the target and the luck."""


class Company(Enum):
    """Which faults may overlap this one."""

    ANY = auto()
    """Also those of the same switch."""
    LAST = auto()
    """Of the same switch, only one that began earlier: this one takes away what others work on."""
    APART = auto()
    """Only those of other nodes."""
    NONE = auto()


@dataclass(frozen=True)
class Fault:
    act: Callable[[Scene, str, float], AbstractContextManager[None]]
    targets: tuple[str, ...]
    company: Company
    lossless: bool
    """Traffic must not notice it."""


FAULTS: dict[str, Fault] = {}


def _fault(
    name: str, targets: Sequence[str], company: Company, *, lossless: bool = False
) -> Callable[[_Act], _Act]:
    def register(act: _Act) -> _Act:
        FAULTS[name] = Fault(contextmanager(act), tuple(targets), company, lossless)
        return act

    return register


@_fault("kill-controller", [CONTROLLER], Company.APART, lossless=True)
def _kill_controller(scene: Scene, _target: str, _luck: float) -> Iterator[None]:
    with outages.controller(scene.lab, "off"):
        yield


@_fault("kill-in-write", [CONTROLLER], Company.APART, lossless=True)
def _kill_in_write(scene: Scene, _target: str, luck: float) -> Iterator[None]:
    def keep_writing() -> None:
        while time.monotonic() < deadline and scene.writes.write():
            pass

    scene.writes.write()
    deadline = time.monotonic() + _LONGEST_WRITING
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(keep_writing)
        time.sleep(luck / 2)
        with outages.controller(scene.lab, "off"):
            writing.result()
            yield from _watching_flows(scene)


@_fault("power-controller", [CONTROLLER], Company.APART, lossless=True)
@_fault("power", SWITCHES, Company.LAST)
def _power_cycle(scene: Scene, node: str, _luck: float) -> Iterator[None]:
    _power.stop(scene.lab, node)
    yield
    _power.start(scene.lab, node)


@_fault("cut-controller", [CONTROLLER], Company.APART, lossless=True)
@_fault("cut", SWITCHES, Company.ANY)
def _cut(scene: Scene, node: str, _luck: float) -> Iterator[None]:
    _cuts.cut(scene.lab, node)
    yield
    _cuts.heal(scene.lab, node)


@_fault("cut-in-apply", [CONTROLLER], Company.APART, lossless=True)
def _cut_in_apply(scene: Scene, _target: str, luck: float) -> Iterator[None]:
    scene.writes.write()
    # The switches are programmed after the answer, in a few round trips.
    time.sleep(luck / 10)
    with outages.controller(scene.lab, "cut"):
        yield from _watching_flows(scene)


@_fault("cut-control-link", SWITCHES, Company.ANY, lossless=True)
def _cut_control_link(scene: Scene, switch: str, _luck: float) -> Iterator[None]:
    _cuts.cut(scene.lab, switch, CONTROLLER)
    yield
    _cuts.heal(scene.lab, switch, CONTROLLER)


@_fault("cut-path", _PATHS, Company.ANY)
def _cut_path(scene: Scene, path: str, luck: float) -> Iterator[None]:
    a, b = sorted(path.split("-"), reverse=luck < 1 / 4)
    _cuts.cut(scene.lab, a, b, one_way=luck < 1 / 2)
    yield
    _cuts.heal(scene.lab, a, b)


@_fault("kill-agent", SWITCHES, Company.ANY, lossless=True)
def _kill_agent(scene: Scene, switch: str, _luck: float) -> Iterator[None]:
    lab = scene.lab
    _kill(lab, switch, _AGENT)
    yield
    # A power cycle may have come in between.
    if not (_power.is_off(lab, switch) or _runs(lab, switch, _AGENT)):
        _power.start_agent(lab, switch)


@_fault("wrong-clock", SWITCHES, Company.APART, lossless=True)
def _wrong_clock(scene: Scene, switch: str, _luck: float) -> Iterator[None]:
    _kill(scene.lab, switch, _AGENT)
    clock.start_agent_in_1970(scene.lab, switch)
    yield
    clock.jump_to_today(scene.lab, switch)


@_fault("kill-engine", SWITCHES, Company.LAST)
def _kill_engine(scene: Scene, switch: str, _luck: float) -> Iterator[None]:
    _kill(scene.lab, switch, "hipwan-esp" if _has_engine(scene.lab, switch) else "kernel_holder")
    yield


@_fault("kill-vswitchd", SWITCHES, Company.LAST)
def _kill_vswitchd(scene: Scene, switch: str, _luck: float) -> Iterator[None]:
    _kill(scene.lab, switch, "ovs-vswitchd")
    yield


@_fault("kill-ovsdb", SWITCHES, Company.LAST)
def _kill_ovsdb(scene: Scene, switch: str, _luck: float) -> Iterator[None]:
    _kill(scene.lab, switch, "ovsdb-server")
    yield


@_fault("change-flows", SWITCHES, Company.ANY)
def _change_flows(scene: Scene, switch: str, luck: float) -> Iterator[None]:
    changes = [("del-flows",), ("del-flows", "table=0"), ("add-flow", "priority=65535,actions=drop")]
    command, *flow = _pick(changes, luck)
    scene.lab.run(switch, ["ovs-ofctl", "-OOpenFlow14", command, "hipwan0", *flow])
    yield


@_fault("delete-port", SWITCHES, Company.ANY)
def _delete_port(scene: Scene, switch: str, luck: float) -> Iterator[None]:
    ports = scene.lab.run(switch, ["ovs-vsctl", "list-ports", "hipwan0"]).split()
    scene.lab.run(switch, ["ovs-vsctl", "del-port", _pick(ports, luck)])
    yield


@_fault("delete-sas", SWITCHES, Company.ANY)
def _delete_sas(scene: Scene, switch: str, luck: float) -> Iterator[None]:
    if _has_engine(scene.lab, switch):
        peer = _pick(sorted(_ask_engine(scene.lab, switch, op="status")["peers"]), luck)
        _ask_engine(scene.lab, switch, op="remove_all", peer=peer)
    else:
        scene.lab.run(switch, ["ip", "xfrm", "state", "flush"])
    yield


@_fault("unplug", _SITES, Company.ANY)
def _unplug(scene: Scene, switch: str, _luck: float) -> Iterator[None]:
    _plugs.unplug(scene.lab, f"{switch}/lan0")
    yield
    _plugs.plug(scene.lab, f"{switch}/lan0")


@_fault("rename-port", _SITES, Company.APART)
def _rename_port(scene: Scene, switch: str, _luck: float) -> Iterator[None]:
    scene.lab.ip(switch, ["link set lan0 down", "link set lan0 name renamed0"])
    yield
    scene.lab.ip(switch, ["link set renamed0 down", "link set renamed0 name lan0"])


@_fault("move", SWITCHES, Company.ANY)
def _move(scene: Scene, switch: str, luck: float) -> Iterator[None]:
    _moves.move(scene.lab, switch, uplink=luck < 1 / 2)
    yield


# Only the controller can tell a clone from its original, and only while it hears from both.
@_fault("clone", SWITCHES, Company.NONE, lossless=True)
def _clone(scene: Scene, switch: str, _luck: float) -> Iterator[None]:
    lab = scene.lab
    shutil.copytree(lab.disk(switch) / "data", lab.disk(SPARE) / "data")
    _power.start(lab, SPARE)
    yield
    deadline = time.monotonic() + scene.patience
    while not any(alarm["kind"] == "clone" for alarm in _rest.call(lab, "GET", "status")["alarms"]):
        if time.monotonic() > deadline:
            scene.complain(Violation(Rule.RECOVERY, f"a clone of {switch} raised no alarm"))
            break
        time.sleep(0.5)
    _power.stop(lab, SPARE)
    shutil.rmtree(lab.disk(SPARE) / "data")
    (lab.disk(SPARE) / "conf.db").unlink()


def _watching_flows(scene: Scene) -> Iterator[None]:
    yield
    for violation in scene.writes.torn():
        scene.complain(violation)


def _pick(choices: Sequence[_T], luck: float) -> _T:
    return choices[min(int(luck * len(choices)), len(choices) - 1)]


def _runs(lab: Lab, node: str, program: str) -> bool:
    return any(program in line for line in lab.processes(node).values())


def _kill(lab: Lab, node: str, program: str) -> None:
    if not _runs(lab, node, program):
        raise LabError(f"{program} is not running in {node}")
    _power.end_program(lab, node, program, signal.SIGKILL)


def _has_engine(lab: Lab, switch: str) -> bool:
    return (lab.disk(switch) / "run/engine.sock").exists()


def _ask_engine(lab: Lab, switch: str, **request: object) -> Any:
    with socket.socket(socket.AF_UNIX) as control, control.makefile("rb") as replies:
        control.settimeout(_power.PATIENCE)
        control.connect(str(lab.disk(switch) / "run/engine.sock"))
        control.sendall(json.dumps(request).encode() + b"\n")
        reply = json.loads(replies.readline())
    if "error" in reply:
        raise LabError(f"the engine of {switch} refused: {reply['error']}")
    return reply
