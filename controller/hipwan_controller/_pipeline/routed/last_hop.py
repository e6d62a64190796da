"""The way out of a gateway's port: to the host, or to the router that a static route names."""

from collections.abc import Iterator
from ipaddress import IPv4Network

from hipwan_channel import Errand, LocalTable
from hipwan_controller._pipeline import acl, ip_acl
from hipwan_controller._pipeline.bridge import Bridge, GatewayAttachment, RoutedSegment
from hipwan_controller._pipeline.flows import (
    TAGGED,
    Action,
    DecrementTtl,
    Flow,
    Output,
    PushVlan,
    Resubmit,
    SetField,
    ask,
    copy,
    flow,
    match,
)
from hipwan_controller._pipeline.ip import FAMILIES, V4, V6, coming_from, going_to
from hipwan_controller._pipeline.meters import Meters
from hipwan_controller._pipeline.routed.addresses import GATEWAY_MADE
from hipwan_controller._pipeline.routed.errands import (
    Allowance,
    allowance,
    from_agent,
    to_agent,
    to_agent_rationed,
)
from hipwan_controller._pipeline.routed.neighbours import next_hop_from, next_hop_is
from hipwan_controller._pipeline.tables import (
    ANSWER,
    CARRIER,
    DEAD,
    DOMAIN,
    FROM_SIDE,
    MODE,
    PORT,
    Mode,
    Side,
    Table,
)

_MADE = match(eth_src=GATEWAY_MADE)
_FROM_HERE = match({FROM_SIDE: Side.LAN})
_LAST_HOP, _NEXT_HOP, _LEAVE = (Resubmit(table) for table in (Table.LAST_HOP, Table.NEXT_HOP, Table.LEAVE))
_RESOLVE = (*ask(LocalTable.NEIGHBOURS, ANSWER), Resubmit(Table.RESOLVED))
_ON_LINK = {
    4: (*ask(LocalTable.HEARD_OF, ANSWER), Resubmit(Table.PLAUSIBLE)),
    6: (*next_hop_from(V6.dst, 6), *_RESOLVE),
}


def flows(bridge: Bridge, meters: Meters) -> Iterator[Flow]:
    retry = Resubmit(Table.RETRY)
    yield flow("the port is dead", Table.PORT_CHECK, 400, match({CARRIER: DEAD}), retry)
    yield flow(
        "the port is blocked",
        Table.PORT_CHECK,
        300,
        match({ANSWER: 0}),
        SetField(MODE, Mode.STANDING_BY),
        retry,
    )
    # Reading the address makes Open vSwitch cache a flow for it alone. HEARD_OF spares it that in a scan.
    known = V4.any | match({ANSWER: 1})
    yield flow(
        "the host has been heard of", Table.PLAUSIBLE, 100, known, *next_hop_from(V4.dst, 4), *_RESOLVE
    )
    yield flow("the host has not been heard of", Table.PLAUSIBLE, 0, match(), Resubmit(Table.RESOLVED))
    yield flow(
        "a switch's ICMP needs no check", Table.PORT_CHECK, 200, _MADE, Resubmit(Table.NAMING), _LAST_HOP
    )
    yield flow("this switch has checked the packet", Table.PORT_CHECK, 100, _FROM_HERE, _LAST_HOP)
    screen = ip_acl.screen(ip_acl.Stage.LAST_HOP)
    yield flow("a packet from a tunnel is checked again", Table.PORT_CHECK, 0, match(), *screen)
    yield flow("one switch is one hop", Table.LAST_HOP, 200, _FROM_HERE, _NEXT_HOP)
    for family in FAMILIES:
        yield flow(
            "the last gateway counts as a hop", Table.LAST_HOP, 0, family.any, DecrementTtl(), _NEXT_HOP
        )
    again = match({ANSWER: 0, MODE: Mode.RETURNED})
    yield flow("the agent has had this packet already", Table.RESOLVED, 200, again)
    yield flow("a MAC ACL or the loop guard has stopped this frame", Table.LEAVE, 0, match())
    for segment, lan in bridge.gateways():
        yield from _at_the_gateway(segment, lan, allowance(meters, Allowance.ICMP, lan))
        yield from _next_hops(segment, lan)
        yield from _delivery(segment, lan, meters)
        yield from _from_the_agent(segment, lan)


