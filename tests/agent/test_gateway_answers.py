"""What a gateway answers, and the ICMP errors that a switch sends."""

import tracemalloc
from random import Random

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_Router_Alert
from scapy.layers.inet6 import (
    ICMPv6DestUnreach,
    ICMPv6EchoReply,
    ICMPv6EchoRequest,
    ICMPv6ND_NA,
    ICMPv6ND_NS,
    ICMPv6ND_Redirect,
    ICMPv6ND_RS,
    ICMPv6NDOptDstLLAddr,
    ICMPv6NDOptSrcLLAddr,
    IPv6,
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
)

from hipwan_channel import NAMELESS_IPV4, NAMELESS_IPV6, Errand
from tests.agent.gateway_rig import (
    FAR,
    HOST,
    HOST_MAC,
    LINK_LOCAL,
    MAC,
    NETWORK,
    OFPORT,
    OWN,
    VIRTIO,
    VLAN,
    Rig,
    answer_from,
    datagram,
    frame,
    gateway,
    ip,
)

both_versions = pytest.mark.parametrize("version", [4, 6])
GROUP = "ff02::1:ff00:1"


def ping(source, destination, data=b"odd"):
    echo = ICMPv6EchoRequest(id=7, seq=9, data=data) if ":" in source else ICMP(id=7, seq=9) / data
    return ip(source, destination) / echo


def kind(sent):
    return sent.packet.payload.type, sent.packet.payload.code


@pytest.mark.parametrize("target", [OWN[6], LINK_LOCAL])
def test_a_neighbour_solicitation_is_answered_as_a_router(target):
    asking = ip(HOST[6], GROUP, 255) / ICMPv6ND_NS(tgt=target) / ICMPv6NDOptSrcLLAddr(lladdr=HOST_MAC)
    [sent] = Rig().give(Errand.ASKED, asking)
    expected = ICMPv6ND_NA(tgt=target, R=1, S=1, O=1) / ICMPv6NDOptDstLLAddr(lladdr=MAC)
    assert (sent.errand, sent.place, sent.mac) == (Errand.EMIT, (OFPORT, VLAN), HOST_MAC)
    assert bytes(sent.packet) == bytes(ip(target, HOST[6], 255) / expected)


def test_a_host_that_would_take_the_gateways_address_is_told_so():
    [sent] = Rig().give(Errand.ASKED, ip("::", GROUP, 255) / ICMPv6ND_NS(tgt=OWN[6]))
    assert (sent.mac, sent.packet.dst, sent.packet.tgt) == ("33:33:00:00:00:01", "ff02::1", OWN[6])
    assert (sent.packet.R, sent.packet.S) == (1, 0)


@pytest.mark.parametrize(
    "asking",
    [
        ip(HOST[6], GROUP, 254) / ICMPv6ND_NS(tgt=OWN[6]),
        ip(HOST[6], GROUP, 255) / ICMPv6ND_NS(tgt=OWN[6], cksum=1),
        ip(HOST[6], GROUP, 255) / ICMPv6ND_NS(tgt=OWN[6], code=1),
        ip(HOST[6], GROUP, 255) / ICMPv6ND_NS(tgt="2001:db8:1::2"),
        ip(HOST[6], GROUP, 255) / ICMPv6ND_NS(tgt=OWN[6]) / ICMPv6NDOptSrcLLAddr(len=0),
        ip(HOST[6], GROUP, 255) / ICMPv6ND_NS(tgt=OWN[6]) / ICMPv6NDOptSrcLLAddr(len=2),
        ip("::", GROUP, 255) / ICMPv6ND_NS(tgt=OWN[6]) / ICMPv6NDOptSrcLLAddr(),
        ip("::", OWN[6], 255) / ICMPv6ND_NS(tgt=OWN[6]),
        ip("ff02::1", GROUP, 255) / ICMPv6ND_NS(tgt=OWN[6]),
    ],
)
def test_an_invalid_solicitation_is_ignored(asking):
    assert Rig().give(Errand.ASKED, asking) == []


def test_a_gateway_without_ipv6_has_no_link_local_address():
    asking = ip("fe80::9", GROUP, 255) / ICMPv6ND_NS(tgt=LINK_LOCAL)
    assert Rig(gateway("198.18.1.1/24")).give(Errand.ASKED, asking) == []


@both_versions
@pytest.mark.parametrize(
    ("errand", "senders", "way"),
    [
        (Errand.ASKED, HOST, (Errand.EMIT, (OFPORT, VLAN))),
        (Errand.VISITING, FAR, (Errand.ROUTE, (0, NETWORK))),
    ],
)
def test_ping_is_answered_the_way_that_it_came(version, errand, senders, way):
    [sent] = Rig().give_raw(frame(errand, ping(senders[version], OWN[version])) + b"padding")
    reply = ICMP(type=0, id=7, seq=9) / b"odd" if version == 4 else ICMPv6EchoReply(id=7, seq=9, data=b"odd")
    assert (sent.errand, sent.place) == way
    assert bytes(sent.packet) == bytes(ip(OWN[version], senders[version]) / reply)


