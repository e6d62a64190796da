"""Silently dropping WAN traffic."""

import fcntl
import json
from collections.abc import Callable

from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab
from hipwan_lab._layout import WAN, Kind, Layout, Node

_Cut = frozenset[str]
"""One node, cut off from everything, or two, cut off from each other."""


def cut(lab: Lab, *names: str) -> None:
    _change(lab, lambda cuts: cuts | {_checked(lab.layout, names)})


def heal(lab: Lab, *names: str) -> None:
    """Healing one node also heals every cut between it and another."""
    healed = _checked(lab.layout, names)
    _change(lab, lambda cuts: {each for each in cuts if not healed <= each})


def _checked(layout: Layout, names: tuple[str, ...]) -> _Cut:
    for name in names:
        if layout.node(name).address is None:
            raise LabError(f"{name} has no uplink; name a switch, a NAT router or the controller")
    if len(set(names)) < len(names):
        raise LabError(f"{names[0]} is named twice; name it once to mean all of its WAN traffic")
    return frozenset(names)


def _change(lab: Lab, change: Callable[[set[_Cut]], set[_Cut]]) -> None:
    with lab.folder.cuts.open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        cuts = change({frozenset(names) for names in json.loads(file.read() or "[]")})
        rules = [rule for names in cuts for rule in _rules([lab.layout.node(name) for name in names])]
        for router in lab.layout.of_kind(Kind.ROUTER):
            lab.run(
                router.name, ["nft", "-f", "-"], _ruleset([text for at, text in rules if at == router.name])
            )
        file.truncate(0)
        json.dump([sorted(names) for names in cuts], file)


def _rules(nodes: list[Node]) -> list[tuple[str | None, str]]:
    # Only its own NAT router can tell a switch from its neighbours.
    near, *far = sorted(nodes, key=lambda node: node.router == WAN)
    rules = []
    for here, there in (("saddr", "daddr"), ("daddr", "saddr")):
        others = "".join(f" ip {there} {node.public_address}" for node in far)
        rules.append((near.router, f"ip {here} {near.address}{others} drop"))
    return rules


def _ruleset(rules: list[str]) -> str:
    afresh = "add table ip cuts\ndelete table ip cuts\n"
    lines = "\n".join(["type filter hook forward priority filter", *rules])
    return afresh + (f"table ip cuts {{\nchain forward {{\n{lines}\n}}\n}}\n" if rules else "")
