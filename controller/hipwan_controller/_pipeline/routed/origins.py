"""A packet's source must lie behind the port or tunnel that brought it, by longest match (RFC 3704 §2.2)."""

from collections.abc import Iterator

from hipwan_channel import SPOOFED_TABLE
from hipwan_controller._pipeline import ip_acl
from hipwan_controller._pipeline.bridge import Bridge, RoutedSegment
from hipwan_controller._pipeline.flows import Flow, Resubmit, SetField, ask, flow, match
from hipwan_controller._pipeline.ip import FAMILIES, coming_from
from hipwan_controller._pipeline.tables import (
    ANSWER,
    DOMAIN,
    FROM,
    FROM_SIDE,
    MODE,
    NETWORK,
    Mode,
    Side,
    Table,
)

CHECK_ORIGIN = (*ask(Table.ORIGINS, ANSWER), Resubmit(Table.ORIGIN_KNOWN))


def flows(bridge: Bridge) -> Iterator[Flow]:
    for martian in (prefix for family in FAMILIES for prefix in family.martians):
        yield flow("this source is never routed", Table.ORIGINS, 1000, coming_from(martian))
    yield flow("the source is false", Table.ORIGIN_KNOWN, 200, match({ANSWER: 0}), Resubmit(SPOOFED_TABLE))
    yield flow("the source is not behind this port", SPOOFED_TABLE, 0, match())
    screen = ip_acl.screen(ip_acl.Stage.FIRST_HOP)
    yield flow(
        "a packet from a LAN is checked", Table.ORIGIN_KNOWN, 100, match({FROM_SIDE: Side.LAN}), *screen
    )
    yield flow("a packet from a tunnel goes on", Table.ORIGIN_KNOWN, 0, match(), Resubmit(Table.ROUTES))
    for segment in bridge.routed:
        yield from _origins(segment)


def _origins(segment: RoutedSegment) -> Iterator[Flow]:
    inside = match({NETWORK: segment.number})
    for route in segment.routes:
        rule, priority = f"{segment} knows where {route.prefix} is", 4 * route.prefix.prefixlen
        for domain, place in route.behind:
            there = match({DOMAIN: domain, FROM: place}) | coming_from(route.prefix)
            yield flow(rule, Table.ORIGINS, priority + 1, there, SetField(ANSWER, 1))
        if route.nested:
            yield flow(rule, Table.ORIGINS, priority, inside | coming_from(route.prefix))
    behind = {route.prefix: route.behind for route in segment.routes}
    for summary in segment.summaries:
        rule, priority = f"other sites of {segment} have {summary.prefix}", 4 * summary.prefix.prefixlen + 2
        yield flow(rule, Table.ORIGINS, priority, inside | coming_from(summary.prefix))
        for domain, place in () if summary.exact else behind[summary.inside]:
            there = match({DOMAIN: domain, FROM: place}) | coming_from(summary.prefix)
            ask_the_hub = (SetField(ANSWER, 1), SetField(MODE, Mode.UNVOUCHED))
            yield flow(f"{rule}, in part", Table.ORIGINS, priority + 1, there, *ask_the_hub)