def test_a_link_local_address_answers_only_its_own_lan():
    assert Rig().give(Errand.ASKED, ping("fe80::9", LINK_LOCAL))[0].packet.src == LINK_LOCAL
    assert Rig().give(Errand.VISITING, ping(FAR[6], LINK_LOCAL)) == []


def test_a_wrong_checksum_counts_unless_it_is_unfinished():
    request = ip(HOST[4], OWN[4]) / ICMP(chksum=1)
    assert Rig().give(Errand.ASKED, request) == []
    [sent] = Rig().give(Errand.ASKED, request, virtio=VIRTIO.pack(1, 0, 0, 0, 34, 2))
    assert kind(sent) == (0, 0)


@pytest.mark.parametrize(
    ("packet", "mac"),
    [
        (ping(HOST[4], "198.18.1.255"), HOST_MAC),
        (ping("198.18.1.255", OWN[4]), HOST_MAC),
        (ping(OWN[4], OWN[4]), HOST_MAC),
        (ping(HOST[4], OWN[4]), "01:00:5e:00:00:01"),
        (IP(src=HOST[4], dst=OWN[4], flags="MF") / ICMP(), HOST_MAC),
        (ip(HOST[6], OWN[6]) / ICMPv6EchoReply(), HOST_MAC),
    ],
)
def test_only_a_whole_request_from_one_host_to_the_gateway_is_answered(packet, mac):
    assert Rig().give(Errand.ASKED, packet, mac=mac) == []


@pytest.mark.parametrize(
    ("packet", "expected"),
    [
        (ip(FAR[4], OWN[4], 1) / UDP(), (3, 3)),
        (ip(FAR[4], OWN[4]) / TCP(), (3, 3)),
        (IP(src=FAR[4], dst=OWN[4], proto=253) / bytes(8), (3, 2)),
        (ip(FAR[6], OWN[6], 1) / UDP(), (1, 4)),
        (IPv6(src=FAR[6], dst=OWN[6], nh=253) / bytes(8), (1, 4)),
    ],
)
def test_a_traceroute_to_a_gateway_ends_there(packet, expected):
    [sent] = Rig().give(Errand.VISITING, packet)
    assert (sent.errand, kind(sent)) == (Errand.ROUTE, expected)
    assert (sent.packet.src, sent.packet.dst) == (packet.dst, packet.src)


@pytest.mark.parametrize(("version", "expected", "size"), [(4, (11, 0), 576), (6, (3, 0), 1280)])
def test_time_exceeded_quotes_as_much_as_is_allowed(version, expected, size):
    packet = datagram(HOST[version], FAR[version], Random(1).randbytes(1400), ttl=1)
    [sent] = Rig().give(Errand.EXPIRED, packet)
    assert (sent.errand, sent.place, kind(sent)) == (Errand.ROUTE, (0, NETWORK), expected)
    assert (sent.packet.src, sent.packet.dst, len(sent.packet)) == (OWN[version], HOST[version], size)
    assert bytes(sent.packet.payload)[8:] == bytes(packet)[: len(sent.packet.payload) - 8]


@pytest.mark.parametrize(
    ("source", "destination", "speaker"),
    [
        ("198.18.3.9", "198.18.2.9", "198.18.3.1"),
        (FAR[4], "198.18.2.9", "198.18.2.1"),
        (FAR[4], "198.19.0.1", "198.18.1.1"),
        (FAR[6], HOST[6], str(NAMELESS_IPV6)),
    ],
)
def test_time_exceeded_comes_from_the_nearest_address(source, destination, speaker):
    rig = Rig(gateway("198.18.1.1/24", "198.18.2.1/24", "198.18.3.1/24"))
    assert rig.give(Errand.EXPIRED, datagram(source, destination))[0].packet.src == speaker


@pytest.mark.parametrize(
    ("version", "source", "expected"), [(4, NAMELESS_IPV4, (3, 0)), (6, NAMELESS_IPV6, (1, 0))]
)
def test_a_hub_without_gateways_says_that_there_is_no_route(version, source, expected):
    rig = Rig()
    rig.router.set_gateways((), rig.now)
    [sent] = rig.give(Errand.UNROUTABLE, datagram(HOST[version], FAR[version]), ofport=0, vlan=4000)
    assert (sent.errand, sent.place, kind(sent)) == (Errand.ROUTE, (0, 4000), expected)
    assert (sent.packet.src, sent.packet.dst) == (str(source), HOST[version])


