"""Which kinds of frame a tunnel may bring, given what its far end is to this switch."""

from collections.abc import Iterator

from hipwan_channel import LocalTable
from hipwan_controller._pipeline.bridge import Bridge, Segment
from hipwan_controller._pipeline.flows import (
    IPV4_TOO_BIG,
    IPV6_TOO_BIG,
    Action,
    Flow,
    Resubmit,
    SetField,
    ask,
    copy,
    flow,
    match,
)
from hipwan_controller._pipeline.learning import disown
from hipwan_controller._pipeline.tables import (
    ACTIVE_HUB,
    ANSWER,
    CHOSEN_HUB,
    FROM,
    FROM_SIDE,
    KIND,
    MAC,
    MODE,
    NETWORK,
    PORT,
    UPLINK_PLACE,
    Kind,
    Mode,
    Side,
    Table,
)

_EXPECTED = {
    Side.UPLINK: {Kind.DOWN: Mode.UNICAST},
    Side.SPOKE: {Kind.UP: Mode.UNICAST, Kind.UP_FLOOD: Mode.FLOOD, Kind.RETURN: Mode.RETURNED},
    # A RETURN is flooded as if from its source, which would lead to other spokes. `learning` takes this one.
    Side.ISOLATED: {Kind.UP: Mode.UNICAST, Kind.UP_FLOOD: Mode.FLOOD},
    Side.HUB: {Kind.ACROSS: Mode.UNICAST, Kind.ACROSS_FLOOD: Mode.FLOOD, Kind.BOUNCE: Mode.RETURNED},
}
_DOWNWARDS = {Kind.DOWN: Mode.UNICAST, Kind.DOWN_FLOOD: Mode.FLOOD}


def flows(bridge: Bridge) -> Iterator[Flow]:
    yield flow("this tunnel should not bring this kind of frame", Table.ARRIVAL, 0, match())
    for side, kinds in _EXPECTED.items():
        for kind, mode in kinds.items():
            rule = f"{kind.name} frames come from side {side.name}"
            yield flow(rule, Table.ARRIVAL, 100, match({FROM_SIDE: side, KIND: kind}), *_accept(mode))
    for segment in bridge.segments:
        for kind, mode in _DOWNWARDS.items() if segment.network.isolate_spokes else ():
            yield flow(
                f"another hub passes on a frame from an isolated spoke of {segment}",
                Table.ARRIVAL,
                100,
                match({NETWORK: segment.number, FROM_SIDE: Side.HUB, KIND: kind}),
                SetField(FROM_SIDE, Side.HUB_OF_ISOLATED),
                *_accept(mode),
            )
        yield from _disowning(segment)
    yield from _floods_from_hubs(bridge)
    yield from _notices()


def _disowning(segment: Segment) -> Iterator[Flow]:
    for tunnel in (each for each in segment.tunnels if each.learns):
        here = match({NETWORK: segment.number, FROM: tunnel.place})
        if tunnel.side is Side.ISOLATED:
            # This frame is lost.
            rule = f"an isolated spoke of {segment} does not have the destination"
            yield flow(rule, Table.ARRIVAL, 100, here | match({KIND: Kind.RETURN}), *disown(segment, tunnel))
        elif tunnel.drained:
            # A host that spoke while the drain was still spreading has been learned there again.
            rule = f"a drained hub of {segment} does not have the destination"
            bounced = here | match({KIND: Kind.BOUNCE})
            yield flow(rule, Table.ARRIVAL, 110, bounced, *disown(segment, tunnel), *_accept(Mode.RETURNED))


def _notices() -> Iterator[Flow]:
    """A back end turns a frame round to say "too big", and so gives it a label meant for the far end."""
    rule, from_isolated = "the back end found a frame too big", match({FROM_SIDE: Side.HUB, KIND: Kind.DOWN})
    for too_big in (IPV4_TOO_BIG, IPV6_TOO_BIG):
        yield flow(rule, Table.ARRIVAL, 10, too_big, *_accept(Mode.NOTICE))
        # Hubs flood an isolated spoke's own "too big" to each other, so this can only be the back end's.
        yield flow(rule, Table.ARRIVAL, 110, too_big | from_isolated, *_accept(Mode.NOTICE))


def _accept(mode: Mode) -> tuple[Action, ...]:
    return SetField(MODE, mode), SetField(ANSWER, 1), Resubmit(Table.FILTER)


def _floods_from_hubs(bridge: Bridge) -> Iterator[Flow]:
    """Each of a spoke's hubs sends it every flood, and it takes them from the active one alone."""
    if not bridge.hubs:
        return
    flood = {FROM_SIDE: Side.UPLINK, KIND: Kind.DOWN_FLOOD}
    listen = (*ask(LocalTable.DEAF, ANSWER), Resubmit(Table.LISTENING))
    yield flow("a flood from a standby hub", Table.ARRIVAL, 80, match(flood))
    for hub in bridge.hubs:
        active = match({**flood, ACTIVE_HUB: hub}, in_port=hub)
        yield flow(
            "a flood from the active hub", Table.ARRIVAL, 100, active | match({CHOSEN_HUB: hub}), *listen
        )
        where_from = (copy("eth_src", MAC, 48), *ask(LocalTable.PLACES, PORT), Resubmit(Table.UNSETTLED))
        yield flow("a flood from a hub that has just taken over", Table.ARRIVAL, 90, active, *where_from)
    # What this site sent through the old hub may still be on its way round to the new one.
    for place in (0, UPLINK_PLACE):
        yield flow("the flood is from another site", Table.UNSETTLED, 100, match({PORT: place}), *listen)
    yield flow("this site's own flood has come back", Table.UNSETTLED, 0, match())
    yield flow("floods are refused during a failback", Table.LISTENING, 100, match({ANSWER: 1}))
    yield flow("floods are welcome", Table.LISTENING, 0, match(), *_accept(Mode.FLOOD))
