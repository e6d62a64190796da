"""Where a frame goes: to one port, to all, or back to whoever thought that its destination was here."""

from collections.abc import Iterator

from hipwan_channel import LocalTable
from hipwan_controller._pipeline.bridge import Bridge, Segment
from hipwan_controller._pipeline.flows import (
    IPV4_TOO_BIG,
    IPV6_TOO_BIG,
    Action,
    FirstAlive,
    Flow,
    Resubmit,
    SetField,
    ask,
    copy,
    flow,
    match,
)
from hipwan_controller._pipeline.tables import (
    ACTIVE_HUB,
    ANSWER,
    DEAD,
    FROM,
    FROM_SIDE,
    KIND,
    MAC,
    MODE,
    NETWORK,
    NOWHERE,
    PORT,
    TO_SIDE,
    Kind,
    Mode,
    Side,
    Table,
)

# From each side, the kind of label with which unicast goes on to each side that split horizon allows.
_ONWARD = {
    Side.LAN: {Side.UPLINK: Kind.UP, Side.SPOKE: Kind.DOWN, Side.ISOLATED: Kind.DOWN, Side.HUB: Kind.ACROSS},
    Side.SPOKE: {Side.SPOKE: Kind.DOWN, Side.ISOLATED: Kind.DOWN, Side.HUB: Kind.ACROSS},
    Side.ISOLATED: {Side.SPOKE: Kind.DOWN, Side.HUB: Kind.DOWN},
    Side.HUB: {Side.SPOKE: Kind.DOWN, Side.ISOLATED: Kind.DOWN},
    Side.HUB_OF_ISOLATED: {Side.SPOKE: Kind.DOWN},
}
_ORIGINS = (Side.LAN, Side.SPOKE, Side.ISOLATED)
_SENT_BACK_AS = {Side.UPLINK: Kind.RETURN, Side.HUB: Kind.BOUNCE, Side.HUB_OF_ISOLATED: Kind.BOUNCE}
_FLOOD = (SetField(MODE, Mode.FLOOD), Resubmit(Table.FLOOD))


def flows(bridge: Bridge) -> Iterator[Flow]:
    find = (copy("eth_dst", MAC, 48), Resubmit(Table.LOOKUP), Resubmit(Table.DECISION))
    yield flow("where is the destination?", Table.FORWARDING, 0, match(), *find)
    yield flow("flood", Table.FLOOD, 0, match(), Resubmit(Table.TO_LANS), Resubmit(Table.TO_TUNNELS))
    yield from _decisions()
    yield from _retracing()

    recall = (*ask(LocalTable.PLACES, PORT), *ask(LocalTable.FRESH, ANSWER), Resubmit(Table.USABLE))
    yield flow("where is this host?", Table.LOOKUP, 0, match(), *recall)
    for answer in (0, DEAD):
        unusable = SetField(TO_SIDE, NOWHERE)
        yield flow("the host's port is blocked or dead", Table.UNUSABLE, 0, match({ANSWER: answer}), unusable)
    for segment in bridge.segments:
        yield from _usable_ports(segment)


def _send(kind: Kind) -> tuple[Action, ...]:
    return SetField(KIND, kind), Resubmit(Table.TO_TUNNELS)


