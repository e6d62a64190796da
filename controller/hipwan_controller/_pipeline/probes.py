"""Loop probes, between LAN ports and the agent. They pass a blocked port, and never enter a network."""

from collections import Counter
from collections.abc import Iterator

from hipwan_channel import (
    ECHO_MAC,
    PROBE_ETHERTYPE,
    PROBE_MAC,
    SLOW_PATH_OFPORT,
    LocalTable,
    slow_path_address,
    stamp,
)
from hipwan_controller._pipeline.bridge import Bridge, LanAttachment, Segment
from hipwan_controller._pipeline.flows import (
    IN_PORT,
    TAGGED,
    Action,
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
from hipwan_controller._pipeline.meters import Meters
from hipwan_controller._pipeline.tables import ANSWER, DOMAIN, FROM, MAC, Table

_PROBE_OR_ECHO = match(eth_dst=(PROBE_MAC, "ff:ff:ff:ff:ff:fe"))
_FRAMES_AN_INTERFACE, _FRAMES_A_GATE = 1000, 20


def flows(bridge: Bridge, meters: Meters) -> Iterator[Flow]:
    yield flow("loop probes stay on their LAN", Table.FILTER, 300, _PROBE_OR_ECHO)
    guarded = list(bridge.guarded())
    gates = Counter(lan.ofport for _, lan in guarded)
    for segment, lan in guarded:
        rule, tag = _rule(segment, lan), _tag(lan)
        address = slow_path_address(lan.ofport, lan.wire_vlan).hex(":")
        here = {DOMAIN: lan.domain, FROM: lan.ofport}

        outbound = match(in_port=SLOW_PATH_OFPORT, eth_dst=address)
        yield flow(
            rule, Table.ADMISSION, 100, outbound, SetField("eth_dst", PROBE_MAC), *tag, Output(lan.ofport)
        )
        yield flow(
            rule,
            Table.LAN_PORT,
            100,
            match(here, eth_type=PROBE_ETHERTYPE) | _PROBE_OR_ECHO,
            copy("eth_dst", MAC, 48),
            SetField("eth_dst", address),
            Output(SLOW_PATH_OFPORT),
            *ask(LocalTable.GATES, ANSWER),
            Resubmit(Table.ECHO),
            meter=meters.frames(
                f"probes on {lan.ofport}", _FRAMES_AN_INTERFACE + _FRAMES_A_GATE * gates[lan.ofport]
            ),
        )


def echoes(bridge: Bridge) -> Iterator[Flow]:
    """They tell a blocked neighbour that the port still forwards, even if its agent has died."""
    for segment, lan in bridge.guarded():
        yield flow(
            _rule(segment, lan),
            Table.ECHO,
            100,
            match(
                {DOMAIN: lan.domain, FROM: lan.ofport, ANSWER: 1, MAC: int(PROBE_MAC.replace(":", ""), 16)}
            ),
            SetField("eth_src", stamp(bridge.number, lan.ofport).hex(":")),
            SetField("eth_dst", ECHO_MAC),
            *_tag(lan),
            Output(IN_PORT),
        )


def _rule(segment: Segment, lan: LanAttachment) -> str:
    return f"the loop guard of {segment} probes {lan.name}"


def _tag(lan: LanAttachment) -> tuple[Action, ...]:
    return (PushVlan(), SetField("vlan_vid", TAGGED | lan.wire_vlan)) if lan.wire_vlan else ()
