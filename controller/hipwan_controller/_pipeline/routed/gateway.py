"""What a gateway does with its LAN's frames: answers them, gives them to the agent, or routes them."""

from collections.abc import Iterator

from hipwan_channel import Errand
from hipwan_controller._pipeline import acl
from hipwan_controller._pipeline.bridge import Bridge, GatewayAttachment, RoutedSegment
from hipwan_controller._pipeline.flows import (
    GROUP_ADDRESS,
    Action,
    DecrementTtl,
    Flow,
    Match,
    Resubmit,
    SetField,
    copy,
    flow,
    match,
)
from hipwan_controller._pipeline.ip import FAMILIES, V6, going_to
from hipwan_controller._pipeline.meters import Meters
from hipwan_controller._pipeline.routed.addresses import ANY_ATTEMPT, GATEWAY_MADE, attempt
from hipwan_controller._pipeline.routed.errands import Allowance, allowance, to_agent
from hipwan_controller._pipeline.routed.neighbours import ADVERTISEMENT, ARP, SOLICITATION
from hipwan_controller._pipeline.routed.origins import CHECK_ORIGIN
from hipwan_controller._pipeline.tables import ANSWER, DOMAIN, FROM, Table

_ROUTER_SOLICITATION = V6.icmp(133)


def flows(bridge: Bridge, meters: Meters) -> Iterator[Flow]:
    yield flow("a MAC ACL has denied this frame", Table.GATEWAY, 400, match({ANSWER: 0}))
    for source in (GROUP_ADDRESS, GATEWAY_MADE, ANY_ATTEMPT):
        yield flow("no host has this source", Table.GATEWAY, 300, match(eth_src=source))
    yield flow(
        "the frame teaches nothing", Table.GATEWAY, 0, match(), SetField(ANSWER, 0), Resubmit(Table.OWN)
    )
    yield flow("the frame is not for the gateway", Table.OWN, 0, match())
    for family in FAMILIES:
        onward = (DecrementTtl(), Resubmit(Table.ROUTES))
        yield flow("the first gateway counts as a hop", Table.FIRST_HOP, 0, family.any, *onward)
    for segment, lan in bridge.gateways():
        yield _entry(segment, lan, meters)
        yield from _own(segment, lan, meters)


def _entry(segment: RoutedSegment, lan: GatewayAttachment, meters: Meters) -> Flow:
    is_open = match({ANSWER: 1}) if lan.guarded else match()
    return flow(
        f"{segment} takes frames from {lan.name}",
        Table.LAN_ENTRY,
        100,
        match({DOMAIN: lan.domain, FROM: lan.ofport}) | is_open,
        SetField(ANSWER, 1),
        *acl.check(segment, lan, again=False),
        *acl.check(segment, None, again=False),
        Resubmit(Table.GATEWAY),
        meter=meters.bits(f"into {segment.number} from {lan.port_id}", lan.port.rate_limit),
    )


def _own(segment: RoutedSegment, lan: GatewayAttachment, meters: Meters) -> Iterator[Flow]:
    here, to_us = match({DOMAIN: lan.domain, FROM: lan.ofport}), match(eth_dst=lan.mac_text)
    discovery, icmp = (allowance(meters, kind, lan) for kind in (Allowance.DISCOVERY, Allowance.ICMP))
    gateway = f"the gateway of {segment} on {lan.name}"
    asked = to_agent(Errand.ASKED, lan)

    def discover(what: str, when: Match, *actions: Action) -> Flow:
        return flow(f"{gateway} {what}", Table.OWN, 300, here | when, *actions, meter=discovery)

    yield flow(f"{gateway} ignores itself", Table.GATEWAY, 300, here | match(eth_src=lan.mac_text))
    for answer in (ARP | match(arp_op=2) | to_us, ADVERTISEMENT):
        yield discover("has found a host", answer | match({ANSWER: 1}), *to_agent(Errand.HEARD, lan))
    if lan.port.router_advertisements:
        yield discover("advertises itself", _ROUTER_SOLICITATION, *asked)
    for address in lan.addresses:
        if address.version == 4:
            request = ARP | match(arp_op=1, arp_tpa=str(address))
            yield discover("answers ARP", request, *_arp_reply(lan.mac_text, str(address)))
        else:
            # The kernel's datapath cannot write an advertisement's flags and option.
            yield discover("answers solicitations", SOLICITATION | match(ipv6_nd_target=str(address)), *asked)
        yield flow(f"{gateway} answers", Table.OWN, 200, here | to_us | going_to(address), *asked, meter=icmp)
    for family in FAMILIES:
        start = (SetField("eth_dst", attempt(0)), *CHECK_ORIGIN)
        yield flow(f"{gateway} routes", Table.OWN, 100, here | to_us | family.any, *start)
        for ttl in (0, 1):
            yield flow(
                f"the TTL runs out at {gateway}",
                Table.FIRST_HOP,
                100,
                here | family.any | match(nw_ttl=ttl),
                *to_agent(Errand.EXPIRED, lan),
                meter=icmp,
            )


def _arp_reply(mac: str, address: str) -> tuple[Action, ...]:
    return (
        copy("eth_src", "eth_dst", 48),
        SetField("arp_op", 2),
        copy("arp_sha", "arp_tha", 48),
        copy("arp_spa", "arp_tpa", 32),
        SetField("arp_sha", mac),
        SetField("arp_spa", address),
        SetField(ANSWER, 1),
        Resubmit(Table.LEAVE),
    )
