"""Super-frames and unfinished checksums, through the kernel's real taps and sockets."""

import hashlib
import os
import random
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from pathlib import Path

import pytest
from scapy.layers.inet import IP, TCP, UDP, in4_pseudoheader
from scapy.layers.inet6 import IPv6, in6_pseudoheader
from scapy.layers.l2 import Dot1Q, Ether
from scapy.layers.sctp import SCTP, SCTPChunkData
from scapy.packet import Raw
from scapy.utils import checksum

from hipwan_agent._backends.interface import port_name
from hipwan_channel import DropCounters
from hipwan_hip import HIP_PORT, Endpoint
from tests.agent.engine_rig import (
    FAR,
    MACS,
    NEAR,
    PATIENCE,
    PEER,
    Agent,
    Tunnel,
    needs_root,
    new_sa,
    tagged,
    wan,
)
from tests.waiting import wait_until

pytestmark = needs_root

LABEL = 0x2005
ROOM = 1422
IPV4 = IP(src="198.18.0.1", dst="198.18.0.2", flags="DF")
IPV6 = IPv6(src="2001:db8::1", dst="2001:db8::2")
SEGMENT = TCP(sport=40000, dport=502, flags="A", seq=1000)

every_header = pytest.mark.parametrize(
    "headers",
    [MACS / IPV4, MACS / IPV6, MACS / Dot1Q(vlan=20) / IPV4, MACS / Dot1Q(vlan=20) / IPV6],
    ids=["ipv4", "ipv6", "vlan-ipv4", "vlan-ipv6"],
)


@pytest.fixture
def tunnel(tmp_path):
    with wan() as namespaces:
        yield Tunnel(namespaces, tmp_path)


def send_unfinished(tunnel, headers, transport, gso_size=0):
    """Send a labelled frame as a host with offloads does: with only the pseudo-header in its checksum."""
    protocol, offset = (socket.IPPROTO_TCP, 16) if TCP in transport else (socket.IPPROTO_UDP, 6)
    ipv6 = IPv6 in headers
    make_pseudo_header, ip = (in6_pseudoheader, IPV6) if ipv6 else (in4_pseudoheader, IPV4)
    transport = transport.copy()
    transport.chksum = 0
    transport.chksum = checksum(bytes(make_pseudo_header(protocol, ip, len(transport)))) ^ 0xFFFF
    gso_type = (4 if ipv6 else 1) if gso_size else 0
    tunnel.tap.send(tagged(bytes(headers / transport), LABEL), (len(headers) + 4, offset), gso_type, gso_size)


def pieces(headers, data, size):
    """The frames that carry `data` in segments of `size`."""
    frames = []
    for index, at in enumerate(range(0, len(data), size)):
        frame = headers / SEGMENT / Raw(data[at : at + size])
        frame[TCP].seq += at
        if IP in frame:
            frame[IP].id += index
        frames.append(bytes(frame))
    return frames


def assert_arrive(tunnel, frames):
    assert [tunnel.peer.receive_frame() for _ in frames] == [(LABEL, frame) for frame in frames]


@every_header
def test_a_super_frame_is_cut_to_fit_the_path(tunnel, headers):
    data = os.urandom(65_000)
    send_unfinished(tunnel, headers, SEGMENT / Raw(data), gso_size=1426)
    assert_arrive(tunnel, pieces(headers, data, ROOM - len(headers / SEGMENT)))
    assert tunnel.near.ip_counter("FragCreates") == 0


@every_header
def test_an_unfinished_udp_checksum_is_completed(tunnel, headers):
    datagram = UDP(sport=68, dport=67) / Raw(os.urandom(301))
    send_unfinished(tunnel, headers, datagram)
    assert_arrive(tunnel, [bytes(headers / datagram)])


def test_an_unfinished_sctp_checksum_is_completed_with_a_crc(tunnel):
    chunk = SCTPChunkData(data=b"some signalling.")
    tunnel.tap.send(tagged(bytes(MACS / IPV4 / SCTP(chksum=0) / chunk), LABEL), checksum=(38, 8))
    assert_arrive(tunnel, [bytes(MACS / IPV4 / SCTP() / chunk)])


def test_a_full_size_segment_is_cut_again_unless_it_is_damaged(tunnel):
    data = os.urandom(1460)
    frame = bytes(MACS / IPV4 / SEGMENT / Raw(data))
    tunnel.tap.send(tagged(frame, LABEL))
    assert_arrive(tunnel, pieces(MACS / IPV4, data, ROOM - 54))
    damaged = frame[:-1] + bytes([frame[-1] ^ 1])
    tunnel.tap.send(tagged(damaged, LABEL))
    assert_arrive(tunnel, [damaged])


def test_a_host_that_announced_a_small_mss_gets_no_bigger_segments(tunnel):
    syn = TCP(sport=SEGMENT.dport, dport=SEGMENT.sport, flags="SA", options=[("MSS", 536)])
    tunnel.peer.send_frame(bytes(MACS / IP(src=IPV4.dst, dst=IPV4.src) / syn), vni=LABEL & 0xFFF)
    tunnel.tap.receive()
    data = os.urandom(5360)
    send_unfinished(tunnel, MACS / IPV4, SEGMENT / Raw(data), gso_size=1446)
    assert_arrive(tunnel, pieces(MACS / IPV4, data, 536))


