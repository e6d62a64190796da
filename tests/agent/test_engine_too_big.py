"""What the engine does with a routed packet that does not fit the path."""

import os
import time

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import ICMPv6PacketTooBig, ICMPv6TimeExceeded, IPv6, fragment6
from scapy.layers.l2 import Dot1Q, Ether
from scapy.packet import Raw

from hipwan_agent._backends.mtu import payload_mtu
from hipwan_channel import Datapath, DropCounters
from hipwan_hip import EspCipher
from tests.agent.engine_rig import MACS, Tunnel, needs_root, tagged, wan

pytestmark = needs_root

LABEL = 0x2005
MTU = 1408
ROUTED = Ether(dst="02:68:69:70:72:07", src="02:00:00:00:00:01")
IPV4 = IP(src="198.18.1.2", dst="198.18.2.2", flags="DF")
IPV6 = IPv6(src="2001:db8:1::2", dst="2001:db8:2::2")
DATAGRAM = UDP(sport=40000, dport=40001)


@pytest.fixture
def tunnel(tmp_path):
    with wan() as namespaces:
        yield Tunnel(namespaces, tmp_path)


def filled(headers, length=1500):
    return headers / Raw(os.urandom(length - len(headers)))


def answer_to(packet, mtu):
    if IP in packet:
        back = IP(src=packet.dst, dst=packet.src, id=0, flags="DF")
        headers, length = back / ICMP(type="dest-unreach", code="fragmentation-needed", nexthopmtu=mtu), 576
    else:
        headers, length = IPv6(src=packet.dst, dst=packet.src) / ICMPv6PacketTooBig(mtu=mtu), 1280
    quotation = Raw(bytes(packet)[: length - len(headers)])
    return tagged(bytes(Ether(dst=ROUTED.src, src=ROUTED.dst) / headers / quotation), LABEL)


def assert_answered(tunnel, packet, mtu=MTU):
    tunnel.tap.send(tagged(bytes(ROUTED / packet), LABEL))
    assert tunnel.tap.receive() == answer_to(packet, mtu)
    tunnel.assert_next_on_wan_is_a_fresh_frame()


def assert_carried(tunnel, frame):
    tunnel.tap.send(tagged(bytes(frame), LABEL))
    assert tunnel.peer.receive_frame() == (LABEL, bytes(frame))


@pytest.mark.parametrize(
    ("version", "cipher", "mtu"),
    [
        (4, EspCipher.AES_256_GCM, MTU),
        (6, EspCipher.CHACHA20_POLY1305, 1388),
        (4, EspCipher.AES_128_CBC, 1392),
        (6, EspCipher.AES_256_CBC, 1376),
    ],
)
def test_the_sender_is_told_the_largest_size_that_needs_no_fragments(tmp_path, version, cipher, mtu):
    assert payload_mtu(1500, version=version, cipher=cipher, datapath=Datapath.USERSPACE) == mtu
    fragments = "FragCreates" if version == 4 else "Ip6FragCreates"
    with wan() as namespaces:
        tunnel = Tunnel(namespaces, tmp_path, version=version, cipher=cipher)
        for ip in (IPV4, IPV6):
            assert_answered(tunnel, filled(ip / DATAGRAM, mtu + 1), mtu)
            assert_answered(tunnel, filled(ip / TCP(flags="AU")), mtu)
            assert_carried(tunnel, ROUTED / filled(ip / DATAGRAM, mtu))
        tunnel.tap.send(tagged(bytes(ROUTED / filled(IPV4 / TCP(flags="A"))), LABEL))
        assert [len(tunnel.peer.receive_frame()[1]) for _ in range(2)] == [14 + mtu, 54 + 1500 - mtu]
        assert tunnel.near.ip_counter(fragments) == 0
        assert_carried(tunnel, MACS / filled(IPV4 / DATAGRAM, mtu + 1))
        assert tunnel.near.ip_counter(fragments) == 2
        assert tunnel.agent.drops() == DropCounters()


def test_routed_tcp_is_cut_and_not_answered(tunnel):
    segment = filled(IPV4 / TCP(flags="A"))
    tunnel.tap.send(tagged(bytes(ROUTED / segment), LABEL))
    assert b"".join(tunnel.peer.receive_frame()[1][54:] for _ in range(2)) == segment.load
    tunnel.assert_next_on_tap_is_a_fresh_frame()


def test_what_may_not_be_answered_crosses_in_fragments(tunnel):
    first, second, _ = fragment6(filled(IPV6 / DATAGRAM, 4000), 1500)
    for frame in (
        MACS / filled(IPV4 / DATAGRAM),
        MACS / filled(IPV6 / DATAGRAM),
        ROUTED / Dot1Q(vlan=20) / filled(IPV4 / DATAGRAM),
        ROUTED / filled(IP(src=IPV4.src, dst=IPV4.dst) / DATAGRAM),
        ROUTED / filled(IPV4 / ICMP(type="time-exceeded")),
        ROUTED / filled(IPV6 / ICMPv6TimeExceeded()),
        ROUTED / second,
    ):
        assert_carried(tunnel, frame)
    assert_answered(tunnel, first)


@pytest.mark.parametrize(("version", "path", "mtu"), [(4, 1300, 1208), (6, 1280, 1168)])
def test_a_path_too_narrow_for_ipv6_still_carries_it(tmp_path, version, path, mtu):
    with wan() as (near, far):
        near.ip(f"link set wan0 mtu {path}")
        tunnel = Tunnel((near, far), tmp_path, version=version)
        assert_carried(tunnel, ROUTED / filled(IPV6 / DATAGRAM))
        assert_answered(tunnel, filled(IPV4 / DATAGRAM), mtu)


def test_a_flood_is_answered_in_part_and_the_rest_is_counted(tunnel):
    packet, count = filled(IPV4 / DATAGRAM), 450
    frame, answer = tagged(bytes(ROUTED / packet), LABEL), answer_to(packet, MTU)
    start = time.monotonic()
    for _ in range(count):
        tunnel.tap.send(frame)
    tunnel.assert_next_on_wan_is_a_fresh_frame()
    milliseconds = (time.monotonic() - start) * 1000
    answered = count - tunnel.agent.drops().unsent
    assert 100 <= answered <= 100 + milliseconds
    assert [tunnel.tap.receive() for _ in range(answered)] == [answer] * answered
    tunnel.assert_next_on_tap_is_a_fresh_frame()
