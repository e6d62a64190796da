"""Learning where hosts are, in the switch and without the controller.

Open vSwitch replays a cached flow's `learn` long after the frames have passed, which can undo a host's move.
So steady traffic only refreshes FRESH, which is keyed by port, and harmless to replay. PLACES is written only
for a source that is new on its port, and after a move LOCKS shuts out the stragglers for a second.
"""

from collections.abc import Iterator
from dataclasses import replace

from hipwan_channel import ARRIVAL_TIMEOUT, LOCAL_COOKIE, WATCHED_COOKIE, LocalTable
from hipwan_controller._pipeline.bridge import Bridge, Segment, TunnelAttachment
from hipwan_controller._pipeline.flows import (
    Action,
    Bits,
    Flow,
    Learn,
    Match,
    Resubmit,
    SetField,
    ask,
    copy,
    flow,
    match,
)
from hipwan_controller._pipeline.tables import (
    ANSWER,
    DOMAIN,
    FROM,
    FROM_SIDE,
    KIND,
    MAC,
    MODE,
    NETWORK,
    PORT,
    Kind,
    Mode,
    Side,
    Table,
)

_HOST = ((Bits(DOMAIN, 32), Bits(DOMAIN, 32)), (Bits(MAC, 48), Bits(MAC, 48)))
_SPOKES = (Side.SPOKE, Side.ISOLATED)
_YES = ((Bits(ANSWER, 16), 1),)
_FLOOD_IT = (SetField(MODE, Mode.FLOOD), SetField(KIND, Kind.UP_FLOOD))

NOTE_FULL = Learn(
    table=LocalTable.FULL,
    cookie=WATCHED_COOKIE,
    matches=((Bits(DOMAIN, 32), Bits(DOMAIN, 32)), (Bits(PORT, 32), Bits(FROM, 32))),
    hard_timeout=30,
)


def flows(bridge: Bridge) -> Iterator[Flow]:
    for segment in bridge.segments:
        for lan in segment.lans:
            here = match({DOMAIN: lan.domain, FROM: lan.ofport})
            yield _refresh(segment, here, lan.ofport, lan.port_id, lan.port.mac_limit if lan.port else 0)
            yield from _novelty(segment, lan.ofport, Side.LAN)
        for tunnel in segment.tunnels:
            here = match({NETWORK: segment.number, FROM: tunnel.place})
            if tunnel.learns:
                yield _refresh(segment, here, tunnel.place, _tunnel_id(tunnel), 0)
                yield from _novelty(segment, tunnel.place, tunnel.side)
            else:
                rule = "a drained hub learns nothing from its spokes"
                yield flow(rule, Table.LEARNING, 100, here, *_FLOOD_IT, Resubmit(Table.FORWARDING))

    recall = (*ask(LocalTable.PLACES, PORT), *ask(LocalTable.LOCKS, ANSWER), Resubmit(Table.NOVELTY))
    yield flow(
        "where was the source?", Table.SOURCE, 100, match({ANSWER: 1}), *recall, Resubmit(Table.FORWARDING)
    )
    yield flow("the port has reached its mac_limit", Table.SOURCE, 0, match(), NOTE_FULL)
    yield flow("the source has only just moved", Table.NOVELTY, 200, match({ANSWER: 1}))
    # A straggler through the old hub may have locked it in the wrong place, where no bounce would find it.
    for side in _SPOKES:
        rule = "the source is locked elsewhere, so its frame is flooded"
        yield flow(rule, Table.NOVELTY, 210, match({ANSWER: 1, FROM_SIDE: side}), *_FLOOD_IT)

    lock = Learn(table=LocalTable.LOCKS, cookie=LOCAL_COOKIE, matches=_HOST, loads=_YES, hard_timeout=1)
    note = Learn(
        table=LocalTable.ARRIVALS, cookie=WATCHED_COOKIE, matches=_HOST, hard_timeout=ARRIVAL_TIMEOUT
    )
    yield flow("the source is new", Table.MOVE, 200, match({PORT: 0}))
    yield flow("the source has moved to a LAN", Table.MOVE, 100, match({FROM_SIDE: Side.LAN}), lock, note)
    yield flow("the source has moved to a tunnel", Table.MOVE, 0, match(), lock)


def _cookie(segment: Segment, port_id: int) -> int:
    """One for each port, so that a port that leaves takes its hosts along, and only those."""
    return LOCAL_COOKIE | segment.number << 20 | port_id


def _fresh(segment: Segment, place: int, port_id: int) -> Learn:
    return Learn(
        table=LocalTable.FRESH,
        cookie=_cookie(segment, port_id),
        matches=(*_HOST, (Bits(PORT, 32), place)),
        loads=_YES,
        hard_timeout=segment.network.ageing_s,
    )


def _tunnel_id(tunnel: TunnelAttachment) -> int:
    """A new cookie forgets the hosts behind a hub as it is drained, the silent ones too."""
    return tunnel.drained << 17 | tunnel.place


def disown(segment: Segment, tunnel: TunnelAttachment) -> tuple[Action, ...]:
    """Forget that the frame's destination is behind the tunnel, so that the next one for it is flooded."""
    return copy("eth_dst", MAC, 48), replace(_fresh(segment, tunnel.place, _tunnel_id(tunnel)), loads=())


def _refresh(segment: Segment, here: Match, place: int, port_id: int, limit: int) -> Flow:
    fresh = _fresh(segment, place, port_id)
    if limit:
        fresh = replace(fresh, limit=limit, result=ANSWER)
    source = copy("eth_src", MAC, 48)
    return flow(
        f"{segment} learns its hosts", Table.LEARNING, 100, here, source, fresh, Resubmit(Table.SOURCE)
    )


def _novelty(segment: Segment, place: int, side: Side) -> Iterator[Flow]:
    here = {NETWORK: segment.number, FROM: place}
    yield flow(f"{segment} knew the source to be here", Table.NOVELTY, 300, match({**here, PORT: place}))
    record = Learn(
        table=LocalTable.PLACES,
        cookie=_cookie(segment, place),
        matches=_HOST,
        loads=((Bits(PORT, 16), place),),
        idle_timeout=segment.network.ageing_s,
    )
    # Flooding its first frame tells every other switch, the one that the host has left above all.
    announce = _FLOOD_IT if side in (Side.LAN, *_SPOKES) else ()
    rule = f"the source is new on this port of {segment}"
    yield flow(rule, Table.NOVELTY, 100, match(here), Resubmit(Table.MOVE), record, *announce)
