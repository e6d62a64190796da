"""Which frames enter, and into which network."""

from collections.abc import Iterator

from hipwan_channel import BFD_MAC, Datapath, Tunnel
from hipwan_controller._pipeline.bridge import Bridge, Segment
from hipwan_controller._pipeline.flows import (
    NO_TAG,
    TAGGED,
    Bits,
    Flow,
    Move,
    PopVlan,
    PushVlan,
    Resubmit,
    SetField,
    flow,
    match,
)
from hipwan_controller._pipeline.labels import has_label, strip_label
from hipwan_controller._pipeline.tables import NETWORK, SAVED_TAG, Table

_GROUP_ADDRESS = ("01:00:00:00:00:00", "01:00:00:00:00:00")
_OWN_MAC = "02:68:69:70:77:00"
_OWN_LINK_LOCAL = "fe80::68:69ff:fe70:7700"
_TAG = Bits("vlan_tci", 16)
_SAVED_TAG = Bits(SAVED_TAG, 16)


def flows(bridge: Bridge) -> Iterator[Flow]:
    yield flow("no network takes this frame", Table.ADMISSION, 0, match())
    yield flow("a source cannot be a group address", Table.ADMISSION, 200, match(eth_src=_GROUP_ADDRESS))
    # Real probes are consumed before table 0. A host's imitation could otherwise take a tunnel down.
    yield flow("only switches may probe tunnels", Table.ADMISSION, 200, match(eth_dst=BFD_MAC))
    for segment in bridge.segments:
        yield from _from_lan(segment)
        yield from _from_tunnels(bridge.datapath, segment)
    yield from _priority_tags()


def _from_lan(segment: Segment) -> Iterator[Flow]:
    enter = SetField(NETWORK, segment.number)
    for port in segment.ports:
        rule = f"network {segment.name} has port {port.interface}"
        untagged = match(in_port=port.ofport, vlan_vid=NO_TAG)
        yield flow(rule, Table.ADMISSION, 100, untagged, enter, Resubmit(Table.LEARNING))
        # IEEE 802.1Q counts a tag with VLAN 0 as untagged. PROFINET and GOOSE send their priority that way.
        priority_tagged = match(in_port=port.ofport, vlan_vid=TAGGED)
        look_behind = (Move(_TAG, _SAVED_TAG), PopVlan(), Resubmit(Table.PRIORITY_TAG))
        yield flow(rule, Table.ADMISSION, 100, priority_tagged, enter, *look_behind)


def _from_tunnels(datapath: Datapath, segment: Segment) -> Iterator[Flow]:
    for tunnel in segment.tunnels:
        yield flow(
            f"network {segment.name} crosses the tunnel to {tunnel.peer}",
            Table.ADMISSION,
            100,
            match(in_port=tunnel.ofport) | has_label(datapath, segment.number),
            *strip_label(datapath),
            SetField(NETWORK, segment.number),
            Resubmit(Table.LEARNING),
        )
        if datapath is Datapath.KERNEL:
            yield _too_big_for_a_group(tunnel, segment)


def _too_big_for_a_group(tunnel: Tunnel, segment: Segment) -> Flow:
    """The kernel answers in the name of the destination, and no host listens to a group address."""
    too_big = match(eth_src=_GROUP_ADDRESS, eth_type=0x86DD, ip_proto=58, icmpv6_type=2)
    return flow(
        "a sender of IPv6 multicast is told when it is too big",
        Table.ADMISSION,
        300,
        match(in_port=tunnel.ofport) | has_label(Datapath.KERNEL, segment.number) | too_big,
        SetField("eth_src", _OWN_MAC),
        SetField("ipv6_src", _OWN_LINK_LOCAL),
        SetField(NETWORK, segment.number),
        Resubmit(Table.LEARNED),
        Resubmit(Table.FORWARDING),
    )


def _priority_tags() -> Iterator[Flow]:
    restore = (PushVlan(), Move(_SAVED_TAG, _TAG), Resubmit(Table.LEARNING))
    yield flow("a priority tag is kept", Table.PRIORITY_TAG, 100, match(vlan_vid=NO_TAG), *restore)
    # The label would be a third tag, and Open vSwitch would silently delete the innermost.
    yield flow("a frame may have one tag at most", Table.PRIORITY_TAG, 0, match())
