"""IP ACLs, on top of connection tracking.

Rules match a packet by its connection's first packet, whichever way it goes itself. So replies need no rule,
and a changed rule applies at once to the connections that are open. Only the switches at the two ends track a
connection, since its two directions may go through different hubs.
"""

from collections.abc import Iterator
from enum import IntEnum
from itertools import product

from hipwan_channel import PortRange
from hipwan_controller._pipeline.acl import AGAIN
from hipwan_controller._pipeline.bridge import Bridge, Segment
from hipwan_controller._pipeline.flows import (
    Action,
    Commit,
    Flow,
    Match,
    Resubmit,
    SetField,
    Track,
    flow,
    match,
)
from hipwan_controller._pipeline.ip import FAMILIES, ICMP, TCP, UDP, V6, Family, Prefix, port_masks
from hipwan_controller._pipeline.tables import ANSWER, NETWORK, RESUME, WHICH_ACL, Table
from hipwan_controller.intent import IpAcl, IpRule, Verdict

# No port has this number among a network's ACLs.
_NUMBER = (1 << 17) - 1
# The kernel's zones are shared with the switch's own firewall, which uses the low ones.
_ZONE_BASE = 0x4000
_HIGHEST_PRIORITY = 60000

_NEW, _REPLY, _INVALID, _TRACKED = 0x01, 0x08, 0x10, 0x20
_SYN = 0x02
# The userspace datapath knows a connection's ports only in a first fragment, which decides for the rest.
_LATER_FRAGMENT, _NOT_A_LATER_FRAGMENT = match(ip_frag=3), match(ip_frag=(0, 2))
# Neighbour discovery is IPv6's ARP, and behind a snooping switch it needs multicast listener discovery.
# Each type has its hop limit.
_DISCOVERY = dict.fromkeys(range(133, 138), 255) | dict.fromkeys((130, 131, 132, 143), 1)


class Stage(IntEnum):
    """Where a packet is checked, named for the table in which it then goes on."""

    LEARNING = Table.VERDICT
    DELIVER = Table.DELIVER
    TO_LANS = Table.TO_LANS
    FIRST_HOP = Table.FIRST_HOP
    LAST_HOP = Table.LAST_HOP


_BRIDGED = {Stage.LEARNING: False, Stage.DELIVER: True, Stage.TO_LANS: True}
_ROUTED = {Stage.FIRST_HOP: False, Stage.LAST_HOP: True}


def screen(stage: Stage) -> tuple[Action, ...]:
    """Go on at a stage, if the network's IP ACL allows it or there is none."""
    return SetField(RESUME, stage), Resubmit(Table.SCREEN)


def counted_as(network: str, rule: int | None, *, again: bool) -> str:
    """The words behind the cookie of the flows that count a rule's hits. None is the default."""
    which = f"rule {rule}" if rule else "the default"
    return f"{which} of the IP ACL of network {network}{', rechecked' * again}"


def flows(bridge: Bridge) -> Iterator[Flow]:
    resume = Resubmit(Table.RESUME)
    yield flow("no IP ACL concerns this frame", Table.SCREEN, 0, match(), resume)
    yield flow(
        "a MAC ACL has denied this frame", Table.SCREEN, 300, match({RESUME: Stage.LEARNING, ANSWER: 0})
    )
    invalid = match(ct_state=(_INVALID | _TRACKED, _INVALID | _TRACKED))
    yield flow("the packet fits no connection", Table.TRACKED, 100, invalid)
    judge = (SetField(ANSWER, 1), Resubmit(Table.ACL), Resubmit(Table.SCREENED))
    yield flow("the IP ACL decides", Table.TRACKED, 0, match(), *judge)
    yield flow("the IP ACL has denied this packet", Table.SCREENED, 200, match({ANSWER: 0}))
    yield flow("the connection is known", Table.SCREENED, 0, match(), resume)
    for stage in Stage:
        yield flow(f"go on to {stage.name}", Table.RESUME, 100, match({RESUME: stage}), Resubmit(stage))
    for segment in (*bridge.segments, *bridge.routed):
        if segment.lans and (acl := segment.network.ip_acl):
            yield from _tracking(segment, acl)
            yield from _rules(segment, acl)


