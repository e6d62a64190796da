"""Silently dropping WAN traffic."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress

from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab
from hipwan_lab._layout import WAN, Address, Kind, Layout, Node
from hipwan_lab._translation import family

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


def enforce(lab: Lab, *layouts: Layout) -> None:
    """Make the cuts hold for the addresses in these layouts. For the holder of `Lab.changing_wan`."""
    if cuts := _saved(lab):
        _install(lab, cuts, *layouts)


def _check(layout: Layout, a: str, b: str | None) -> None:
    for name in (a, b or a):
        layout.uplink(name)
    if a == b:
        raise LabError(f"{a} is named twice; name it once to mean all of its WAN traffic")


def _change(lab: Lab, change: Callable[[set[_Cut]], set[_Cut]]) -> None:
    with lab.changing_wan():
        cuts = change(_saved(lab))
        _install(lab, cuts, lab.layout)
        lab.folder.cuts.write_text(json.dumps(list(cuts)))


def _saved(lab: Lab) -> set[_Cut]:
    with suppress(FileNotFoundError):
        return {(source, destination) for source, destination in json.loads(lab.folder.cuts.read_text())}
    return set()


def _install(lab: Lab, cuts: set[_Cut], *layouts: Layout) -> None:
    rules = {rule for layout in layouts for each in cuts for rule in _rules(layout, each)}
    for router in lab.layout.of_kind(Kind.ROUTER):
        lab.run(router.name, ["nft", "-f", "-"], _ruleset([text for at, text in rules if at == router.name]))


def _rules(layout: Layout, cut: _Cut) -> Iterator[tuple[str, str]]:
    """Yield a router, and a rule for it."""
    ends = [(side, name) for side, name in zip(("saddr", "daddr"), cut, strict=True) if name]
    # Only its own NAT router can tell a switch from its neighbours.
    (here, near), *far = sorted(ends, key=lambda end: layout.uplink(end[1]).router == WAN)
    router = layout.uplink(near).router
    for own in layout.node(near).addresses:
        match = f"{family(own)} {here} {own}"
        if not far:
            yield router, f"{match} drop"
        for there, name in far:
            for other in _seen_from(layout, router, layout.node(name)):
                if other.version == own.version:
                    yield router, f"{match} {family(own)} {there} {other} drop"


def _seen_from(layout: Layout, router: str, node: Node) -> tuple[Address, ...]:
    if layout.uplink(node.name).router == router:
        return node.addresses
    endpoints = (each.endpoint.address for each in (node, *layout.behind(node.name)) if each.endpoint)
    return (*layout.public_addresses(node.name), *filter(None, endpoints))


def _ruleset(rules: list[str]) -> str:
    afresh = "add table inet cuts\ndelete table inet cuts\n"
    lines = "\n".join(["type filter hook forward priority filter", *rules])
    return afresh + (f"table inet cuts {{\nchain forward {{\n{lines}\n}}\n}}\n" if rules else "")
