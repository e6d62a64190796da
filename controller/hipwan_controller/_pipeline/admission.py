"""Which frames enter, and into which network."""

from collections.abc import Iterator

from hipwan_channel import BFD_MAC, Datapath, LocalTable
from hipwan_controller._pipeline import acl
from hipwan_controller._pipeline.bridge import Bridge, LanAttachment, Segment
from hipwan_controller._pipeline.flows import (
    GROUP_ADDRESS,
    IPV6_TOO_BIG,
    NO_TAG,
    TAGGED,
    Action,
    Bits,
    Flow,
    Move,
    PopVlan,
    PushVlan,
    Resubmit,
    SetField,
    ask,
    copy,
    flow,
    match,
)
from hipwan_controller._pipeline.labels import has_label, take_label
from hipwan_controller._pipeline.meters import Meters
from hipwan_controller._pipeline.tables import (
    ANSWER,
    DOMAIN,
    FROM,
    FROM_SIDE,
    NETWORK,
    PORT,
    TAG,
    Side,
    Table,
)

_OWN_MAC = "02:68:69:70:77:00"
_OWN_LINK_LOCAL = "fe80::68:69ff:fe70:7700"


def flows(bridge: Bridge, meters: Meters) -> Iterator[Flow]:
    yield flow("no network takes this frame", Table.ADMISSION, 0, match())
    # Open vSwitch takes real probes for itself. A host's imitation could otherwise bring a tunnel down.
    yield flow("only switches may probe tunnels", Table.ADMISSION, 200, match(eth_dst=BFD_MAC))
    for segment, lan in bridge.lans():
        yield from _from_lan(segment, lan)
        yield _lan_entry(segment, lan, meters)
    for segment, lan in bridge.gateways():
        yield from _from_lan(segment, lan)
    for segment in (*bridge.segments, *bridge.routed):
        yield from _from_tunnels(bridge.datapath, segment)
    yield from _lan_checks()
    yield from _tunnel_tags(bridge.datapath)


def _enter(segment: Segment, domain: int, place: int, side: Side) -> tuple[Action, ...]:
    registers = {NETWORK: segment.number, DOMAIN: domain, FROM: place, FROM_SIDE: side}
    return *(SetField(name, value) for name, value in registers.items()), Resubmit(Table.HUB_CHOICE)


def _from_lan(segment: Segment, lan: LanAttachment) -> Iterator[Flow]:
    rule = f"{segment} has {lan.name}"
    enter = (*_enter(segment, lan.domain, lan.ofport, Side.LAN), SetField(PORT, lan.ofport))
    untag = (PopVlan(), Resubmit(Table.LAN_TAG))
    tagged = match(in_port=lan.ofport, vlan_vid=TAGGED | lan.wire_vlan)
    if not lan.wire_vlan:
        untagged = match(in_port=lan.ofport, vlan_vid=NO_TAG)
        yield flow(rule, Table.ADMISSION, 100, untagged, *enter, Resubmit(Table.LAN_PORT))
    if lan.port and lan.port.vlan:
        # The VLAN means nothing beyond this port, but a priority does, and goes on in a tag with VLAN 0.
        keep_priority = Move(Bits("vlan_tci", 4, 12), Bits(TAG, 4, 12))
        yield flow(rule, Table.ADMISSION, 110, tagged | match(vlan_pcp=0), *enter, *untag)
        yield flow(rule, Table.ADMISSION, 100, tagged, *enter, keep_priority, *untag)
    else:
        # IEEE 802.1Q counts a tag with VLAN 0 as untagged. PROFINET and GOOSE send their priority that way.
        yield flow(rule, Table.ADMISSION, 100, tagged, *enter, copy("vlan_tci", TAG), *untag)


def _lan_checks() -> Iterator[Flow]:
    yield flow("a frame has one tag", Table.LAN_TAG, 100, match(vlan_vid=NO_TAG), Resubmit(Table.LAN_PORT))
    # The label would be a third tag, and Open vSwitch would silently delete the innermost.
    yield flow("a frame may have one tag at most", Table.LAN_TAG, 0, match())
    is_open = ask(LocalTable.GATES, ANSWER)
    yield flow("the loop guard decides", Table.LAN_PORT, 0, match(), *is_open, Resubmit(Table.LAN_ENTRY))
    yield flow("the loop guard has blocked this port", Table.LAN_ENTRY, 0, match())


def _lan_entry(segment: Segment, lan: LanAttachment, meters: Meters) -> Flow:
    rule, here = f"{segment} takes frames from {lan.name}", {DOMAIN: lan.domain, FROM: lan.ofport}
    if lan.port is None:
        return flow(rule, Table.LAN_ENTRY, 100, match(here), SetField(ANSWER, 1), Resubmit(Table.FILTER))
    return flow(
        rule,
        Table.LAN_ENTRY,
        100,
        match({**here, ANSWER: 1}),
        *acl.check(segment, lan, again=False),
        Resubmit(Table.FILTER),
        meter=meters.bits(f"into {segment.number} from {lan.port_id}", lan.port.rate_limit),
    )


def _from_tunnels(datapath: Datapath, segment: Segment) -> Iterator[Flow]:
    for tunnel in segment.tunnels:
        yield flow(
            f"{segment} crosses the tunnel to {tunnel.peer}",
            Table.ADMISSION,
            100,
            match(in_port=tunnel.ofport) | has_label(datapath, segment.number),
            *take_label(datapath),
            *_enter(segment, segment.number << 12, tunnel.place, tunnel.side),
            Resubmit(Table.TUNNEL_TAG),
        )


def _tunnel_tags(datapath: Datapath) -> Iterator[Flow]:
    arrive = Resubmit(Table.ARRIVAL)
    # The engine says by the label's TPID whether a tag follows. Pushing onto a tag makes the cached flow
    # depend on that TPID; nothing can make it depend on the absence of a second tag.
    heed_tpid = (PushVlan(), PushVlan(), PopVlan(), PopVlan()) if datapath is Datapath.USERSPACE else ()
    yield flow("an untagged frame", Table.TUNNEL_TAG, 100, match(vlan_vid=NO_TAG), *heed_tpid, arrive)
    yield flow(
        "a trunk's VLAN is a domain of its own",
        Table.TUNNEL_TAG,
        100,
        match(vlan_vid=(TAGGED, TAGGED)),
        copy("vlan_tci", TAG),
        copy(TAG, DOMAIN, 12),
        PopVlan(),
        arrive,
    )
    if datapath is Datapath.KERNEL:
        # The kernel answers in the name of the destination, and no host listens to a group address.
        yield flow(
            "a sender of IPv6 multicast is told when it is too big",
            Table.TUNNEL_TAG,
            200,
            match(vlan_vid=NO_TAG, eth_src=GROUP_ADDRESS) | IPV6_TOO_BIG,
            SetField("eth_src", _OWN_MAC),
            SetField("ipv6_src", _OWN_LINK_LOCAL),
            arrive,
        )
