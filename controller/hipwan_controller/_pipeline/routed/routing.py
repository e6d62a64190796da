"""From a destination to a tunnel, or to a port of this switch.

A route lists the targets that offer its prefix, the best first, and a packet carries the number of the one
that it is trying. Within one attempt its kind only rises: UP, ACROSS, RETURN, DETOUR, DOWN. A switch that can
take it no further starts the next attempt, and after the last one drops it. So a packet cannot loop, whatever
has failed and whichever revisions the switches run.
"""

from collections.abc import Iterator

from hipwan_channel import Errand, LocalTable
from hipwan_controller._pipeline.bridge import UPLINK_IF_ALIVE, Bridge, RoutedSegment
from hipwan_controller._pipeline.flows import (
    Action,
    Bits,
    FirstAlive,
    Flow,
    Match,
    Move,
    OutputTo,
    Resubmit,
    SetField,
    ask,
    flow,
    match,
)
from hipwan_controller._pipeline.ip import FAMILIES, going_to
from hipwan_controller._pipeline.labels import add_label, write_kind
from hipwan_controller._pipeline.routed.addresses import MOST_OFFERS, attempt
from hipwan_controller._pipeline.routed.errands import to_agent_rationed
from hipwan_controller._pipeline.tables import (
    ACTIVE_HUB,
    ANSWER,
    CARRIER,
    DEAD,
    DOMAIN,
    FROM,
    FROM_SIDE,
    KIND,
    LAST_RESORT,
    MODE,
    NETWORK,
    PORT,
    TARGETS,
    UPLINK_PLACE,
    Kind,
    Mode,
    Side,
    Table,
)

_NO_TARGET = 0
_RETRY = Resubmit(Table.RETRY)
# What a hub that has no live tunnel to the target sends to one that may have.
_THROUGH_ANOTHER_HUB = {
    Kind.UP: (Kind.ACROSS, PORT),
    Kind.ACROSS: (Kind.DETOUR, PORT),
    Kind.RETURN: (Kind.DETOUR, LAST_RESORT),
}


def flows(bridge: Bridge) -> Iterator[Flow]:
    for martian in (prefix for family in FAMILIES for prefix in family.martians):
        yield flow("this destination is never routed", Table.ROUTES, 1000, going_to(martian))
    unvouched = match({MODE: Mode.UNVOUCHED})
    yield flow("the hub must check the source", Table.ROUTES, 900, unvouched, *_try(UPLINK_PLACE))
    for family in FAMILIES:
        yield flow("there is no route", Table.ROUTES, 0, family.any, *_try())
    # An error would end the connections that are being opened, for what is over in a moment.
    standby = match({PORT: _NO_TARGET, MODE: Mode.STANDING_BY})
    yield flow("a standby gateway is about to take over", Table.TARGET, 200, standby)
    yield from _attempts()
    yield from _ways(bridge)
    for segment in bridge.routed:
        yield from _routes(segment)
        yield from _targets(segment)
        yield flow(
            f"{segment} has no route that works",
            Table.TARGET,
            100,
            match({NETWORK: segment.number, PORT: _NO_TARGET}),
            *to_agent_rationed(Errand.UNROUTABLE, segment.number),
        )


def _try(*targets: int) -> tuple[Action, ...]:
    packed = sum(target << 16 * number for number, target in enumerate(targets))
    return SetField(TARGETS, packed), Resubmit(Table.ATTEMPT)


def _routes(segment: RoutedSegment) -> Iterator[Flow]:
    inside = match({NETWORK: segment.number})
    for route in segment.routes:
        rule, priority = f"{segment} has a route to {route.prefix}", 2 * route.prefix.prefixlen + 2
        yield flow(rule, Table.ROUTES, priority, inside | going_to(route.prefix), *_try(*route.targets))
    # These never match what a hub has sent down, which therefore never goes up again for want of a route.
    from_here = inside | match({FROM_SIDE: Side.LAN})
    for summary in (summary.prefix for summary in segment.summaries):
        rule, priority = f"the hub knows {summary} of {segment} better", 2 * summary.prefixlen + 3
        yield flow(rule, Table.ROUTES, priority, from_here | going_to(summary), *_try(UPLINK_PLACE))
    for family in FAMILIES if segment.has_uplink else ():
        rule = f"the hub knows the rest of {segment}"
        yield flow(rule, Table.ROUTES, 1, from_here | family.any, *_try(UPLINK_PLACE))


