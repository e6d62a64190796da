"""What a change would do, found by planning each switch with and without it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from hipwan_channel import Datapath
from hipwan_controller._changes.reachability import Reachability, compare_reachability
from hipwan_controller._changes.unkeyable import unkeyable
from hipwan_controller._changes.wording import describe, listed, ports_by_key
from hipwan_controller._plan import Planner
from hipwan_controller._state import Conditions, Desired, Observed
from hipwan_controller._token_plan import missing_users
from hipwan_controller.intent import Intent


@dataclass(frozen=True, kw_only=True)
class Tally:
    added: int
    removed: int
    changed: int


@dataclass(frozen=True, kw_only=True)
class SwitchChange:
    name: str
    flows: Tally
    tunnels: Tally
    ports: Tally


@dataclass(frozen=True, kw_only=True)
class ChangePlan:
    revision: int
    """The one that the plan starts from."""
    etag: str
    """Give it back with the change, to get what was planned or a refusal."""
    changed: bool
    changes: tuple[str, ...]
    diff: str
    switches: tuple[SwitchChange, ...]
    reachability: tuple[Reachability, ...]
    warnings: tuple[str, ...]


def make_plan(before: Desired, after: Desired, observed: Observed, *, etag: str, diff: str) -> ChangePlan:
    conditions = Conditions(broken_paths=observed.broken_paths)
    old, new = Planner(before, conditions), Planner(after, conditions)
    changed = before.intent != after.intent
    switches = tuple(_switch_changes(old, new, observed)) if changed else ()
    return ChangePlan(
        revision=before.revision,
        etag=etag,
        changed=changed,
        changes=tuple(describe(before.intent, after.intent)),
        diff=diff,
        switches=switches,
        reachability=tuple(compare_reachability(old, new)),
        warnings=tuple(_warnings(old, new, observed, [switch.name for switch in switches])),
    )


def _switch_changes(old: Planner, new: Planner, observed: Observed) -> Iterator[SwitchChange]:
    before, after = old.desired.intent, new.desired.intent
    had, has = _ports(before), _ports(after)
    for name in sorted(before.switches.keys() | after.switches.keys()):
        seen = observed.sightings.get(name)
        datapath = seen.datapath if seen else Datapath.KERNEL
        bridges = [planner.bridge(name, datapath).anonymous() for planner in (old, new)]
        # Compiling is the slow step, and most changes leave most bridges as they were.
        differs = bridges[0] != bridges[1] or (name in before.switches) != (name in after.switches)
        flows = _tally(*(_flows(planner, name, datapath) if differs else {} for planner in (old, new)))
        # The flows of a bridge do not say how its tunnels are dialled and probed, so these are asked apart.
        tunnels = _tally(_tunnels(old, name), _tunnels(new, name))
        ports = _tally(had[name], has[name])
        settings = [
            replace(s, description="") if (s := i.switches.get(name)) else None for i in (before, after)
        ]
        if settings[0] != settings[1] or differs or {tunnels, ports} != {_tally({}, {})}:
            yield SwitchChange(name=name, flows=flows, tunnels=tunnels, ports=ports)


def _flows(planner: Planner, name: str, datapath: Datapath) -> Mapping[Any, object]:
    if name not in planner.desired.intent.switches:
        return {}
    return {flow.key: flow for flow in planner.plan(name, datapath).program.flows}


def _tunnels(planner: Planner, name: str) -> Mapping[Any, object]:
    return {tunnel.peer: tunnel for tunnel in planner.tunnels(name)}


def _ports(intent: Intent) -> Mapping[str, Mapping[Any, object]]:
    ports = defaultdict[str, dict[Any, object]](dict)
    for network in intent.networks.values():
        for key, port in ports_by_key(network).items():
            ports[port.switch][network.name, key] = port
    for switch, sides in intent.tokens.gateways.items():
        ports[switch] |= vars(sides)
    return ports


def _tally(before: Mapping[Any, object], after: Mapping[Any, object]) -> Tally:
    kept = [before[key] == value for key, value in after.items() if key in before]
    return Tally(added=len(after) - len(kept), removed=len(before) - len(kept), changed=kept.count(False))


def _warnings(old: Planner, new: Planner, observed: Observed, touched: list[str]) -> Iterator[str]:
    yield from (sentence for _, sentence in new.topology.shortfalls)
    yield from missing_users(new.desired)
    yield from unkeyable(new.desired, new.topology.links)
    enrolled, switches = new.desired.enrolments, new.desired.intent.switches
    online = {name for name, seen in observed.sightings.items() if seen.online}
    for names, clause in (
        (
            [name for name in old.desired.intent.switches if name in enrolled and name not in switches],
            "removed but still enrolled: {}; `hipwan revoke` bars a switch for good",
        ),
        (
            [name for name in touched if name in enrolled and name not in online],
            "offline, so running the old revision until back: {}",
        ),
        (
            [name for name in touched if name in switches and name not in enrolled],
            "not enrolled, so without tunnels for now: {}; `hipwan token` makes a token",
        ),
    ):
        if names:
            yield clause.format(listed(names))
