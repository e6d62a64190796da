"""MAC ACLs. A frame is checked with ANSWER at 1, and a rule that denies it sets that to 0."""

from collections.abc import Iterator

from hipwan_controller._pipeline.bridge import LanAttachment, Segment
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

_AGAIN = 1 << 31
_HIGHEST_PRIORITY = 60000
_EXACT = (1 << 48) - 1

_IPV4, _ARP, _IPV6 = 0x0800, 0x0806, 0x86DD
_BROADCAST = MacPattern(address=_EXACT, mask=_EXACT)
_SOLICITED_NODES = MacPattern(address=0x3333FF000000, mask=0xFFFFFF000000)
_ARP_ANY, _ARP_REPLY = match(eth_type=_ARP), match(eth_type=_ARP, arp_op=2)
_SOLICITATION, _ADVERTISEMENT = (match(eth_type=_IPV6, ip_proto=58, icmpv6_type=kind) for kind in (135, 136))


def check(segment: Segment, lan: LanAttachment | None, *, again: bool) -> tuple[Action, ...]:
    """Apply a port's ACL, or with no port the network's. `again` is for a frame on its way out."""
    if _acl_of(segment, lan) is None:
        return ()
    return SetField(WHICH_ACL, _number(segment, lan) | _AGAIN * again), Resubmit(Table.ACL)


def counted_as(network: str, port: Port | None, rule: int | None, *, again: bool) -> str:
    """The words behind the cookie of the flows that count a rule's hits. None is the default."""
    owner = f"port {port.switch}/{port.interface}{' (trunk)' * bool(port.trunk)} in " if port else ""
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
    return segment.number << 17 | (lan.port_id if lan else 0)


def _compile(segment: Segment, port: Port | None, number: int, acl: MacAcl) -> Iterator[Flow]:
    def counted(position: int | None, priority: int, when: Match, verdict: Verdict) -> Iterator[Flow]:
        deny = (SetField(ANSWER, 0),) if verdict is Verdict.DENY else ()
        for again in (False, True):
            words = counted_as(segment.network.name, port, position, again=again)
            yield flow(
                words,
                Table.ACL,
                priority,
                match({WHICH_ACL: number | _AGAIN * again, ANSWER: 1}) | when,
                *deny,
            )

    yield from counted(None, 0, match(), acl.default)
    verdicts = [*(rule.action for rule in acl.rules), acl.default]
    last_denial = max((i for i, verdict in enumerate(verdicts, 1) if verdict is Verdict.DENY), default=0)
    either_check = match({WHICH_ACL: (number, _AGAIN - 1), ANSWER: 1})
    for position, rule in enumerate(acl.rules, 1):
        priority = _HIGHEST_PRIORITY - 2 * position
        vlan = match() if rule.vlan is None else match({DOMAIN: segment.number << 12 | rule.vlan})
        ethertype = match() if rule.ethertype is None else match(eth_type=rule.ethertype)
        for src, dst in ((rule.src, rule.dst), (rule.dst, rule.src))[: 1 + rule.both_ways]:
            yield from counted(position, priority, _between(src, dst) | ethertype | vlan, rule.action)
            for needed in (
                _needs(rule, src, dst) if rule.action is Verdict.ALLOW and position < last_denial else ()
            ):
                words = f"{counted_as(segment.network.name, port, position, again=False)} needs this"
                yield flow(words, Table.ACL, priority - 1, either_check | needed | vlan)


def _needs(rule: MacRule, src: MacPattern, dst: MacPattern) -> Iterator[Match]:
    """What must pass before IP can go from src to dst: asking for the address, the answer, and "too big"."""
    for ethertype, everyone, question, answers in (
        (_IPV4, _BROADCAST, _ARP_ANY, (_ARP_REPLY, IPV4_TOO_BIG)),
        (_IPV6, _SOLICITED_NODES, _SOLICITATION, (_ADVERTISEMENT, IPV6_TOO_BIG)),
    ):
        # Nobody asks for a group address.
        if rule.ethertype in (None, ethertype) and not dst.address & 1 << 40:
            yield _between(src, everyone) | question
            if rule.ethertype:
                yield _between(src, dst) | question
            yield from (_between(dst, src) | answer for answer in answers)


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
