"""What a network refuses, from a LAN and again from a tunnel, and which frames it learns from."""

from collections.abc import Iterator

from hipwan_channel import LocalTable
from hipwan_controller._pipeline import acl, ip_acl
from hipwan_controller._pipeline.bridge import Bridge, Segment
from hipwan_controller._pipeline.flows import (
    GROUP_ADDRESS,
    IPV4_TOO_BIG,
    IPV6_TOO_BIG,
    TAGGED,
    Flow,
    Resubmit,
    SetField,
    ask,
    copy,
    flow,
    match,
)
from hipwan_controller._pipeline.meters import Meters
from hipwan_controller._pipeline.routed.addresses import ANY_ATTEMPT
from hipwan_controller._pipeline.tables import (
    ANSWER,
    DOMAIN,
    FROM,
    FROM_SIDE,
    MAC,
    MODE,
    NETWORK,
    RESUME,
    TO_SIDE,
    Mode,
    Side,
    Table,
)

# IEEE 802.1D, and Cisco's per-VLAN spanning tree.
_BPDUS = (match(eth_dst="01:80:c2:00:00:00"), match(eth_dst="01:00:0c:cc:cc:cd"))
# A tag beyond the two that Open vSwitch parses shows as the EtherType.
_STILL_TAGGED = (match(vlan_vid=(TAGGED, TAGGED)), match(eth_type=0x8100), match(eth_type=0x88A8))
_ADDRESS_ASSIGNMENT = (
    *(match(eth_type=0x0800, ip_proto=17, udp_dst=port) for port in (67, 68)),
    match(eth_type=0x86DD, ip_proto=17, udp_dst=(546, 0xFFFE)),
    *(match(eth_type=0x86DD, ip_proto=58, icmpv6_type=kind) for kind in (133, 134)),
)


def flows(bridge: Bridge, meters: Meters) -> Iterator[Flow]:
    yield flow("a source cannot be a group address", Table.FILTER, 300, match(eth_src=GROUP_ADDRESS))
    # While a network changes its kind, the two sets of rules could hand a frame back and forth.
    yield flow("a routed frame is not bridged", Table.FILTER, 300, match(eth_dst=ANY_ATTEMPT))
    # On an untagged port, a second tag would lead into whichever network has that VLAN of the interface.
    for tagged in _STILL_TAGGED:
        yield flow("a tunnel may bring one tag at most", Table.FILTER, 300, tagged)
    for segment in bridge.segments:
        yield from _filter(segment)
        yield from _before_delivery(segment)
    for segment in (*bridge.segments, *bridge.routed):
        yield from acl.flows(segment)
    yield from _verdicts(bridge, meters)


def _filter(segment: Segment) -> Iterator[Flow]:
    inside = match({NETWORK: segment.number})
    judge = Resubmit(Table.VERDICT)
    for bpdu in _BPDUS if segment.network.drop_bpdus else ():
        yield flow(f"{segment} drops BPDUs", Table.FILTER, 200, inside | bpdu)
    screened = ip_acl.screen(ip_acl.Stage.LEARNING) if segment.network.ip_acl else (judge,)
    from_lan = (*acl.check(segment, None, again=False), *screened)
    yield flow(
        f"{segment} checks its LANs", Table.FILTER, 150, inside | match({FROM_SIDE: Side.LAN}), *from_lan
    )
    for local in _ADDRESS_ASSIGNMENT if segment.network.local_dhcp else ():
        rule = f"{segment} keeps DHCP and router advertisements at their site"
        yield flow(rule, Table.FILTER, 120, inside | local)
        yield flow(rule, Table.TO_TUNNELS, 200, inside | local)
    yield flow(
        f"{segment} checks its tunnels",
        Table.FILTER,
        100,
        inside,
        *acl.check(segment, None, again=True),
        judge,
    )


def _before_delivery(segment: Segment) -> Iterator[Flow]:
    """Only what is for this switch's own LANs is tracked, and not what it passes on."""
    if not (segment.network.ip_acl and segment.lans):
        return
    rule, unchecked = f"{segment} checks IP again before delivery", {NETWORK: segment.number, RESUME: 0}
    unicast = match({**unchecked, TO_SIDE: Side.LAN})
    yield flow(rule, Table.DECISION, 210, unicast, *ip_acl.screen(ip_acl.Stage.DELIVER))
    flood = (*ip_acl.screen(ip_acl.Stage.TO_LANS), Resubmit(Table.TO_TUNNELS))
    yield flow(rule, Table.FLOOD, 100, match(unchecked), *flood)


def _verdicts(bridge: Bridge, meters: Meters) -> Iterator[Flow]:
    learn, forward = Resubmit(Table.LEARNING), Resubmit(Table.FORWARDING)
    yield flow("a MAC ACL has denied this frame", Table.VERDICT, 400, match({ANSWER: 0}))
    find_source = (copy("eth_src", MAC, 48), Resubmit(Table.LOOKUP), *ask(LocalTable.LOCKS, ANSWER))
    yield flow(
        "a returned frame teaches nothing",
        Table.VERDICT,
        300,
        match({MODE: Mode.RETURNED}),
        *find_source,
        Resubmit(Table.RETRACE),
    )
    yield flow("a frame from a LAN is accepted", Table.VERDICT, 220, match({FROM_SIDE: Side.LAN}), learn)
    # The back end of any switch on the way sends it, in the name of a host that may be anywhere.
    for too_big in (IPV4_TOO_BIG, IPV6_TOO_BIG):
        yield flow('"too big" teaches nothing', Table.VERDICT, 200, too_big, forward)
    # A hub with stale news can lead a frame back to its own spoke, where its source must not seem to move.
    down = match({FROM_SIDE: Side.UPLINK, MODE: Mode.UNICAST})
    find_destination = (copy("eth_dst", MAC, 48), Resubmit(Table.LOOKUP), Resubmit(Table.DELIVERABLE))
    yield flow("is a hub's unicast for this site?", Table.VERDICT, 100, down, *find_destination)
    here = match({TO_SIDE: Side.LAN})
    yield flow("the destination is at this site", Table.DELIVERABLE, 100, here, SetField(ANSWER, 1), learn)
    yield flow(
        "a frame that goes back teaches nothing", Table.DELIVERABLE, 0, match(), Resubmit(Table.DECISION)
    )
    for segment, lan in bridge.lans():
        if lan.port and lan.port.broadcast_limit is not None:
            yield flow(
                f"{segment} caps the broadcasts of {lan.name}",
                Table.VERDICT,
                250,
                match({DOMAIN: lan.domain, FROM: lan.ofport}, eth_dst=GROUP_ADDRESS),
                learn,
                meter=meters.frames(
                    f"broadcasts into {segment.number} from {lan.port_id}", lan.port.broadcast_limit
                ),
            )
    yield flow("the frame is accepted", Table.VERDICT, 0, match(), learn)
