"""A gateway for flow tokens: a wire between two ports that no network shares, with a filter in it.

    outside → INBOUND ──┬→ a SYN, a token → KNOCK → the agent ──admitted──→ inside
                        ├→ protected: conntrack → JUDGING → RULING → ACROSS, KNOCK, or nowhere
    inside → OUTBOUND ──┴→ the rest → ACROSS

An admitted connection has its key's mark, by which each packet is judged afresh. So revoking a key, or taking
a user off a service, also ends the connections that are open.
"""

from collections.abc import Iterator
from enum import IntEnum
from ipaddress import IPv4Address, IPv6Address
from itertools import product

from hipwan_channel import (
    KEY_SLOT_BITS,
    LOCAL_COOKIE,
    MAX_USER_NUMBER,
    SLOW_PATH_OFPORT,
    TOKEN_PORT,
    Errand,
    LocalTable,
    Permit,
    Service,
    errand_address,
)
from hipwan_controller._pipeline.bridge import TokenFilter
from hipwan_controller._pipeline.flows import (
    NO_TAG,
    Action,
    Bits,
    Commit,
    Flow,
    Learn,
    Match,
    Output,
    Resubmit,
    SetField,
    Track,
    copy,
    flow,
    match,
)
from hipwan_controller._pipeline.ip import (
    FAMILIES,
    TCP,
    UDP,
    V4,
    V6,
    Family,
    coming_from,
    family_of,
    going_to,
    port_masks,
)
from hipwan_controller._pipeline.meters import Meters
from hipwan_controller._pipeline.tables import ANSWER, COVERED, KEY_MARK, MAC, SERVICE, TOKEN_KIND, Table

# Just below those of the IP ACLs.
_ZONE = 0x4000
_SHARES, _FRAMES_A_SECOND = 8, 1000
_STAND_IN_MAC = "02:68:69:70:74:00"
_IP_IN_IP = 4

_NEW, _INVALID, _TRACKED = 0x01, 0x10, 0x20
_VALID = match(ct_state=(_TRACKED, _TRACKED | _INVALID))
_SYN = match(ip_proto=TCP, tcp_flags=(0x02, 0x12))
_FRAGMENT, _LATER_FRAGMENT = match(ip_frag=(1, 1)), match(ip_frag=3)
_PORT_FIELDS = {TCP: "tcp", UDP: "udp"}
_NEIGHBOUR_DISCOVERY = range(133, 138)


class _Mark(IntEnum):
    """No user has the number 0, so no key has these."""

    NONE = 0
    OWN = 1
    """Opened from inside."""
    BARRED = 2
    """Its key was revoked, which must hold after the controller has forgotten that key."""


class _Ruling(IntEnum):
    ALLOWED = 1
    REVOKED = 2


class _Knock(IntEnum):
    """Each has meters of its own."""

    PACKET = 0
    TOKEN = 1


_ACROSS, _TRACK = Resubmit(Table.TOKEN_ACROSS), Track(_ZONE, Table.TOKEN_JUDGING)


def flows(wire: TokenFilter, meters: Meters) -> Iterator[Flow]:
    rule = "a gateway joins its outside to its inside"
    for port, table, other in (
        (wire.outside, Table.TOKEN_INBOUND, wire.inside),
        (wire.inside, Table.TOKEN_OUTBOUND, wire.outside),
    ):
        yield flow(rule, Table.ADMISSION, 100, match(in_port=port, vlan_vid=NO_TAG), Resubmit(table))
        yield flow(rule, table, 0, match(), _ACROSS)
        yield flow(rule, Table.TOKEN_ACROSS, 0, match(in_port=port), Output(other))
    for kind in _NEIGHBOUR_DISCOVERY:
        for table in (Table.TOKEN_INBOUND, Table.TOKEN_OUTBOUND):
            yield flow(
                "neighbours may find each other", table, 300, V6.icmp(kind) | match(nw_ttl=255), _ACROSS
            )
    for number, permit in enumerate(wire.permits, 1):
        yield from _protecting(permit.service)
        yield from _permitting(number, permit)
        yield from _only_answering(wire, permit.service)
    yield from _judging(wire)
    yield from _rulings(wire)
    yield from _knocking(meters)
    yield from _from_agent(wire)


def _knock(kind: _Knock) -> tuple[Action, ...]:
    return SetField(TOKEN_KIND, kind), Resubmit(Table.TOKEN_KNOCK)


def _commit(mark: _Mark) -> tuple[Action, ...]:
    return SetField(KEY_MARK, mark), Commit(_ZONE, KEY_MARK)