def _tracking(segment: Segment, acl: IpAcl) -> Iterator[Flow]:
    zone, inside = _ZONE_BASE + segment.number, match({NETWORK: segment.number})
    for family in FAMILIES:
        for stage, again in (_ROUTED if segment.network.routed else _BRIDGED).items():
            yield flow(
                f"{segment} has an IP ACL",
                Table.SCREEN,
                100,
                inside | match({RESUME: stage}) | family.any,
                SetField(WHICH_ACL, _number(segment, again=again)),
                Track(zone, Table.TRACKED),
            )
        new = inside | family.any | match(ct_state=(_NEW | _TRACKED, _NEW | _TRACKED))
        remember = (Commit(zone), Resubmit(Table.RESUME))
        yield flow(f"{segment} remembers an allowed connection", Table.SCREENED, 100, new, *remember)
        if acl.default is Verdict.DENY:
            # Where both ends use one port, as in BACnet, the allowed side would keep the connection alive.
            stale = match({ANSWER: 0}, ip_proto=UDP, ct_state=(_REPLY | _TRACKED, _REPLY | _TRACKED))
            rule, afresh = (
                "a reply in a denied connection may open its own",
                Track(zone, Table.TRACKED, afresh=True),
            )
            yield flow(rule, Table.SCREENED, 300, inside | family.any | stale, afresh)
    for kind, hops in () if segment.network.routed else _DISCOVERY.items():
        rule = f"hosts of {segment} may always find each other"
        yield flow(
            rule, Table.SCREEN, 200, inside | V6.icmp(kind) | match(nw_ttl=hops), Resubmit(Table.RESUME)
        )


def _number(segment: Segment, *, again: bool) -> int:
    return segment.number << 17 | _NUMBER | AGAIN * again


def _rules(segment: Segment, acl: IpAcl) -> Iterator[Flow]:
    def counted(position: int | None, priority: int, verdict: Verdict, when: Match) -> Iterator[Flow]:
        deny = (SetField(ANSWER, 0),) if verdict is Verdict.DENY else ()
        for again in (False, True):
            words = counted_as(segment.network.name, position, again=again)
            which = match({WHICH_ACL: _number(segment, again=again)})
            yield flow(words, Table.ACL, priority, which | when, *deny)

    yield from counted(None, 0, acl.default, match())
    for position, rule in enumerate(acl.rules, 1):
        priority = _HIGHEST_PRIORITY - position
        for when in _matches(rule):
            yield from counted(position, priority, rule.action, when)
        # A port tells which side is the server. Without one it is a guess, and overrules only the default.
        if rule.action is Verdict.DENY and (rule.ports or acl.default is Verdict.ALLOW):
            for when in _from_the_server(rule):
                yield from counted(position, priority if rule.ports else 1, rule.action, when)


def _ways(rule: IpRule) -> Iterator[tuple[Family, tuple[Prefix, ...], tuple[Prefix, ...]]]:
    for family in FAMILIES:
        yield family, rule.src, rule.dst
        if rule.both_ways:
            yield family, rule.dst, rule.src


def _matches(rule: IpRule) -> Iterator[Match]:
    valid = match(ct_state=(_TRACKED, _TRACKED | _INVALID))
    shows_ports = _NOT_A_LATER_FRAGMENT if rule.ports or rule.source_ports else match()
    for (family, src, dst), protocol in product(_ways(rule), rule.protocols or (None,)):
        number = family.icmp_protocol if protocol == ICMP else protocol
        kind = family.any | (match(ct_nw_proto=number) if number else match())
        forward = _ends(family, (src, rule.source_ports), (dst, rule.ports))
        yield from (valid | kind | shows_ports | ends for ends in forward)
        if shows_ports and rule.action is Verdict.ALLOW:
            yield from (valid | kind | _LATER_FRAGMENT | ends for ends in _ends(family, (src, ()), (dst, ())))


def _from_the_server(rule: IpRule) -> Iterator[Match]:
    """A connection that is older than the ACL is picked up in the middle, and must not be taken backwards."""
    midway = match(ct_state=(_NEW | _TRACKED, _NEW | _TRACKED | _INVALID), ip_proto=TCP, tcp_flags=(0, _SYN))
    for family, src, dst in _ways(rule) if TCP in (rule.protocols or (TCP,)) else ():
        turned = _ends(family, (dst, rule.ports), (src, rule.source_ports))
        # Without the protocol, Open vSwitch would ignore the ports.
        yield from (midway | family.any | match(ct_nw_proto=TCP) | ends for ends in turned)


_End = tuple[tuple[Prefix, ...], tuple[range, ...]]


def _ends(family: Family, source: _End, destination: _End) -> Iterator[Match]:
    choices = []
    for (prefixes, ports), address_field, port_field in (
        (source, family.first_src, "ct_tp_src"),
        (destination, family.first_dst, "ct_tp_dst"),
    ):
        own = [family.within(address_field, p) for p in prefixes if p.version == family.version]
        ranges = [PortRange(span[0], span[-1]) for span in ports]
        choices += [own if prefixes else [match()], port_masks(port_field, ranges)]
    return (match().union(*parts) for parts in product(*choices))
