"""What the engine sends and accepts, judged by scapy's ESP."""

import random
import socket
import time

import pytest
from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import ARP, Ether
from scapy.layers.vxlan import VXLAN
from scapy.packet import Raw

from hipwan_agent._backends.interface import port_name
from hipwan_channel import DropCounters
from hipwan_hip import EspCipher
from tests.agent.engine_rig import (
    FAR,
    NEAR,
    PEER,
    Tunnel,
    needs_root,
    new_sa,
    plain_frame,
    tagged,
    vxlan,
    wan,
)
from tests.waiting import wait_until

pytestmark = needs_root

FRAME = plain_frame(b"open the valve")


each_construction = pytest.mark.parametrize(
    "tunnel",
    [{}, {"cipher": EspCipher.CHACHA20_POLY1305}, {"cipher": EspCipher.AES_256_CBC}],
    ids=["gcm", "chacha20", "cbc"],
    indirect=True,
)


@pytest.fixture
def tunnel(request, tmp_path):
    with wan() as namespaces:
        yield Tunnel(namespaces, tmp_path, **getattr(request, "param", {}))


@pytest.mark.parametrize(
    "tunnel",
    [*({"cipher": cipher} for cipher in EspCipher), {"version": 6}],
    ids=[*EspCipher, "ipv6"],
    indirect=True,
)
def test_frames_cross_both_ways_with_the_label_as_vni(tunnel):
    frames = [plain_frame(b"every padding", length) for length in (*range(60, 76), 1514)]
    for frame in [*frames, tagged(frames[-1], 20)]:
        tunnel.tap.send(tagged(frame, 0x6005))
        assert tunnel.peer.receive_frame() == (0x6005, frame)
        tunnel.peer.send_frame(frame, vni=0x2FFE)
        assert tunnel.tap.receive() == tagged(frame, 0x2FFE, 0x8100 if frame in frames else 0x88A8)
    assert tunnel.agent.drops() == DropCounters()


def test_an_untagged_frame_is_vni_zero(tunnel):
    tunnel.assert_next_on_wan_is_a_fresh_frame()
    tunnel.assert_next_on_tap_is_a_fresh_frame()