def _at_the_gateway(segment: RoutedSegment, lan: GatewayAttachment, meter: int) -> Iterator[Flow]:
    here, gateway = match({DOMAIN: lan.domain, PORT: lan.ofport}), f"the gateway of {segment} on {lan.name}"
    for address in (interface.ip for interface in lan.port.gateways):
        visit = to_agent(Errand.VISITING, lan)
        yield flow(f"{gateway} answers", Table.LAST_HOP, 300, here | going_to(address), *visit, meter=meter)
    for family in FAMILIES:
        for ttl in (0, 1):
            spent, expire = here | family.any | match(nw_ttl=ttl), to_agent(Errand.EXPIRED, lan)
            yield flow(f"the TTL runs out at {gateway}", Table.LAST_HOP, 100, spent, *expire, meter=meter)
        own = [interface for interface in lan.port.gateways if interface.version == family.version]
        # Hosts behind a router get the first, and the others that of their own subnet.
        names = [(0, family.any, first.ip) for first in own[:1]]
        names += [(1 + each.network.prefixlen, going_to(each.network), each.ip) for each in own[1:]]
        for priority, receivers, name in names:
            nameless = here | receivers | coming_from(family.nameless)
            yield flow(
                f"{gateway} lends its name", Table.NAMING, priority, nameless, SetField(family.src, str(name))
            )


def _next_hops(segment: RoutedSegment, lan: GatewayAttachment) -> Iterator[Flow]:
    here = match({DOMAIN: lan.domain, PORT: lan.ofport})
    for subnet in (interface.network for interface in lan.port.gateways):
        rule = f"{subnet} of {segment} is on {lan.name}"
        yield flow(rule, Table.NEXT_HOP, subnet.prefixlen, here | going_to(subnet), *_ON_LINK[subnet.version])
        if isinstance(subnet, IPv4Network) and subnet.num_addresses > 2:
            for everyone in (subnet.network_address, subnet.broadcast_address):
                yield flow(
                    "no broadcast is routed (RFC 2644)", Table.NEXT_HOP, 200, here | going_to(everyone)
                )
    for route in lan.port.routes:
        rule, there = f"{route.to} of {segment} is behind {route.via}", here | going_to(route.to)
        yield flow(rule, Table.NEXT_HOP, route.to.prefixlen, there, *next_hop_is(route.via), *_RESOLVE)


def _delivery(segment: RoutedSegment, lan: GatewayAttachment, meters: Meters) -> Iterator[Flow]:
    rule = f"{segment} delivers to {lan.name}"
    unknown, known = (match({DOMAIN: lan.domain, PORT: lan.ofport, ANSWER: answer}) for answer in (0, 1))
    yield flow(
        f"the agent finds the hosts of {segment} on {lan.name}",
        Table.RESOLVED,
        100,
        unknown,
        *to_agent_rationed(Errand.UNRESOLVED, lan),
    )
    checks = (*acl.check(segment, None, again=True), *acl.check(segment, lan, again=True))
    limit = meters.bits(f"out of {segment.number} to {lan.port_id}", lan.port.rate_limit)
    yield flow(rule, Table.RESOLVED, 100, known, *checks, _LEAVE, meter=limit)
    if checks:
        yield flow(rule, Table.RESOLVED, 110, known | _MADE, _LEAVE, meter=limit)
    tag: tuple[Action, ...] = (
        (PushVlan(), SetField("vlan_vid", TAGGED | lan.wire_vlan)) if lan.wire_vlan else ()
    )
    out = (SetField("eth_src", lan.mac_text), *tag, SetField("in_port_nxm", 0), Output(lan.ofport))
    yield flow(f"{segment} sends out of {lan.name}", Table.LEAVE, 100, known, *out)


def _from_the_agent(segment: RoutedSegment, lan: GatewayAttachment) -> Iterator[Flow]:
    rule, port = (
        f"the agent sends out of {lan.name} of {segment}",
        (SetField(DOMAIN, lan.domain), SetField(PORT, lan.ofport)),
    )
    is_open: tuple[Action, ...] = ask(LocalTable.GATES, ANSWER) if lan.guarded else (SetField(ANSWER, 1),)
    emit: tuple[Action, ...] = (*port, copy("eth_src", "eth_dst", 48), *is_open, _LEAVE)
    yield flow(rule, Table.ADMISSION, 100, from_agent(Errand.EMIT, lan), *emit)
    release = (*port, SetField(MODE, Mode.RETURNED), _NEXT_HOP)
    yield flow(rule, Table.ADMISSION, 100, from_agent(Errand.RELEASE, lan), *release)
