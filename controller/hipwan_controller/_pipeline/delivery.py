"""The way out to a LAN. Open vSwitch never outputs to the port that a frame came in on."""

from collections import defaultdict
from collections.abc import Iterator

from hipwan_channel import LocalTable
from hipwan_controller._pipeline import acl
from hipwan_controller._pipeline.bridge import Bridge, LanAttachment, Segment
from hipwan_controller._pipeline.flows import (
    TAGGED,
    Action,
    Bits,
    Flow,
    Move,
    Output,
    PopVlan,
    PushVlan,
    Resubmit,
    SetField,
    ask,
    flow,
    match,
)
from hipwan_controller._pipeline.meters import Meters
from hipwan_controller._pipeline.tables import (
    ANSWER,
    DOMAIN,
    FROM,
    MODE,
    PORT,
    TAG,
    TO_SIDE,
    Mode,
    Side,
    Table,
)

_DELIVER = Resubmit(Table.DELIVER)


def flows(bridge: Bridge, meters: Meters) -> Iterator[Flow]:
    yield flow(
        "only the destination's LAN needs this flood",
        Table.TO_LANS,
        200,
        match({TO_SIDE: Side.LAN}),
        _DELIVER,
    )
    yield flow("the destination has seen this flood", Table.TO_LANS, 200, match({TO_SIDE: Side.SAME_LAN}))
    for segment in bridge.segments:
        everywhere: dict[int, list[Action]] = defaultdict(list)
        for lan in segment.lans:
            everywhere[lan.domain] += (SetField(PORT, lan.ofport), _DELIVER)
            yield from _deliver(segment, lan, meters)
            yield from _emit(segment, lan)
        for domain, actions in everywhere.items():
            yield flow(f"{segment} floods its LANs", Table.TO_LANS, 100, match({DOMAIN: domain}), *actions)


def _deliver(segment: Segment, lan: LanAttachment, meters: Meters) -> Iterator[Flow]:
    rule, here = f"{segment} delivers to {lan.name}", {DOMAIN: lan.domain, PORT: lan.ofport}
    is_open = ask(LocalTable.GATES, ANSWER) if lan.port else (SetField(ANSWER, 1),)
    actions = (*is_open, *acl.check(segment, lan, again=True), Resubmit(Table.EMIT))
    yield flow(rule, Table.DELIVER, 100, match(here), *actions)
    if lan.port and lan.port.mac_acl:
        yield flow(
            "a frame is not checked for the port that it came from",
            Table.DELIVER,
            200,
            match({**here, FROM: lan.ofport}),
        )
    # A meter that drops a flood would drop it for every later port too.
    if lan.port and (meter := meters.bits(f"out of {segment.number} to {lan.port_id}", lan.port.rate_limit)):
        yield flow(rule, Table.DELIVER, 110, match({**here, MODE: Mode.UNICAST}), *actions, meter=meter)


def _emit(segment: Segment, lan: LanAttachment) -> Iterator[Flow]:
    rule, cleared = f"{segment} sends out of {lan.name}", {DOMAIN: lan.domain, PORT: lan.ofport, ANSWER: 1}
    priority = Move(Bits(TAG, 3, 13), Bits("vlan_tci", 3, 13))
    tagged = (
        PushVlan(),
        SetField("vlan_vid", TAGGED | lan.wire_vlan),
        priority,
        Output(lan.ofport),
        PopVlan(),
    )
    if lan.wire_vlan:
        yield flow(rule, Table.EMIT, 100, match(cleared), *tagged)
        return
    yield flow(rule, Table.EMIT, 100, match(cleared), Output(lan.ofport))
    if lan.port:
        yield flow(rule, Table.EMIT, 110, match({**cleared, TAG: (TAGGED, TAGGED)}), *tagged)