def _protecting(service: Service) -> Iterator[Flow]:
    rule, inbound, outbound = (
        f"service {service.name} is protected",
        Table.TOKEN_INBOUND,
        Table.TOKEN_OUTBOUND,
    )
    for prefix in service.addresses:
        to, back = going_to(prefix), coming_from(prefix)
        # Only the whole packet shows its ports.
        yield flow(rule, inbound, 500, to | _FRAGMENT, _TRACK)
        yield flow(rule, outbound, 500, back | _FRAGMENT, _TRACK)
        yield flow(rule, inbound, 400, to | match(ip_proto=UDP, udp_dst=TOKEN_PORT), *_knock(_Knock.TOKEN))
        if prefix.version == 4:
            yield flow(rule, inbound, 400, to | match(ip_proto=_IP_IN_IP), *_knock(_Knock.TOKEN))
        if TCP in (service.protocols or (TCP,)):
            # Even a SYN that fits an admitted connection: a NAT may have given that port to someone else.
            for port in port_masks("tcp_dst", service.ports):
                yield flow(rule, inbound, 200, to | _SYN | port, *_knock(_Knock.PACKET))
        yield from (flow(rule, inbound, 100, to | each, _TRACK) for each in _by_port(service, "dst"))
        yield from (flow(rule, outbound, 100, back | each, _TRACK) for each in _by_port(service, "src"))
        # Or a gateway with its two cables crossed would let everyone in, and seem to work.
        crossed = f"service {service.name} is not on the outside; are the two sides crossed?"
        yield from (flow(crossed, outbound, 50, to | each) for each in _by_port(service, "dst"))


def _by_port(service: Service, end: str) -> Iterator[Match]:
    if not service.protocols:
        yield match()
    for protocol in service.protocols:
        for port in port_masks(f"{_PORT_FIELDS[protocol]}_{end}", service.ports):
            yield match(ip_proto=protocol) | port


def _permitting(number: int, permit: Permit) -> Iterator[Flow]:
    service, this = permit.service, match({SERVICE: number})
    protocols = [match(ct_nw_proto=protocol) for protocol in service.protocols] or [match()]
    for prefix, protocol, port in product(
        service.addresses, protocols, port_masks("ct_tp_dst", service.ports)
    ):
        family = family_of(prefix)
        yield flow(
            f"the connection leads to service {service.name}",
            Table.TOKEN_SERVICES,
            100,
            this | _VALID | family.within(family.first_dst, prefix) | protocol | port,
            SetField(COVERED, 1),
            Resubmit(Table.TOKEN_USERS),
        )
    for user in permit.users:
        theirs = match(ct_mark=(user << KEY_SLOT_BITS, MAX_USER_NUMBER << KEY_SLOT_BITS))
        rule = f"user {user} may reach service {service.name}"
        yield flow(rule, Table.TOKEN_USERS, 100, this | theirs, SetField(ANSWER, _Ruling.ALLOWED))


def _only_answering(wire: TokenFilter, service: Service) -> Iterator[Flow]:
    """Or a server's next word in a UDP flow that the gateway has forgotten would let its user in for good."""
    new = match(
        in_port=wire.inside, ct_mark=_Mark.NONE, ct_state=(_NEW | _TRACKED, _NEW | _TRACKED | _INVALID)
    )
    if service.ports and UDP in service.protocols:
        for prefix, port in product(service.addresses, port_masks("ct_tp_src", service.ports)):
            source = family_of(prefix).within(family_of(prefix).first_src, prefix) | port
            rule = f"the UDP ports of service {service.name} open no flow"
            yield flow(rule, Table.TOKEN_RULING, 530, new | match(ct_nw_proto=UDP) | source)


def _judging(wire: TokenFilter) -> Iterator[Flow]:
    invalid = match(ct_state=(_INVALID | _TRACKED, _INVALID | _TRACKED))
    yield flow(
        "the packet fits no connection", Table.TOKEN_JUDGING, 100, invalid | match(in_port=wire.outside)
    )
    yield flow(
        "each service has its say",
        Table.TOKEN_JUDGING,
        0,
        match(),
        *(
            step
            for number in range(1, len(wire.permits) + 1)
            for step in (SetField(SERVICE, number), Resubmit(Table.TOKEN_SERVICES))
        ),
        Resubmit(Table.TOKEN_REVOKED),
        Resubmit(Table.TOKEN_RULING),
    )
    for mark in wire.revoked:
        revoked = SetField(ANSWER, _Ruling.REVOKED)
        yield flow("the key is revoked", Table.TOKEN_REVOKED, 100, match(ct_mark=mark), revoked)


