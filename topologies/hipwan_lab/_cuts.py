"""Silently dropping WAN traffic."""

import fcntl
import json
from collections.abc import Callable

from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab
from hipwan_lab._layout import WAN, Kind, Layout

_Cut = tuple[str | None, str | None]
"""The source and the destination of what is dropped. None is any node."""


def cut(lab: Lab, a: str, b: str | None = None, *, one_way: bool = False) -> None:
    """With `one_way`, drop only what `a` sends."""
    _check(lab.layout, a, b)
    added: set[_Cut] = {(a, b)} if one_way else {(a, b), (b, a)}
    _change(lab, lambda cuts: cuts | added)


def heal(lab: Lab, a: str, b: str | None = None) -> None:
    """Healing one node also heals every cut between it and another."""
    _check(lab.layout, a, b)
    _change(lab, lambda cuts: {each for each in cuts if not {a, b or a} <= set(each)})


def _check(layout: Layout, a: str, b: str | None) -> None:
    for name in (a, b or a):
        if layout.node(name).address is None:
            raise LabError(f"{name} has no uplink; name a switch, a NAT router or the controller")
    if a == b:
        raise LabError(f"{a} is named twice; name it once to mean all of its WAN traffic")


def _change(lab: Lab, change: Callable[[set[_Cut]], set[_Cut]]) -> None:
    with lab.folder.cuts.open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        cuts = change({(source, destination) for source, destination in json.loads(file.read() or "[]")})
        rules = [_rule(lab.layout, each) for each in cuts]
        for router in lab.layout.of_kind(Kind.ROUTER):
            lab.run(
                router.name, ["nft", "-f", "-"], _ruleset([text for at, text in rules if at == router.name])
            )
        file.truncate(0)
        json.dump(list(cuts), file)


def _rule(layout: Layout, cut: _Cut) -> tuple[str | None, str]:
    """Return a router, and the rule for it."""
    ends = [(side, layout.node(name)) for side, name in zip(("saddr", "daddr"), cut, strict=True) if name]
    # Only its own NAT router can tell a switch from its neighbours.
    (here, near), *far = sorted(ends, key=lambda end: end[1].router == WAN)
    others = "".join(f" ip {there} {node.public_address}" for there, node in far)
    return near.router, f"ip {here} {near.address}{others} drop"


def _ruleset(rules: list[str]) -> str:
    afresh = "add table ip cuts\ndelete table ip cuts\n"
    lines = "\n".join(["type filter hook forward priority filter", *rules])
    return afresh + (f"table ip cuts {{\nchain forward {{\n{lines}\n}}\n}}\n" if rules else "")
