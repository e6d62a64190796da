"""MAC ACLs. A frame is checked with ANSWER at 1, and a rule that denies it sets that to 0.

A routed frame enters addressed to the gateway. It passes there if some destination could be allowed, and the
check on the way out, which has the MACs of both hosts, decides.
"""

from collections.abc import Iterator

from hipwan_controller._pipeline.bridge import GatewayAttachment, LanAttachment, Segment
from hipwan_controller._pipeline.flows import (
    IPV4_TOO_BIG,
    IPV6_TOO_BIG,
    Action,
    Flow,
    Match,
    Resubmit,
    SetField,
    flow,
    match,
)
from hipwan_controller._pipeline.tables import ANSWER, DOMAIN, WHICH_ACL, Table
from hipwan_controller.intent import MacAcl, MacPattern, MacRule, Port, Verdict

AGAIN = 1 << 31
_HIGHEST_PRIORITY = 60000
_EXACT = (1 << 48) - 1
_DOES = {Verdict.ALLOW: (), Verdict.DENY: (SetField(ANSWER, 0),)}

_IPV4, _ARP, _IPV6 = 0x0800, 0x0806, 0x86DD
_BROADCAST = MacPattern(address=_EXACT, mask=_EXACT)
_SOLICITED_NODES = MacPattern(address=0x3333FF000000, mask=0xFFFFFF000000)
_ARP_ANY, _ARP_REPLY = match(eth_type=_ARP), match(eth_type=_ARP, arp_op=2)
_SOLICITATION, _ADVERTISEMENT = (match(eth_type=_IPV6, ip_proto=58, icmpv6_type=kind) for kind in (135, 136))


def check(segment: Segment, lan: LanAttachment | None, *, again: bool) -> tuple[Action, ...]:
    """Apply a port's ACL, or with no port the network's. `again` is for a frame on its way out."""
    if _acl_of(segment, lan) is None:
        return ()
    return SetField(WHICH_ACL, _number(segment, lan) | AGAIN * again), Resubmit(Table.ACL)


def counted_as(network: str, port: Port | None, rule: int | None, *, again: bool) -> str:
    """The words behind the cookie of the flows that count a rule's hits. None is the default."""
    owner = ""
    if port:
        kind = " (trunk)" if port.trunk else f" VLAN {port.vlan}" if port.vlan and port.gateways else ""
        owner = f"port {port.switch}/{port.interface}{kind} in "
    which = f"rule {rule}" if rule else "the default"
    return f"{which} of the MAC ACL of {owner}network {network}{', rechecked' * again}"


def flows(segment: Segment) -> Iterator[Flow]:
    for lan in (None, *{lan.port_id: lan for lan in segment.lans}.values()):
        if acl := _acl_of(segment, lan):
            yield from _compile(segment, lan.port if lan else None, _number(segment, lan), acl)


def _acl_of(segment: Segment, lan: LanAttachment | None) -> MacAcl | None:
    if lan is None:
        return segment.network.mac_acl
    return lan.port.mac_acl if lan.port else None


def _number(segment: Segment, lan: LanAttachment | None) -> int:
    if isinstance(lan, GatewayAttachment):
        return lan.port_id
    return segment.number << 17 | (lan.port_id if lan else 0)


def _compile(segment: Segment, port: Port | None, number: int, acl: MacAcl) -> Iterator[Flow]:
    verdicts = [*(rule.action for rule in acl.rules), acl.default]
    last_denial = max((i for i, verdict in enumerate(verdicts, 1) if verdict is Verdict.DENY), default=0)
    routed = segment.network.routed
    for again in (False, True):
        which = match({WHICH_ACL: number | AGAIN * again, ANSWER: 1})
        # What is not counted needs but one flow for both checks, where they are alike.
        uncounted = which if routed else match({WHICH_ACL: (number, AGAIN - 1), ANSWER: 1})
        blind = routed and not again
        between = _from_only if blind else _between
        words = counted_as(segment.network.name, port, None, again=again)
        yield flow(words, Table.ACL, 0, which, *_DOES[acl.default])
        for position, rule in enumerate(acl.rules, 1):
            priority = _HIGHEST_PRIORITY - 2 * position
            words = counted_as(segment.network.name, port, position, again=again)
            anywhere = rule.vlan is None or routed
            vlan = match() if anywhere else match({DOMAIN: segment.number << 12 | (rule.vlan or 0)})
            ethertype = match() if rule.ethertype is None else match(eth_type=rule.ethertype)
            for src, dst in ((rule.src, rule.dst), (rule.dst, rule.src))[: 1 + rule.both_ways]:
                if not (blind and dst.mask and rule.action is Verdict.DENY):
                    when = which | vlan | between(src, dst) | ethertype
                    yield flow(words, Table.ACL, priority, when, *_DOES[rule.action])
                if rule.action is Verdict.ALLOW and position < last_denial:
                    for sender, receiver, what in _needs(rule, src, dst):
                        needed = uncounted | vlan | between(sender, receiver) | what
                        yield flow(f"a rule of {segment} needs this", Table.ACL, priority - 1, needed)


def _needs(rule: MacRule, src: MacPattern, dst: MacPattern) -> Iterator[tuple[MacPattern, MacPattern, Match]]:
    """What must pass before IP can go from src to dst: asking for the address, the answer, and "too big"."""
    for ethertype, everyone, question, answers in (
        (_IPV4, _BROADCAST, _ARP_ANY, (_ARP_REPLY, IPV4_TOO_BIG)),
        (_IPV6, _SOLICITED_NODES, _SOLICITATION, (_ADVERTISEMENT, IPV6_TOO_BIG)),
    ):
        # Nobody asks for a group address.
        if rule.ethertype in (None, ethertype) and not dst.address & 1 << 40:
            yield src, everyone, question
            if rule.ethertype:
                yield src, dst, question
            yield from ((dst, src, answer) for answer in answers)


def _from_only(src: MacPattern, _: MacPattern) -> Match:
    return _between(src, MacPattern())


def _between(src: MacPattern, dst: MacPattern) -> Match:
    def text(number: int) -> str:
        return number.to_bytes(6).hex(":")

    return frozenset(
        (
            field,
            text(pattern.address) if pattern.mask == _EXACT else (text(pattern.address), text(pattern.mask)),
        )
        for field, pattern in (("eth_src", src), ("eth_dst", dst))
        if pattern.mask
    )