def _decisions() -> Iterator[Flow]:
    def decide(rule: str, priority: int, when: dict[str, int], *actions: Action) -> Flow:
        return flow(rule, Table.DECISION, priority, match(when), *actions)

    yield decide("a flood stays one all the way", 300, {MODE: Mode.FLOOD}, Resubmit(Table.FLOOD))
    yield decide("the destination is on a LAN", 200, {TO_SIDE: Side.LAN}, Resubmit(Table.DELIVER))
    yield decide("the destination is on the frame's own LAN", 200, {TO_SIDE: Side.SAME_LAN})
    for source, onward in _ONWARD.items():
        for target, kind in onward.items():
            rule = f"unicast goes from side {source.name} to side {target.name}"
            hub = (copy(ACTIVE_HUB, PORT),) if target is Side.UPLINK else ()
            yield decide(rule, 200, {FROM_SIDE: source, TO_SIDE: target}, *hub, *_send(kind))
    for source in (Side.ISOLATED, Side.HUB_OF_ISOLATED):
        yield decide("spokes are isolated", 200, {FROM_SIDE: source, TO_SIDE: Side.ISOLATED})
    for too_big in (IPV4_TOO_BIG, IPV6_TOO_BIG):
        across = match({FROM_SIDE: Side.ISOLATED, TO_SIDE: Side.HUB}) | too_big
        yield flow(
            "the next hub would take this for its kernel's notice", Table.DECISION, 250, across, *_FLOOD
        )
    yield decide("a notice is not worth a flood", 150, {MODE: Mode.NOTICE})
    for source in _ORIGINS:
        # A spoke floods its own LANs, and leaves it to its hub whether the other sites need to see this.
        yield decide("the destination is unknown", 100, {FROM_SIDE: source}, SetField(KIND, Kind.UP), *_FLOOD)
    for source, kind in _SENT_BACK_AS.items():
        turn = (copy("in_port_nxm", PORT), SetField("in_port_nxm", 0))
        yield decide("the destination is not here after all", 100, {FROM_SIDE: source}, *turn, *_send(kind))


def _retracing() -> Iterator[Flow]:
    """A returned frame goes back to the hub where it began, which floods it as if it had just come in."""
    for source in _ORIGINS:
        pretend = (copy(PORT, "in_port_nxm"), SetField(FROM_SIDE, source), SetField(TO_SIDE, NOWHERE))
        yield flow(
            "the frame began at this hub", Table.RETRACE, 100, match({TO_SIDE: source}), *pretend, *_FLOOD
        )
        # If its spoke has changed hub again since, the flood would come round to it through the new one.
        locked = match({KIND: Kind.RETURN, TO_SIDE: source, ANSWER: 1})
        yield flow("a source that is locked may have left this hub", Table.RETRACE, 200, locked)
    elsewhere = match({FROM_SIDE: Side.SPOKE, TO_SIDE: Side.HUB})
    yield flow("the frame began at another hub", Table.RETRACE, 100, elsewhere, *_send(Kind.BOUNCE))
    yield flow("a flood might reach the frame's own site", Table.RETRACE, 0, match())


def _usable_ports(segment: Segment) -> Iterator[Flow]:
    def usable(place: int, side: Side, *checks: Action) -> Flow:
        known = match({NETWORK: segment.number, PORT: place, ANSWER: 1})
        return flow(f"{segment} knows the host", Table.USABLE, 100, known, SetField(TO_SIDE, side), *checks)

    def same(place: int, *actions: Action) -> Flow:
        known = match({NETWORK: segment.number, PORT: place, FROM: place, ANSWER: 1})
        return flow(f"{segment} has the host behind the frame's own port", Table.USABLE, 200, known, *actions)

    def is_alive(ofport: int) -> tuple[Action, ...]:
        return FirstAlive(ANSWER, (ofport,)), Resubmit(Table.UNUSABLE)

    is_open = (*ask(LocalTable.GATES, ANSWER), Resubmit(Table.UNUSABLE))
    for lan in segment.lans:
        yield usable(lan.ofport, Side.LAN, *((*is_alive(lan.ofport), *is_open) if lan.port else ()))
        yield same(lan.ofport, SetField(TO_SIDE, Side.SAME_LAN))
    for tunnel in segment.tunnels:
        yield usable(
            tunnel.place, tunnel.side, *(() if tunnel.side is Side.UPLINK else is_alive(tunnel.ofport))
        )
        if tunnel.side in (Side.SPOKE, Side.ISOLATED):
            # The spoke would have delivered the frame itself if it could, so the host may be elsewhere.
            yield same(tunnel.place)
