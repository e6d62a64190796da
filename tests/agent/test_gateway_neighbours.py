"""Finding a next hop without losing its packets, and keeping it."""

from collections import Counter
from ipaddress import ip_address

import pytest
from scapy.layers.inet6 import ICMPv6ND_NS, ICMPv6NDOptSrcLLAddr
from scapy.layers.l2 import ARP

from hipwan_agent._gateway import REVIEW_INTERVAL, Neighbour
from hipwan_channel import Errand
from tests.agent.gateway_rig import (
    BROADCAST,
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
EVERYONE = {4: BROADCAST, 6: "33:33:ff:00:00:09"}


def asker_and_asked(sent):
    packet = sent.packet
    return (packet.psrc, packet.pdst) if ARP in packet else (packet.src, packet.tgt)


def scan(rig, sender, targets, size=0):
    """One datagram to each of these hosts of the /64."""
    model = frame(Errand.UNRESOLVED, datagram(sender, "2001:db8:1::1:0:0", bytes(size)))
    return [sent for n in targets for sent in rig.give_raw(model[:60] + n.to_bytes(4) + model[64:])]


def reaches(rig, sender, host):
    rig.give(Errand.UNRESOLVED, datagram(sender, host))
    return [sent.errand for sent in rig.give(Errand.HEARD, answer_from(host))] == [Errand.RELEASE]


@both_versions
def test_held_packets_are_released_in_order_when_the_host_answers(version):
    rig, packets = Rig(), [datagram(FAR[version], HOST[version], bytes([n])) for n in range(3)]
    [asked] = [sent for packet in packets for sent in rig.give(Errand.UNRESOLVED, packet)]
    question = {
        4: ARP(hwsrc=MAC, psrc=OWN[4], pdst=HOST[4]),
        6: ip(OWN[6], "ff02::1:ff00:9", 255) / ICMPv6ND_NS(tgt=HOST[6]) / ICMPv6NDOptSrcLLAddr(lladdr=MAC),
    }
    assert (asked.errand, asked.place, asked.mac) == (Errand.EMIT, (OFPORT, VLAN), EVERYONE[version])
    assert bytes(asked.packet) == bytes(question[version])
    released = rig.give(Errand.HEARD, answer_from(HOST[version]))
    assert [sent.raw for sent in released] == [frame(Errand.RELEASE, packet) for packet in packets]
    assert rig.run(10) == []


def test_a_held_packet_keeps_its_own_offloads():
    rig, virtio = Rig(), VIRTIO.pack(1, 1, 54, 1448, 34, 16)
    rig.give(Errand.UNRESOLVED, packet := datagram(FAR[4], HOST[4]), virtio=virtio)
    assert rig.give(Errand.HEARD, answer_from(HOST[4]))[0].raw == frame(Errand.RELEASE, packet, virtio=virtio)


@pytest.mark.parametrize(("version", "expected"), [(4, (3, 1)), (6, (1, 3))])
def test_three_unanswered_questions_end_in_host_unreachable(version, expected):
    rig, packet = Rig(), datagram(FAR[version], HOST[version])
    start, sent = rig.now, rig.give(Errand.UNRESOLVED, packet) + rig.run(10)
    assert [(each.at - start, each.errand) for each in sent] == [
        *((at, Errand.EMIT) for at in range(3)),
        (3, Errand.ROUTE),
    ]
    error = sent[-1].packet
    assert (error.src, error.dst, (error.type, error.code)) == (OWN[version], FAR[version], expected)
    assert bytes(error).endswith(bytes(packet))
    assert rig.give(Errand.HEARD, answer_from(HOST[version])) == []


def test_a_packet_from_a_stale_flow_is_released_at_once_but_not_for_ever():
    rig, packet = Rig(), datagram(FAR[4], HOST[4])
    rig.give(Errand.HEARD, answer_from(HOST[4]))
    rig.run(1.5)
    assert [sent.errand for sent in rig.give(Errand.UNRESOLVED, packet)] == [Errand.RELEASE]
    rig.run(1)
    assert [sent.errand for sent in rig.give(Errand.UNRESOLVED, packet)] == [Errand.EMIT]


def test_the_same_address_in_another_network_is_another_host():
    rig = Rig(gateway(), gateway(number=NETWORK + 1, vlan=VLAN + 1))
    rig.give(Errand.UNRESOLVED, datagram(FAR[4], HOST[4]))
    assert rig.give(Errand.HEARD, answer_from(HOST[4]), vlan=VLAN + 1) == []
    assert len(rig.give(Errand.HEARD, answer_from(HOST[4]))) == 1


@pytest.mark.parametrize(
    ("destination", "expected"),
    [
        ("198.18.2.7", [("198.18.2.1", "198.18.2.7")]),
        ("198.18.2.200", [("198.18.1.1", "198.18.1.3")]),
        ("198.18.77.1", [("198.18.2.1", "198.18.2.2")]),
        ("198.19.0.1", [("198.18.1.1", "198.18.1.2")]),
        ("198.18.3.1", [("198.18.3.0", "198.18.3.1")]),
        ("2001:db8:7::1", [(LINK_LOCAL, "fe80::2")]),
        ("2001:db8:8::1", []),
        ("198.18.1.255", []),
        ("198.18.1.0", []),
        ("198.18.1.1", []),
    ],
)
def test_the_next_hop_is_that_of_the_longest_match(destination, expected):
    routes = {
        "0.0.0.0/0": "198.18.1.2",
        "198.18.0.0/16": "198.18.2.2",
        "198.18.2.128/25": "198.18.1.3",
        "2001:db8:7::/48": "fe80::2",
    }
    rig = Rig(gateway("198.18.1.1/24", "198.18.2.1/24", "198.18.3.0/31", f"{OWN[6]}/64", routes=routes))
    sent = rig.give(Errand.UNRESOLVED, datagram(FAR[ip_address(destination).version], destination))
    assert list(map(asker_and_asked, sent)) == expected


def test_a_full_queue_keeps_its_first_packets():
    rig = Rig()
    for n in range(70):
        rig.give(Errand.UNRESOLVED, datagram(FAR[4], HOST[4], bytes([n])))
    assert [sent.raw[-1] for sent in rig.give(Errand.HEARD, answer_from(HOST[4]))] == list(range(64))


def test_a_scan_makes_little_noise_and_starves_nobody():
    rig = Rig()
    assert len(scan(rig, FAR[6], range(20_000))) == 256
    assert reaches(rig, "2001:db8:200::8", HOST[6])
    assert Counter(sent.errand for sent in rig.run(3)) == {Errand.EMIT: 512, Errand.ROUTE: 30}
    assert len(scan(rig, FAR[6], range(1000))) == 256


def test_many_scans_leave_room_for_a_modest_sender_and_no_more_than_the_limit():
    rig = Rig()

    def scans(senders):
        return sum(len(scan(rig, f"2001:db8:9::{n}", range(300 * n, 300 * n + 300))) for n in senders)

    first = scans(range(1, 20))
    assert reaches(rig, FAR[6], HOST[6])
    assert first + scans(range(20, 100)) == 1024


def test_held_bytes_are_bounded_for_each_sender_and_for_all():
    rig = Rig()
    held = [len(scan(rig, f"2001:db8:9::{n}", range(50 * n, 50 * n + 50), 60_000)) for n in range(1, 10)]
    assert (max(held), sum(held)) == (2**20 // 60_600, 3 * 2**20 // 60_600)
    assert reaches(rig, FAR[6], HOST[6])
    rig.run(3)
    assert len(scan(rig, FAR[6], range(50), 60_000)) == max(held)


def test_a_backlog_is_worked_off_a_little_at_a_time():
    rig = Rig()
    scan(rig, FAR[6], range(256))
    rig.router.expire(rig.now + 1)
    assert 0 < len(rig.take()) <= 64
    assert rig.router.deadline() == rig.now + 1


def test_what_was_held_for_a_gateway_goes_with_it_and_with_no_other():
    rig = Rig(gateway(), gateway(vlan=0))
    for vlan in (0, VLAN):
        rig.give(Errand.UNRESOLVED, datagram(FAR[4], HOST[4]), vlan=vlan)
    rig.router.set_gateways([gateway()], rig.now)
    assert [sent.place for sent in rig.run(1)] == [(OFPORT, VLAN)]


def neighbour(address, *, used=1, learned=35):
    mac = bytes.fromhex(HOST_MAC.replace(":", ""))
    return Neighbour(gateway().domain, OFPORT, ip_address(address), mac, used, learned)


def round_of(rig, *neighbours):
    gone = rig.router.review(neighbours, rig.now)
    return gone, rig.run(REVIEW_INTERVAL)


def test_only_neighbours_that_are_used_and_unconfirmed_are_asked():
    idle, fresh = neighbour("198.18.1.7", used=60, learned=200), neighbour("198.18.1.8", learned=29)
    _, sent = round_of(Rig(), idle, fresh, neighbour(HOST[4]))
    assert list(map(asker_and_asked, sent)) == [(OWN[4], HOST[4])]


@both_versions
def test_a_silent_neighbour_is_asked_alone_then_aloud_and_then_forgotten(version):
    rig = Rig()
    entries = [neighbour(HOST[version], used=10 * n, learned=30 + 10 * n) for n in range(1, 5)]
    rounds = [round_of(rig, entry) for entry in entries]
    assert [(gone, [each.mac for each in sent]) for gone, sent in rounds] == [
        ([], [HOST_MAC]),
        ([], [EVERYONE[version]]),
        ([], [EVERYONE[version]]),
        (entries[-1:], []),
    ]
    assert version == 4 or rounds[0][1][0].packet.dst == HOST[6]


@pytest.mark.parametrize("heard", [True, False])
def test_a_late_answer_or_learning_again_saves_a_neighbour(heard):
    rig = Rig()
    for _ in range(3):
        round_of(rig, neighbour(HOST[4]))
    if heard:
        rig.give(Errand.HEARD, answer_from(HOST[4]))
    else:
        round_of(rig, neighbour(HOST[4], learned=2))
    gone, [asked] = round_of(rig, neighbour(HOST[4]))
    assert (gone, asked.mac) == ([], HOST_MAC)


def test_thousands_are_asked_at_a_steady_pace_and_none_is_forgotten_unasked():
    rig, crowd = Rig(), [neighbour(ip_address("2001:db8:1::1:0") + n) for n in range(6000)]
    rounds = [round_of(rig, *crowd) for _ in range(4)]
    asked = [each for _, sent in rounds for each in sent]
    assert max(Counter(int(each.at * 10) for each in asked).values()) <= 60
    times = Counter(each.raw[72:88] for each in asked)
    assert {times[each.address.packed] for each in rounds[-1][0]} == {3}
    assert 2000 < len(rounds[-1][0]) < 6000