def bfd(flags, interval_us=100_000):
    probe = bytes([0x20, flags]) + bytes(10) + interval_us.to_bytes(4) + bytes(8)
    ip = IP(src="241.0.0.1", dst="241.0.0.2") / UDP(dport=3784) / Raw(probe)
    return bytes(Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02") / ip)


def test_data_stands_in_for_bfd_probes_that_are_lost_but_never_for_news(tunnel):
    up, down = bfd(0xC0), bfd(0x40)

    def before_the_next_data():
        tunnel.peer.send_frame(FRAME, vni=5)
        return list(iter(tunnel.tap.receive, tagged(FRAME, 5)))

    tunnel.peer.send_frame(up, vni=0)
    assert tunnel.tap.receive() == up
    assert wait_until(before_the_next_data, "the probe to be repeated") == [up]
    tunnel.peer.send_frame(down, vni=0)
    assert tunnel.tap.receive() == down
    assert [before_the_next_data() for _ in range(100)] == [[]] * 100


def test_a_bfd_probe_is_not_repeated_before_the_next_is_due(tunnel):
    hourly = bfd(0xC0, interval_us=3_600_000_000)
    tunnel.peer.send_frame(hourly, vni=0)
    assert tunnel.tap.receive() == hourly
    until = time.monotonic() + 0.2
    while time.monotonic() < until:
        tunnel.peer.send_frame(FRAME, vni=5)
        assert tunnel.tap.receive() == tagged(FRAME, 5)


@each_construction
def test_sequence_numbers_go_on_past_32_bits(tunnel):
    for sequence in (1 << 31, (1 << 32) - 2, (1 << 32) + 1, (1 << 32) - 1, (1 << 32) + 2):
        tunnel.assert_next_on_tap_is_a_fresh_frame(sequence=sequence)
    tunnel.peer.send_frame(FRAME, sequence=3)
    tunnel.assert_next_on_tap_is_a_fresh_frame(sequence=(1 << 32) + 3)
    assert tunnel.agent.drops() == DropCounters(unauthentic=1)


def test_replayed_esp_is_counted_and_reaches_no_tap(tunnel):
    packet = tunnel.peer.seal(vxlan(FRAME, 0))
    tunnel.peer.send(packet)
    assert tunnel.tap.receive() == FRAME
    tunnel.peer.send(packet)
    tunnel.assert_next_on_tap_is_a_fresh_frame(sequence=100_000)
    tunnel.peer.send(packet)
    tunnel.assert_next_on_tap_is_a_fresh_frame()
    assert tunnel.agent.drops() == DropCounters(replayed=2)


@each_construction
def test_altered_esp_is_counted_reaches_no_tap_and_does_not_move_the_window(tunnel):
    packet = tunnel.peer.seal(vxlan(FRAME, 0))
    for at in (4, 8, 40, len(packet) - 1):
        tunnel.peer.send(packet[:at] + bytes([packet[at] ^ 1]) + packet[at + 1 :])
    tunnel.assert_next_on_tap_is_a_fresh_frame(sequence=1)
    assert tunnel.agent.drops() == DropCounters(unauthentic=4)


@pytest.mark.parametrize("tunnel", [{"version": 4}, {"version": 6}], ids=["ipv4", "ipv6"], indirect=True)
def test_bare_vxlan_is_counted_and_reaches_no_tap(tunnel):
    tunnel.peer.send(bytes(vxlan(FRAME, 5).payload), port=4789)
    wait_until(lambda: tunnel.agent.drops() == DropCounters(cleartext=1), "the count of cleartext")
    tunnel.assert_next_on_tap_is_a_fresh_frame()


def test_esp_under_another_spi_is_counted(tunnel):
    tunnel.peer.send_frame(FRAME, sa=new_sa(0x9999))
    tunnel.peer.send_frame(FRAME, sa=tunnel.peer.outbound)
    tunnel.assert_next_on_tap_is_a_fresh_frame()
    assert tunnel.agent.drops() == DropCounters(unknown_spi=2)


def test_authentic_esp_with_the_wrong_content_is_counted_and_reaches_no_tap(tunnel):
    payloads = [
        vxlan(FRAME, 0x10005),
        vxlan(FRAME, 0x1005),
        vxlan(tagged(FRAME, 5), 0),
        vxlan(tagged(tagged(FRAME, 20), 30), 5),
        vxlan(FRAME[:13], 5),
        UDP(dport=4790) / vxlan(FRAME, 5).payload,
        UDP(dport=4789, len=200) / vxlan(FRAME, 5).payload,
        UDP(dport=4789) / VXLAN(flags=0, vni=5) / Raw(FRAME),
        TCP() / Raw(FRAME),
    ]
    for payload in payloads:
        tunnel.peer.send(tunnel.peer.seal(payload))
    tunnel.assert_next_on_tap_is_a_fresh_frame()
    assert tunnel.agent.drops() == DropCounters(malformed=len(payloads))


def test_a_keepalive_is_ignored_and_other_scraps_are_counted(tunnel):
    for datagram in (b"\xff", b"", b"\xfe", b"\0\0\0", tunnel.peer.seal(vxlan(FRAME, 0))[:30]):
        tunnel.peer.send(datagram)
    tunnel.assert_next_on_tap_is_a_fresh_frame()
    assert tunnel.agent.drops() == DropCounters(malformed=4)


def test_every_random_datagram_is_counted_and_none_stops_the_engine(tunnel):
    chance = random.Random(1)
    for _ in range(500):
        tunnel.peer.send(tunnel.peer.inbound.spi.to_bytes(4) + chance.randbytes(chance.randrange(100)))
    tunnel.assert_next_on_tap_is_a_fresh_frame()
    drops = tunnel.agent.drops()
    assert drops.malformed + drops.unauthentic == 500


def test_a_frame_with_a_bad_label_is_counted_and_not_sent(tunnel):
    tunnel.tap.send(tagged(FRAME, 0x1005))
    tunnel.assert_next_on_wan_is_a_fresh_frame()
    assert tunnel.agent.drops() == DropCounters(malformed=1)


def test_a_full_size_frame_leaves_as_fragments_and_nothing_has_df(tunnel):
    capture = tunnel.far.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
    capture.bind(("wan0", 0x0800))
    for frame in (plain_frame(b"fits", 1422), plain_frame(b"too big", 1514)):
        tunnel.tap.send(frame)
        assert tunnel.peer.receive_frame() == (0, frame)
    packets = [IP(capture.recv(2000)) for _ in range(3)]
    assert [(packet.len, str(packet.flags)) for packet in packets] == [(1500, ""), (1500, "MF"), (112, "")]


def test_a_frame_with_no_route_is_counted(tunnel):
    tunnel.near.ip(f"route add unreachable {FAR[4]}")
    tunnel.tap.send(FRAME)
    wait_until(lambda: tunnel.agent.drops() == DropCounters(unsent=1), "the count of unsent packets")
    tunnel.near.ip(f"route delete unreachable {FAR[4]}")
    tunnel.assert_next_on_wan_is_a_fresh_frame()


def test_the_switch_neither_talks_on_a_tap_nor_answers_there(tunnel):
    listener = tunnel.near.socket(socket.AF_INET, socket.SOCK_DGRAM)
    listener.bind((NEAR[4], 9))
    mac = tunnel.near.ip(f"-brief link show {port_name(PEER)}").split()[2]
    ether = Ether(src="02:00:00:00:00:01", dst=mac)
    for frame in (
        ether / ARP(hwsrc=ether.src, psrc=FAR[4], pdst=NEAR[4]),
        ether / IP(src=FAR[4], dst=NEAR[4]) / UDP(dport=9) / Raw(b"through the tap"),
    ):
        tunnel.peer.send_frame(bytes(frame))
        assert tunnel.tap.receive() == bytes(frame)
    tunnel.assert_next_on_tap_is_a_fresh_frame()
    tunnel.peer.send(b"through the WAN", port=9)
    assert listener.recv(100) == b"through the WAN"
    tunnel.assert_next_on_wan_is_a_fresh_frame()
    assert tunnel.near.ip(f"-6 address show {port_name(PEER)}") == ""
