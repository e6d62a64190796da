"""What a gateway says unasked, and when it keeps silent."""

from itertools import pairwise

import pytest
from scapy.layers.inet6 import (
    ICMPv6ND_NA,
    ICMPv6ND_RA,
    ICMPv6ND_RS,
    ICMPv6NDOptPrefixInfo,
    ICMPv6NDOptSrcLLAddr,
)
from scapy.layers.l2 import ARP

from hipwan_channel import Errand
from tests.agent.gateway_rig import (
    BROADCAST,
    FAR,
    HOST,
    LINK_LOCAL,
    MAC,
    OFPORT,
    OWN,
    Rig,
    datagram,
    gateway,
    ip,
)

SOLICITATION = ip("::", "ff02::2", 255) / ICMPv6ND_RS()


def only(layer, sent):
    return [each for each in sent if layer in each.packet]


def prefixes(sent):
    options = (o for o in sent.packet.iterpayloads() if isinstance(o, ICMPv6NDOptPrefixInfo))
    return [(f"{o.prefix}/{o.prefixlen}", o.L, o.A, o.validlifetime, o.preferredlifetime) for o in options]


def settled(*addresses, **keys):
    rig = Rig(gateway(*addresses, **keys), carrier={OFPORT})
    rig.run(20)
    return rig


def test_a_new_gateway_announces_each_address_a_few_times():
    sent = Rig(carrier={OFPORT}).run(1000)
    assert [(s.mac, s.packet.hwsrc, s.packet.psrc, s.packet.pdst) for s in only(ARP, sent)] == [
        (BROADCAST, MAC, OWN[4], OWN[4])
    ] * 4
    told = [(p.tgt, p.dst, p.R, p.S, p.O, p.lladdr) for p in (s.packet for s in only(ICMPv6ND_NA, sent))]
    assert sorted(told) == [(own, "ff02::1", 1, 0, 1, MAC) for own in (OWN[6], LINK_LOCAL) for _ in range(4)]
    assert len(sent) == 12


def test_it_does_so_again_when_its_carrier_returns_and_not_otherwise():
    rig = settled()
    rig.router.set_gateways([gateway()], rig.now)
    rig.router.set_links({OFPORT, 9}, (), rig.now)
    assert rig.run(20) == []
    rig.router.set_links((), (), rig.now)
    rig.router.set_links({OFPORT}, (), rig.now)
    assert len(only(ARP, rig.run(20))) == 4


def test_a_guarded_gateway_speaks_only_while_its_gate_is_open():
    rig = Rig(guarded := gateway(guarded=True, advertises=True), carrier={OFPORT})

    def provoke():
        asked = rig.give(Errand.ASKED, datagram(HOST[4], OWN[4]))
        return asked + rig.give(Errand.UNRESOLVED, datagram(FAR[4], HOST[4]))

    assert provoke() + rig.run(300) == []
    rig.router.set_links({OFPORT}, {(guarded.domain, OFPORT)}, rig.now)
    assert len(rig.run(0)) == 4
    assert len(provoke()) == 2
    rig.router.set_links({OFPORT}, (), rig.now)
    assert provoke() + rig.run(300) == []
    rig.router.set_gateways((), rig.now)
    assert rig.take() == []


def test_an_advertisement_offers_each_prefix_and_addresses_only_in_a_64():
    own = gateway(f"{OWN[4]}/24", f"{OWN[6]}/64", "2001:db8:1::2/64", "2001:db8:2::1/80", advertises=True)
    [sent] = only(ICMPv6ND_RA, Rig(own, carrier={OFPORT}).run(0))
    packet = sent.packet
    assert (sent.mac, packet.src, packet.dst, packet.hlim) == (
        "33:33:00:00:00:01",
        LINK_LOCAL,
        "ff02::1",
        255,
    )
    assert (packet.routerlifetime, packet[ICMPv6NDOptSrcLLAddr].lladdr) == (1800, MAC)
    assert prefixes(sent) == [
        ("2001:db8:1::/64", 1, 1, 86400, 14400),
        ("2001:db8:2::/80", 1, 0, 86400, 14400),
    ]


def test_many_prefixes_take_several_advertisements():
    own = gateway(*(f"2001:db8:{n}::1/64" for n in range(50)), advertises=True)
    sent = only(ICMPv6ND_RA, Rig(own, carrier={OFPORT}).run(0))
    assert max(len(each.packet) for each in sent) <= 1280
    assert len({prefix for each in sent for prefix in prefixes(each)}) == 50


def test_advertisements_are_quick_at_first_and_then_slow_and_jittered():
    sent = only(ICMPv6ND_RA, Rig(gateway(advertises=True), carrier={OFPORT}).run(3000))
    pauses = [later.at - sooner.at for sooner, later in pairwise(sent)]
    assert pauses[:2] == [4, 4]
    assert all(150 <= pause <= 250 for pause in pauses[2:])
    assert len({round(pause) for pause in pauses[2:]}) > 5


def test_solicitations_are_answered_soon_but_three_seconds_apart():
    rig, sent = settled(advertises=True), []
    start = rig.now
    for _ in range(200):
        sent += rig.give(Errand.ASKED, SOLICITATION) + rig.run(0.1)
    assert len(only(ICMPv6ND_RA, sent)) >= 6
    assert sent[0].at - start <= 0.5
    assert all(3 <= later.at - sooner.at <= 3.5 for sooner, later in pairwise(sent))


@pytest.mark.parametrize(
    ("rig", "asking"),
    [
        (lambda: settled(), SOLICITATION),
        (lambda: settled(f"{OWN[4]}/24", advertises=True), SOLICITATION),
        (lambda: settled(advertises=True), ip("fe80::9", "ff02::2", 64) / ICMPv6ND_RS()),
    ],
)
def test_a_solicitation_needs_an_advertising_gateway_on_its_own_link(rig, asking):
    rig = rig()
    assert rig.give(Errand.ASKED, asking) + rig.run(10) == []


@pytest.mark.parametrize(
    ("successors", "expected"),
    [
        ([gateway()], [(0, [])]),
        ([], [(0, [("2001:db8:1::/64", 1, 1, 0, 0)])]),
        ([gateway(advertises=True, mac=b"\x02other")], [(0, [])]),
        ([gateway("2001:db8:2::1/64", advertises=True)], [(1800, [("2001:db8:1::/64", 1, 1, 0, 0)])]),
        ([gateway(f"{OWN[6]}/64", advertises=True)], []),
    ],
)
def test_what_is_no_longer_offered_is_taken_back_at_once(successors, expected):
    rig = settled(advertises=True)
    rig.router.set_gateways(successors, rig.now)
    assert [(sent.packet.routerlifetime, prefixes(sent)) for sent in rig.take()] == expected
