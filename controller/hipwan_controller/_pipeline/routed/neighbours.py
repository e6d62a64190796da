"""Learning the MAC addresses of a gateway's hosts from their ARP and neighbour discovery, in the switch."""

from collections.abc import Iterator
from ipaddress import IPv6Network

from hipwan_channel import LOCAL_COOKIE, NEIGHBOUR_LIFETIME, LocalTable
from hipwan_controller._pipeline.bridge import Bridge, GatewayAttachment, RoutedSegment
from hipwan_controller._pipeline.flows import (
    GROUP_ADDRESS,
    Action,
    Bits,
    Flow,
    Learn,
    Match,
    Move,
    Resubmit,
    SetField,
    ask,
    copy,
    flow,
    match,
)
from hipwan_controller._pipeline.ip import V4, V6, Address, Prefix
from hipwan_controller._pipeline.learning import NOTE_FULL
from hipwan_controller._pipeline.tables import ANSWER, DOMAIN, MAC, NEXT_HOP, PORT, Table

ARP = match(eth_type=0x0806)
SOLICITATION, ADVERTISEMENT = (V6.icmp(kind) | match(icmpv6_code=0, nw_ttl=255) for kind in (135, 136))

_LINK_LOCAL = IPv6Network("fe80::/64")
_NO_MAC = "00:00:00:00:00:00"
_WORD = (1 << 32) - 1


def next_hop_is(address: Address) -> tuple[Action, ...]:
    return tuple(SetField(register, word) for register, word in _words(int(address)))


def next_hop_from(field: str, version: int) -> tuple[Action, ...]:
    if version == 4:
        return *(SetField(register, 0) for register in NEXT_HOP[:3]), copy(field, NEXT_HOP[3], 32)
    return tuple(
        Move(Bits(field, 32, 96 - 32 * i), Bits(register, 32)) for i, register in enumerate(NEXT_HOP)
    )


def flows(bridge: Bridge) -> Iterator[Flow]:
    def teach(when: Match, priority: int, address: str, mac: str, version: int = 6) -> Flow:
        who = (*next_hop_from(address, version), copy(mac, MAC, 48))
        lesson = (*who, *ask(Table.NEIGHBOUR, ANSWER), Resubmit(Table.OWN))
        return flow("a host says where it is", Table.GATEWAY, priority, when, *lesson)

    yield teach(ARP, 100, "arp_spa", "arp_sha", version=4)
    yield teach(SOLICITATION, 100, "ipv6_src", "ipv6_nd_sll")
    yield teach(ADVERTISEMENT, 100, "ipv6_nd_target", "ipv6_nd_tll")
    # The answer to a unicast solicitation may leave the option out (RFC 4861 §4.4).
    yield teach(ADVERTISEMENT | match(ipv6_nd_tll=_NO_MAC), 110, "ipv6_nd_target", "eth_src")
    group = int(GROUP_ADDRESS[0].replace(":", ""), 16)
    for impossible in (0, (group, group)):
        yield flow("no host has this MAC", Table.NEIGHBOUR, 200, match({MAC: impossible}))
    yield flow("the port has reached its mac_limit", Table.NEIGHBOUR_ROOM, 100, match({ANSWER: 0}), NOTE_FULL)
    heard_of = Learn(
        table=LocalTable.HEARD_OF,
        cookie=LOCAL_COOKIE,
        matches=((Bits("eth_type", 16), V4.ethertype), (Bits(V4.dst, 32), Bits(NEXT_HOP[3], 32))),
        loads=((Bits(ANSWER, 16), 1),),
        hard_timeout=NEIGHBOUR_LIFETIME,
    )
    yield flow("an IPv4 host has been heard of", Table.NEIGHBOUR_ROOM, 0, ARP, heard_of)
    for segment, lan in bridge.gateways():
        yield from _learning(segment, lan)


def _learning(segment: RoutedSegment, lan: GatewayAttachment) -> Iterator[Flow]:
    learn = Learn(
        table=LocalTable.NEIGHBOURS,
        cookie=LOCAL_COOKIE | segment.number << 32 | lan.port_id,
        matches=tuple((Bits(register, 32), Bits(register, 32)) for register in (DOMAIN, PORT, *NEXT_HOP)),
        loads=((Bits("eth_dst", 48), Bits(MAC, 48)), (Bits(ANSWER, 16), 1)),
        hard_timeout=NEIGHBOUR_LIFETIME,
        limit=lan.port.mac_limit,
        result=ANSWER,
    )
    subnets = {gateway.network for gateway in lan.port.gateways}
    for subnet in sorted(subnets | {_LINK_LOCAL for s in subnets if s.version == 6}, key=str):
        yield flow(
            f"{segment} learns the hosts on {lan.name}",
            Table.NEIGHBOUR,
            100,
            match({DOMAIN: lan.domain, PORT: lan.ofport}) | _next_hop_in(subnet),
            learn,
            Resubmit(Table.NEIGHBOUR_ROOM),
        )


def _next_hop_in(subnet: Prefix) -> Match:
    masks = _words(~int(subnet.hostmask))
    return frozenset(
        (register, word if mask == _WORD else (word, mask))
        for (register, word), (_, mask) in zip(_words(int(subnet.network_address)), masks, strict=True)
        if mask
    )


def _words(number: int) -> Iterator[tuple[str, int]]:
    return ((register, number >> 96 - 32 * i & _WORD) for i, register in enumerate(NEXT_HOP))