def test_nothing_is_lost_when_the_path_narrows_and_later_segments_fit(tunnel):
    def lengths_of_pieces():
        data, received, lengths = os.urandom(10_000), b"", []
        send_unfinished(tunnel, MACS / IPV4, SEGMENT / Raw(data), gso_size=1446)
        while len(received) < len(data):
            _, frame = tunnel.peer.receive_frame()
            received += frame[54:]
            lengths.append(len(frame))
        assert received == data
        return lengths

    assert max(lengths_of_pieces()) == ROOM
    tunnel.near.ip("link set wan0 mtu 1280")
    lengths_of_pieces()
    assert max(lengths_of_pieces()) == ROOM - 220
    tunnel.near.ip("link set wan0 mtu 1500")
    wait_until(lambda: max(lengths_of_pieces()) == ROOM, "segments to grow again")


@every_header
def test_segments_that_arrive_together_reach_the_tap_as_one_frame(tunnel, headers):
    data = os.urandom(10_000)
    # While the engine is stopped, the datagrams gather in its socket.
    os.kill(tunnel.agent.engine_pid(), signal.SIGSTOP)
    for frame in pieces(headers, data, ROOM - len(headers / SEGMENT)):
        tunnel.peer.send_frame(frame, vni=LABEL)
    os.kill(tunnel.agent.engine_pid(), signal.SIGCONT)
    joined = Ether(tunnel.tap.receive())
    assert (joined.prio, joined.vlan, joined[TCP].seq, bytes(joined[TCP].payload)) == (
        1,
        5,
        SEGMENT.seq,
        data,
    )


def test_a_backlog_of_super_frames_datagrams_and_fragments_keeps_its_order_both_ways(tunnel):
    rng, headers, expected = random.Random(0), MACS / IPV4, []
    os.kill(tunnel.agent.engine_pid(), signal.SIGSTOP)
    # More than one turn of a tap or of the WAN, in frames and in bytes.
    for _ in range(100):
        data = rng.randbytes(rng.choice([18, 18, 500, 1380, 1472, 20_000]))
        if len(data) > ROOM + 100:
            send_unfinished(tunnel, headers, SEGMENT / Raw(data), gso_size=1446)
            expected += pieces(headers, data, ROOM - 54)
        else:
            expected.append(bytes(headers / UDP(sport=502, dport=502) / Raw(data)))
            tunnel.tap.send(tagged(expected[-1], LABEL))
    os.kill(tunnel.agent.engine_pid(), signal.SIGCONT)
    assert_arrive(tunnel, expected)

    os.kill(tunnel.agent.engine_pid(), signal.SIGSTOP)
    for frame in expected:
        tunnel.peer.send_frame(frame, vni=LABEL)
    os.kill(tunnel.agent.engine_pid(), signal.SIGCONT)
    payloads, delivered = b"".join(map(payload, expected)), b""
    while len(delivered) < len(payloads):
        frame = tunnel.tap.receive()
        delivered += payload(frame[:12] + frame[16:])
    assert delivered == payloads


def payload(frame):
    return frame[54 if frame[23] == socket.IPPROTO_TCP else 42 :]


def put_host_on_tap(namespace, address):
    """Undo the silence, so that the namespace's own TCP stands in for a host behind Open vSwitch."""
    tap = port_name(PEER)
    with namespace.entered():
        Path("/proc/sys/net/ipv6/conf", tap, "disable_ipv6").write_text("0")
        Path("/proc/sys/net/ipv4/conf", tap, "arp_ignore").write_text("0")
    namespace.ip(f"link set {tap} mtu 1500")
    namespace.ip(
        f"address add {address}/64 dev {tap} nodad" if ":" in address else f"a add {address}/24 dev {tap}"
    )


@pytest.mark.parametrize(
    ("family", "hosts"), [(socket.AF_INET, IPV4), (socket.AF_INET6, IPV6)], ids=["ipv4", "ipv6"]
)
def test_two_engines_carry_a_tcp_stream_intact_and_without_fragments(tmp_path, family, hosts):
    data = os.urandom(20 << 20)
    there, back = new_sa(0x1001), new_sa(0x2001)
    with wan() as (near, far), ThreadPoolExecutor() as threads:
        agents = Agent(near, tmp_path / "near"), Agent(far, tmp_path / "far")
        agents[0].key(back, there, Endpoint(ip_address(FAR[4]), HIP_PORT))
        agents[1].key(there, back, Endpoint(ip_address(NEAR[4]), HIP_PORT))
        put_host_on_tap(near, hosts.src)
        put_host_on_tap(far, hosts.dst)
        server, client = far.socket(family), near.socket(family)
        server.bind((hosts.dst, 502))
        server.listen()
        client.connect((hosts.dst, 502))
        threads.submit(client.sendall, data)
        with server.accept()[0] as connection, connection.makefile("rb") as stream:
            connection.settimeout(PATIENCE)
            assert hashlib.sha256(stream.read(len(data))).digest() == hashlib.sha256(data).digest()
        assert near.ip_counter("FragCreates") == 0
        assert [agent.drops() for agent in agents] == [DropCounters()] * 2
