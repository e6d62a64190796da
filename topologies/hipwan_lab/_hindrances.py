"""Narrow links in the middle of the WAN, and filters for ICMP and fragments.

A narrow link is a cable from the node `wan` back to itself, which a site's packets take in both directions.
The site's own uplink keeps its MTU, so the site cannot see the link, and what `wan` fragments for it comes
past the filter again.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from hipwan_lab import _translation
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab
from hipwan_lab._layout import DELAY_LINE, LEAST_MTU, NARROW_ENTRY, NARROW_EXIT, WAN, Layout, Narrow

# With no ARP, a device sends to its own MAC.
_MAC = "02:00:00:00:00:6e"
# The rules for the narrow links come before those for the delay line, at 100.
_PASSED, _NARROWEST_FIRST, _BEYOND = 10, 50, 99
# Connection tracking puts fragments together at -400.
_BEFORE_REASSEMBLY = -450

_DROPS = {
    "icmp": ("meta l4proto icmp drop", "icmpv6 type < 130 drop"),
    "fragments": ("ip frag-off & 0x3fff != 0 drop", "exthdr frag exists drop"),
}


def narrow(lab: Lab, site: str, mtu: int | None) -> None:
    """With no MTU, take the site's narrow link away."""

    def change(layout: Layout) -> Layout:
        if (router := layout.uplink(site).router) != WAN:
            raise LabError(f"{site} is behind {router}; narrow the link of {router}")
        if mtu is not None and not LEAST_MTU <= mtu <= layout.mtu:
            raise LabError(f"{mtu} is no MTU for this WAN; give one from {LEAST_MTU} to {layout.mtu}")
        others = tuple(each for each in layout.narrows if each.site != site)
        return replace(layout, narrows=(*others, Narrow(site=site, mtu=mtu)) if mtu else others)

    _change(lab, change)


def set_filters(lab: Lab, kinds: Iterable[str]) -> None:
    _change(lab, lambda layout: replace(layout, filters=tuple(sorted(set(kinds)))))


def enforce(lab: Lab, before: Layout | None, after: Layout) -> None:
    """From one layout to the next, with no packet slipping through. None is a WAN that was just powered."""
    if after.narrows and NARROW_ENTRY not in lab.run(WAN, ["ip", "-brief", "link"]):
        _lay_cable(lab, after)
    for version in after.versions:
        old, new = set(_rules(before, version) if before else ()), set(_rules(after, version))
        mtus = {each.mtu for each in after.narrows}
        commands = [
            *(f"route replace default dev {NARROW_ENTRY} mtu lock {mtu} table {mtu}" for mtu in mtus),
            *(f"rule add {rule}" for rule in new - old),
            *(f"rule delete {rule}" for rule in old - new),
        ]
        if commands:
            lab.run(WAN, ["ip", f"-{version}", "-batch", "-"], "\n".join(commands))
    if any(layout and (layout.filters or layout.narrows) for layout in (before, after)):
        lab.run(WAN, ["nft", "-f", "-"], _ruleset(after))


def _change(lab: Lab, change: Callable[[Layout], Layout]) -> None:
    with lab.changing_wan():
        before = lab.layout
        enforce(lab, before, after := change(before))
        lab.folder.save(after)


def _lay_cable(lab: Lab, layout: Layout) -> None:
    settings = f"address {_MAC} mtu {layout.mtu} arp off up"
    ends = (f"link set {end} {settings}" for end in (NARROW_ENTRY, NARROW_EXIT))
    lab.ip(WAN, [f"link add {NARROW_ENTRY} type veth peer name {NARROW_EXIT}", *ends])
    passed = (
        f"rule add priority {_PASSED} iif {way} goto {_BEYOND}" for way in (NARROW_EXIT, DELAY_LINE, "lo")
    )
    rules = "\n".join([f"rule add priority {_BEYOND} nop", *passed])
    for version in layout.versions:
        lab.run(WAN, ["ip", f"-{version}", "-batch", "-"], rules)


def _rules(layout: Layout, version: int) -> Iterator[str]:
    """Each MTU has the routing table of that number. Between two narrow sites, the lesser holds."""
    mtus = sorted({each.mtu for each in layout.narrows})
    for each in layout.narrows:
        priority = min(_NARROWEST_FIRST + mtus.index(each.mtu), _BEYOND - 1)
        own = (f"to {address}" for address in layout.node(each.site).addresses if address.version == version)
        for selector in (*(f"iif {link}" for link in layout.links(each.site).values()), *own):
            yield f"priority {priority} {selector} lookup {each.mtu}"


def _ruleset(layout: Layout) -> str:
    drops = [rule for kind in layout.filters for rule in _DROPS[kind]]
    # What comes out of a narrow link was translated on its way in.
    untracked = [f'iifname "{NARROW_EXIT}" notrack'] if _translation.translates(layout, WAN) else []
    chains = {
        "prerouting": [*drops, *untracked],
        "output": _DROPS["icmp"] if "icmp" in layout.filters else (),
    }
    body = "".join(
        f"chain {hook} {{ type filter hook {hook} priority {_BEFORE_REASSEMBLY}; {'; '.join(rules)}; }}\n"
        for hook, rules in chains.items()
        if rules
    )
    return f"add table inet hindrances\ndelete table inet hindrances\ntable inet hindrances {{\n{body}}}\n"
