"""The way out to the tunnels."""

from collections.abc import Iterator

from hipwan_controller._pipeline.bridge import Bridge, Segment
from hipwan_controller._pipeline.flows import (
    TAGGED,
    Action,
    Flow,
    Output,
    OutputIfAlive,
    OutputTo,
    PushVlan,
    Resubmit,
    SetField,
    ask,
    copy,
    flow,
    match,
)
from hipwan_controller._pipeline.labels import add_label, write_kind
from hipwan_controller._pipeline.tables import (
    ACTIVE_HUB,
    ANSWER,
    FROM_SIDE,
    KIND,
    MODE,
    NETWORK,
    PORT,
    TAG,
    TO_SIDE,
    Kind,
    Mode,
    Side,
    Table,
)

# An OpenFlow message holds 64 KB.
_OUTPUTS_A_FLOW = 1000

_SPOKES = {Side.SPOKE: Kind.DOWN_FLOOD, Side.ISOLATED: Kind.DOWN_FLOOD}
# From each side, the kind of label with which a flood goes on to each side that split horizon allows.
_ONWARD: dict[Side, dict[Side, Kind | None]] = {
    # To its hub a spoke sends the kind that was decided on before.
    Side.LAN: {Side.UPLINK: None, **_SPOKES, Side.HUB: Kind.ACROSS_FLOOD},
    Side.SPOKE: {**_SPOKES, Side.HUB: Kind.ACROSS_FLOOD},
    Side.ISOLATED: {Side.SPOKE: Kind.DOWN_FLOOD, Side.HUB: Kind.DOWN_FLOOD},
    Side.HUB: {**_SPOKES},
    Side.HUB_OF_ISOLATED: {Side.SPOKE: Kind.DOWN_FLOOD},
    Side.UPLINK: {},
}


def flows(bridge: Bridge) -> Iterator[Flow]:
    label, kind_it = (*add_label(bridge.datapath), Resubmit(Table.SEND)), write_kind(bridge.datapath)
    retag = (PushVlan(), copy(TAG, "vlan_tci"))
    yield flow("a frame keeps its tag", Table.TO_TUNNELS, 100, match({TAG: (TAGGED, TAGGED)}), *retag, *label)
    yield flow("a frame gets its label", Table.TO_TUNNELS, 0, match(), *label)

    yield flow("send through one tunnel", Table.SEND, 0, match(), kind_it, OutputTo(PORT))
    for source, onward in _ONWARD.items():
        actions: list[Action] = []
        for target, kind in onward.items():
            actions += [] if kind is None else [SetField(KIND, kind)]
            actions += [kind_it, SetField(TO_SIDE, target), *ask(Table.AUDIENCE, ANSWER)]
        flooding = match({MODE: Mode.FLOOD, FROM_SIDE: source})
        yield flow(f"spread a flood from side {source.name}", Table.SEND, 100, flooding, *actions)

    for segment in bridge.segments:
        for side in sorted({tunnel.side for tunnel in segment.tunnels}):
            yield from _audience(segment, side)


def _audience(segment: Segment, side: Side) -> Iterator[Flow]:
    # A spoke that this hub cannot hear may still hear it, and would get the flood again from its standby.
    outputs: list[Action] = [
        OutputIfAlive(tunnel.ofport) if tunnel.has_standby else Output(tunnel.ofport)
        for tunnel in segment.tunnels
        if tunnel.side is side
    ]
    if side is Side.UPLINK:
        outputs = [OutputTo(ACTIVE_HUB)]
    for start in range(0, len(outputs), _OUTPUTS_A_FLOW):
        end = start + _OUTPUTS_A_FLOW
        more = (SetField(ANSWER, end), Resubmit(Table.AUDIENCE)) if end < len(outputs) else ()
        when = match({NETWORK: segment.number, TO_SIDE: side, ANSWER: start})
        yield flow(
            f"{segment} floods side {side.name}", Table.AUDIENCE, 100, when, *outputs[start:end], *more
        )