@pytest.mark.parametrize(
    "packet",
    [
        ip(HOST[4], FAR[4]) / ICMP(type=3),
        ip(HOST[4], FAR[4]) / ICMP(type=5),
        IP(src=HOST[4], dst=FAR[4], options=IPOption_Router_Alert()) / ICMP(type=11),
        IP(src=HOST[4], dst=FAR[4], proto=17, frag=1) / bytes(8),
        IP(src=HOST[4], dst=FAR[4], chksum=1) / UDP(),
        *(datagram(HOST[4], to) for to in ("224.0.0.9", "255.255.255.255", "198.18.1.255")),
        *(datagram(by, FAR[4]) for by in ("0.0.0.0", "127.0.0.1", "224.0.0.9", "240.0.0.1", "198.18.1.255")),
        ip(HOST[6], FAR[6]) / ICMPv6DestUnreach(),
        ip(HOST[6], FAR[6]) / ICMPv6ND_Redirect(),
        ip(HOST[6], FAR[6]) / IPv6ExtHdrHopByHop() / IPv6ExtHdrDestOpt() / ICMPv6DestUnreach(),
        ip(HOST[6], FAR[6]) / IPv6ExtHdrFragment(nh=17, offset=1) / bytes(8),
        datagram(HOST[6], "ff05::2"),
        *(datagram(by, FAR[6]) for by in ("::", "ff02::1", "fe80::9")),
    ],
)
def test_some_packets_never_cause_an_error(packet):
    assert Rig().give(Errand.EXPIRED, packet) == []


@pytest.mark.parametrize(
    "packet",
    [
        ping(HOST[4], FAR[4]),
        ping(HOST[6], FAR[6]),
        IP(src=HOST[4], dst=FAR[4], flags="MF") / UDP(),
        ip(HOST[6], FAR[6]) / IPv6ExtHdrDestOpt() / IPv6ExtHdrFragment(m=1) / ICMPv6EchoRequest(),
    ],
)
def test_queries_and_first_fragments_do(packet):
    assert len(Rig().give(Errand.EXPIRED, packet)) == 1


def test_one_recipient_gets_a_burst_and_then_a_trickle_at_no_cost_to_others():
    rig, flood = Rig(), frame(Errand.EXPIRED, datagram(HOST[4], FAR[4]))
    assert sum(len(rig.give_raw(flood)) for _ in range(2000)) == 30
    assert rig.give(Errand.EXPIRED, datagram("198.18.1.10", FAR[4]))
    assert rig.give(Errand.UNROUTABLE, datagram(HOST[4], FAR[4]), ofport=0, vlan=NETWORK + 1)
    rig.run(1)
    assert sum(len(rig.give_raw(flood)) for _ in range(100)) == 20


def test_countless_recipients_share_one_limit_and_bounded_memory():
    rig, model = Rig(), frame(Errand.EXPIRED, datagram(HOST[6], FAR[6]))
    tracemalloc.start()
    try:
        sent = sum(len(rig.give_raw(model[:42] + n.to_bytes(4) + model[46:])) for n in range(1, 20_000))
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert sent == 500
    assert kept < 3 * 2**20


@pytest.mark.parametrize("seed", range(3))
def test_damaged_frames_raise_nothing_and_only_sound_ones_come_out(seed):
    random, rig = Random(seed), Rig(gateway(advertises=True), carrier={OFPORT})
    packets = [
        *(make(HOST[v], to[v]) for v in (4, 6) for make in (ping, datagram) for to in (OWN, FAR)),
        *(each for v in (4, 6) for each in (datagram(FAR[v], HOST[v]), answer_from(HOST[v]))),
        ip(HOST[6], GROUP, 255) / ICMPv6ND_NS(tgt=OWN[6]) / ICMPv6NDOptSrcLLAddr(),
        ip(HOST[6], "ff02::2", 255) / ICMPv6ND_RS() / ICMPv6NDOptSrcLLAddr(),
        ip(HOST[6], FAR[6]) / IPv6ExtHdrHopByHop() / IPv6ExtHdrFragment() / ICMPv6EchoRequest(),
    ]
    models, sent = [frame(errand, packet) for errand in Errand for packet in packets], []
    for model in models:
        for length in range(len(model)):
            sent += rig.give_raw(model[:length])
    for _ in range(30_000):
        damaged = bytearray(random.choice(models))
        # An unfinished checksum lets damage get past that check.
        damaged[0] = random.randrange(2)
        for _ in range(random.randrange(1, 4)):
            value = random.choice((0, 1, 8, 44, 51, 58, 255, random.randrange(256)))
            damaged[random.randrange(10, len(damaged))] = value
        sent += rig.give_raw(bytes(damaged)) + rig.run(0.01)
    assert {each.errand for each in sent} == {Errand.EMIT, Errand.RELEASE, Errand.ROUTE}
    for each in random.sample([each for each in sent if each.errand is Errand.ROUTE], 100):
        assert kind(each)[0] in {4: (0, 3, 11), 6: (1, 3, 129)}[each.packet.version]
