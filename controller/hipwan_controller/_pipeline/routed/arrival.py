"""Which packets of a routed network may come out of a tunnel, or from the agent."""

from collections.abc import Iterator

from hipwan_channel import Errand
from hipwan_controller._pipeline.bridge import Bridge, RoutedSegment
from hipwan_controller._pipeline.flows import (
    IPV4_TOO_BIG,
    IPV6_TOO_BIG,
    TAGGED,
    Flow,
    Resubmit,
    SetField,
    flow,
    match,
)
from hipwan_controller._pipeline.ip import FAMILIES, going_to
from hipwan_controller._pipeline.meters import Meters
from hipwan_controller._pipeline.routed.addresses import ANY_ATTEMPT, GATEWAY_MADE, attempt
from hipwan_controller._pipeline.routed.errands import Allowance, allowance, from_agent
from hipwan_controller._pipeline.routed.origins import CHECK_ORIGIN
from hipwan_controller._pipeline.tables import ANSWER, FROM, FROM_SIDE, KIND, NETWORK, Kind, Side, Table

_EXPECTED = {
    Side.UPLINK: (Kind.DOWN,),
    Side.SPOKE: (Kind.UP,),
    Side.HUB: (Kind.ACROSS, Kind.RETURN, Kind.DETOUR, Kind.DOWN),
}
_ROUTE = Resubmit(Table.ROUTES)
_AS_OUR_OWN = (
    SetField("eth_src", GATEWAY_MADE),
    SetField("eth_dst", attempt(0)),
    SetField(FROM_SIDE, Side.LAN),
    SetField(KIND, Kind.UP),
)


def flows(bridge: Bridge, meters: Meters) -> Iterator[Flow]:
    yield flow("a routed frame has no tag", Table.ROUTED_ARRIVAL, 400, match(vlan_vid=(TAGGED, TAGGED)))
    made = match(eth_src=GATEWAY_MADE)
    for icmp in (family.icmp(kind) for family in FAMILIES for kind in family.gateways_icmp):
        yield flow("a switch has sent ICMP", Table.ROUTED_ARRIVAL, 300, made | icmp, _ROUTE)
    yield flow("a switch sends nothing but ICMP", Table.ROUTED_ARRIVAL, 200, made)
    firsthand = match({ANSWER: 0}, eth_dst=attempt(0))
    yield flow("the packet comes from its own site", Table.ROUTED_ARRIVAL, 100, firsthand, *CHECK_ORIGIN)
    yield flow(
        "the packet comes from its own site", Table.ROUTED_ARRIVAL, 80, match({ANSWER: 0}), *CHECK_ORIGIN
    )
    yield flow("another switch has checked the source", Table.ROUTED_ARRIVAL, 0, match(), _ROUTE)
    for segment in bridge.routed:
        yield from _arrivals(segment, meters)
        yield from _passed_on(segment)
        yield flow(
            f"the agent sends ICMP into {segment}",
            Table.ADMISSION,
            100,
            from_agent(Errand.ROUTE, segment.number),
            SetField(NETWORK, segment.number),
            Resubmit(Table.HUB_CHOICE),
            *_AS_OUR_OWN,
            Resubmit(Table.ROUTED_ARRIVAL),
        )


def _arrivals(segment: RoutedSegment, meters: Meters) -> Iterator[Flow]:
    inside = match({NETWORK: segment.number})
    yield flow("this tunnel should not bring this kind of frame", Table.ARRIVAL, 400, inside)
    for side in sorted({tunnel.side for tunnel in segment.tunnels}):
        checked = side is not Side.SPOKE and not segment.network.mesh
        for kind in (Kind.DOWN,) if segment.network.mesh else _EXPECTED[side]:
            yield flow(
                f"{segment} takes packets from side {side.name}",
                Table.ARRIVAL,
                500,
                inside | match({FROM_SIDE: side, KIND: kind}),
                SetField(ANSWER, int(checked)),
                Resubmit(Table.ROUTED_ARRIVAL),
            )
    # The back end turns the frame round, and so its source is what was its destination.
    for too_big in (IPV4_TOO_BIG, IPV6_TOO_BIG):
        yield flow(
            f"a packet of {segment} was too big for the tunnel",
            Table.ARRIVAL,
            600,
            inside | too_big | match(eth_src=ANY_ATTEMPT),
            *_AS_OUR_OWN,
            Resubmit(Table.ROUTED_ARRIVAL),
            meter=allowance(meters, Allowance.TOO_BIG, segment.number),
        )


def _passed_on(segment: RoutedSegment) -> Iterator[Flow]:
    """A site whose port is down passes on what other sites sent to it, as a later attempt."""
    tunnels = {tunnel.ofport for tunnel in segment.tunnels}
    for route in segment.routes:
        for place in tunnels.intersection(route.targets[:-1]):
            when = match({NETWORK: segment.number, FROM: place}) | going_to(route.prefix)
            yield flow(f"{route.prefix} of {segment} has a standby", Table.ROUTED_ARRIVAL, 90, when, _ROUTE)