def _attempts() -> Iterator[Flow]:
    target = Resubmit(Table.TARGET)
    for number in range(MOST_OFFERS):
        at = match(eth_dst=attempt(number))
        pick = Move(Bits(TARGETS, 16, 16 * number), Bits(PORT, 16))
        yield flow(f"try target {number + 1}", Table.ATTEMPT, 100, at, pick, target)
        afresh = (SetField("eth_dst", attempt(number + 1)), SetField(KIND, Kind.UP), Resubmit(Table.ATTEMPT))
        yield flow(f"target {number + 1} cannot be reached", Table.RETRY, 100, at, *afresh)
    spent = match(eth_dst=attempt(MOST_OFFERS))
    yield flow("every target has been tried", Table.ATTEMPT, 100, spent, SetField(PORT, _NO_TARGET), target)


def _targets(segment: RoutedSegment) -> Iterator[Flow]:
    def first_alive(register: str, ports: tuple[int, ...]) -> Action:
        return FirstAlive(register, ports) if ports else SetField(register, DEAD)

    def of(target: int) -> Match:
        return match({NETWORK: segment.number, PORT: target})

    for lan in segment.lans:
        yield flow(
            f"{segment} routes to {lan.name}",
            Table.TARGET,
            100,
            of(lan.target),
            SetField(DOMAIN, lan.domain),
            SetField(PORT, lan.ofport),
            FirstAlive(CARRIER, (lan.ofport,)),
            *(ask(LocalTable.GATES, ANSWER) if lan.guarded else (SetField(ANSWER, 1),)),
            Resubmit(Table.PORT_CHECK),
        )
    for way in segment.ways:
        ports = ((ANSWER, way.direct), (PORT, way.through), (LAST_RESORT, way.through[::-1]))
        find = (*(first_alive(*pair) for pair in ports), Resubmit(Table.WAY))
        yield flow(f"{segment} routes to {way.switch}", Table.TARGET, 100, of(way.target), *find)


def _ways(bridge: Bridge) -> Iterator[Flow]:
    def send(kind: Kind, register: str) -> tuple[Action, ...]:
        label = (SetField(KIND, kind), *add_label(bridge.datapath), write_kind(bridge.datapath))
        return *label, SetField("in_port_nxm", 0), OutputTo(register)

    came_down = match({KIND: Kind.DOWN})
    yield flow("the sender took this switch for the target", Table.WAY, 400, came_down, _RETRY)
    stuck = match({ANSWER: DEAD, PORT: DEAD})
    # A hub that is just coming back has some of its tunnels before the others.
    back = send(Kind.RETURN, FROM)
    yield flow(
        "the sender may reach the target's other hub",
        Table.WAY,
        310,
        stuck | match({KIND: Kind.ACROSS}),
        *back,
    )
    yield flow("no way to the target is alive", Table.WAY, 300, stuck, _RETRY)
    for came, goes in _THROUGH_ANOTHER_HUB.items():
        no_tunnel = match({ANSWER: DEAD, KIND: came})
        yield flow("another hub may reach the target", Table.WAY, 200, no_tunnel, *send(*goes))
    yield flow("a detour ends at the target, or here", Table.WAY, 100, match({ANSWER: DEAD}), _RETRY)
    yield flow("the tunnel to the target is alive", Table.WAY, 0, match(), *send(Kind.DOWN, ANSWER))

    if not bridge.hubs:
        return
    up = send(Kind.UP, ACTIVE_HUB)
    for place in (UPLINK_PLACE, UPLINK_IF_ALIVE):
        yield flow(
            "the hub took this switch for the target",
            Table.TARGET,
            200,
            match({PORT: place}) | came_down,
            _RETRY,
        )
    yield flow("the hub knows the way", Table.TARGET, 100, match({PORT: UPLINK_PLACE}), *up)
    probe = (FirstAlive(ANSWER, bridge.hubs), Resubmit(Table.UPLINK_CHECK))
    yield flow(
        "another site is preferred to this one", Table.TARGET, 100, match({PORT: UPLINK_IF_ALIVE}), *probe
    )
    yield flow("no hub is alive", Table.UPLINK_CHECK, 100, match({ANSWER: DEAD}), _RETRY)
    yield flow("a hub is alive", Table.UPLINK_CHECK, 0, match(), *up)