def _rulings(wire: TokenFilter) -> Iterator[Flow]:
    def ruling(rule: str, priority: int, when: Match, *actions: Action) -> Flow:
        return flow(rule, Table.TOKEN_RULING, priority, when, *actions)

    outside, unmarked = match(in_port=wire.outside), match(ct_mark=_Mark.NONE)
    own = match(in_port=wire.inside) | unmarked
    new = own | match(ct_state=(_NEW | _TRACKED, _NEW | _TRACKED))
    yield ruling("the connection is admitted", 600, match({ANSWER: _Ruling.ALLOWED}), _ACROSS)
    yield ruling("the connection was opened from inside", 590, match(ct_mark=_Mark.OWN), _ACROSS)
    yield ruling("a protected host may send", 400, own, _ACROSS)
    yield ruling("no service has this port", 100, match({COVERED: 0}), _ACROSS)
    yield ruling("the connection is not admitted", 0, match())
    for ip in (family.any for family in FAMILIES):
        yield ruling("the key is revoked", 700, ip | match({ANSWER: _Ruling.REVOKED}), *_commit(_Mark.BARRED))
        for priority, opening in ((520, _SYN), (500, match())):
            rule = "a protected host opens a connection"
            yield ruling(rule, priority, ip | new | opening, *_commit(_Mark.OWN), _ACROSS)
        # What a server says in a connection that the gateway has forgotten must not bring it back.
        yield ruling("only a SYN opens TCP", 510, ip | new | match(ip_proto=TCP), _ACROSS)
        # In IPv6, only the connection tells what a later fragment carries.
        udp, knock = ip | outside | _VALID | match(ct_nw_proto=UDP), _knock(_Knock.PACKET)
        yield ruling("a token may follow", 300, udp | match({COVERED: 1}), *knock)
        # The userspace datapath shows the ports only in the first fragment, without which this is no use.
        yield ruling(
            "its first fragment may need a token", 200, udp | unmarked | _LATER_FRAGMENT, _ACROSS, *knock
        )


def _knocking(meters: Meters) -> Iterator[Flow]:
    """The errand takes one of the frame's two MACs, so the sender's is kept in a table meanwhile."""
    remember = Learn(
        table=LocalTable.OUTER_MACS,
        cookie=LOCAL_COOKIE | LocalTable.OUTER_MACS,
        matches=((Bits("eth_dst", 48), Bits("eth_dst", 48)),),
        loads=((Bits("eth_src", 48), Bits("eth_src", 48)),),
        hard_timeout=300,
        limit=4096,
        result=ANSWER,
    )
    address = errand_address(Errand.KNOCK, 0, 0).hex(":")
    actions = (
        remember,
        copy("eth_dst", "eth_src", 48),
        SetField("eth_dst", address),
        Output(SLOW_PATH_OFPORT),
    )
    for kind, share, family in product(_Knock, range(_SHARES), FAMILIES):
        yield flow(
            f"the agent takes so many of each {kind.name.lower()} that knocks",
            Table.TOKEN_KNOCK,
            0,
            match({TOKEN_KIND: kind}) | _senders(family, share),
            *actions,
            meter=meters.frames(f"{kind.name} knocks {share}", _FRAMES_A_SECOND),
        )


def _senders(family: Family, share: int) -> Match:
    """In IPv6 a sender chooses its last bits, so most come from its subnet.

    Not all: ovs-ofctl would print that mask as 0:0:0:7::, which it cannot read back.
    """
    value, mask = (
        str(IPv4Address(bits) if family is V4 else IPv6Address(bits >> 1 << 64 | bits & 1))
        for bits in (share, _SHARES - 1)
    )
    return family.any | match({family.src: (value, mask)})


def _from_agent(wire: TokenFilter) -> Iterator[Flow]:
    def errand(kind: Errand) -> Match:
        return match(
            in_port=SLOW_PATH_OFPORT, eth_dst=(errand_address(kind, 0, 0).hex(":"), "ff:ff:00:00:00:00")
        )

    restore = (
        copy("eth_src", "eth_dst", 48),
        SetField("eth_src", _STAND_IN_MAC),
        Resubmit(LocalTable.OUTER_MACS),
    )
    for family in FAMILIES:
        yield flow(
            "the agent admits a connection",
            Table.ADMISSION,
            100,
            errand(Errand.ADMIT) | family.any,
            copy("eth_dst", KEY_MARK, 32),
            *restore,
            Commit(_ZONE, KEY_MARK),
            Output(wire.inside),
        )
    turn = (copy("eth_src", MAC, 48), copy("eth_dst", "eth_src", 48), copy(MAC, "eth_dst", 48))
    rule = "the agent tells a client that it is admitted"
    yield flow(rule, Table.ADMISSION, 100, errand(Errand.RECEIPT), *restore, *turn, Output(wire.outside))
