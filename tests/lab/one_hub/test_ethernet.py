"""Hosts at different sites share one Ethernet."""

import secrets
import socket
import struct

import pytest

from hipwan_channel import LocalTable
from tests.lab import wan
from tests.lab.running import PATIENCE
from tests.lab.traffic import Capture, Pings, WanCapture, checksum, frame, mac_of, reach, send, transfer
from tests.waiting import wait_until

SWITCHES = ("east", "ohio", "idaho", "texas")
LOCKS = f"table={LocalTable.LOCKS:d}"
PLC, SCADA = "198.18.0.1", "198.18.0.2"


def colons(mac):
    return mac.hex(":")


@pytest.fixture
def ipv6(demo):
    addresses = {"plc": "2001:db8::1", "scada": "2001:db8::2"}
    for host, address in addresses.items():
        demo.run(host, "ip", "address", "replace", f"{address}/64", "dev", "eth0", "nodad")
    return addresses


def test_hosts_have_their_default_offloads_and_mtu(demo):
    assert "tcp-segmentation-offload: on" in demo.run("plc", "ethtool", "-k", "eth0")
    assert "mtu 1500" in demo.run("plc", "ip", "link", "show", "eth0")


def test_arp_finds_a_host_at_another_spoke(demo):
    demo.run("plc", "ip", "neighbour", "flush", "all")
    reach(demo, "plc", SCADA)
    assert colons(mac_of(demo, "scada")) in demo.run("plc", "ip", "neighbour", "show", SCADA)


def test_neighbour_discovery_finds_a_host_at_another_spoke(demo, ipv6):
    demo.run("plc", "ip", "neighbour", "flush", "all")
    demo.run("plc", "ping", "-c1", f"-w{PATIENCE}", ipv6["scada"])
    assert colons(mac_of(demo, "scada")) in demo.run("plc", "ip", "neighbour", "show", ipv6["scada"])


def test_dhcp_leases_an_address_from_another_spoke(demo):
    options = ["--port=0", "--no-ping", "--leasefile-ro", "--dhcp-range=198.18.0.77,198.18.0.77"]
    demo.lab.spawn("scada", ["dnsmasq", "--no-daemon", "--conf-file=/dev/null", *options], "dnsmasq.log")
    try:
        client = "busybox udhcpc -i eth0 -f -q -n -t 100 -T 1 -s /bin/true 2>&1"
        assert "lease of 198.18.0.77 obtained" in demo.run("hmi", "sh", "-c", client)
    finally:
        demo.kill("scada", "dnsmasq")


@pytest.mark.parametrize("size", [60, 1514])
def test_a_non_ip_broadcast_arrives_once_and_unchanged_at_every_other_site(demo, size):
    first, last = (frame(secrets.token_bytes(size - 14), mac_of(demo, "plc")) for _ in range(2))
    with (
        Capture(demo, "plc") as own,
        Capture(demo, "scada") as scada,
        Capture(demo, "hmi") as hmi,
        Capture(demo, "historian") as historian,
    ):
        # A frame that finds a cached flow can overtake the one for which that flow was made.
        send(demo, "plc", first)
        for capture in (scada, hmi, historian):
            capture.wait_for(first[14:])
        send(demo, "plc", last)
        for capture in (scada, hmi, historian):
            capture.wait_for(last)
            assert capture.holding(first[14:]) == [first]
    assert not own.holding(first[14:])


def test_a_priority_tag_crosses_and_a_vlan_that_the_port_lacks_does_not(demo):
    source, secret = mac_of(demo, "plc"), secrets.token_bytes(46)
    priority_six = frame(secrets.token_bytes(1500), source, ethertype=b"\x88\x92", tags=[0xC000])
    with Capture(demo, "scada") as scada:
        # The flows that these leave in the cache must not take the frames that follow.
        for tags in ((), [0xC000]):
            send(demo, "plc", warming := frame(secrets.token_bytes(46), source, tags=tags))
            assert scada.wait_for(warming[-46:]) == [warming]
        send(demo, "plc", *(frame(secret, source, tags=tags) for tags in ([1], [20], [0xC000, 20])))
        send(demo, "plc", priority_six)
        assert scada.wait_for(priority_six[18:]) == [priority_six]
    assert not scada.holding(secret)


@pytest.mark.timeout(900)
def test_100_megabytes_of_tcp_arrive_intact(demo):
    sent, arrived = transfer(demo, "plc", "scada", SCADA, 100)
    assert arrived == sent


def test_tcp_over_ipv6_arrives_intact(demo, ipv6):
    sent, arrived = transfer(demo, "scada", "plc", ipv6["plc"], 3)
    assert arrived == sent


def full_size_udp(kind, payload, source, destination):
    """A 1514-byte frame from plc to scada."""
    if kind.startswith("IPv6"):
        udp = struct.pack("!HHHH", 9, 9, 1460, 1) + payload.ljust(1452, b".")
        target = "2001:db8::2"
        if kind == "IPv6 multicast":
            target, destination = "ff02::1", bytes.fromhex("333300000001")
        ends = b"".join(socket.inet_pton(socket.AF_INET6, end) for end in ("2001:db8::1", target))
        header = struct.pack("!IHBB", 6 << 28, len(udp), socket.IPPROTO_UDP, 64)
        return frame(header + ends + udp, source, destination, b"\x86\xdd")
    udp = struct.pack("!HHHH", 9, 9, 1480, 0) + payload.ljust(1472, b".")
    ends = socket.inet_aton(PLC) + socket.inet_aton(SCADA)
    header = struct.pack(
        "!BBHHHBB", 0x45, 0, 1500, 1, 0x4000 * (kind == "IPv4 with DF"), 64, socket.IPPROTO_UDP
    )
    return frame(header + checksum(header + ends) + ends + udp, source, destination, b"\x08\0")


def is_too_big(reply):
    """An ICMP "too big" that a host would believe."""
    if reply[12:14] == b"\x08\0":
        return reply[23] == socket.IPPROTO_ICMP and reply[34:36] == b"\x03\x04"
    pseudo_header = reply[22:54] + struct.pack("!II", len(reply) - 54, socket.IPPROTO_ICMPV6)
    from_a_host = not reply[6] & 1 and reply[22] != 0xFF
    return reply[54] == 2 and from_a_host and checksum(pseudo_header + reply[54:]) == bytes(2)


@pytest.mark.parametrize("kind", ["IPv4", "IPv4 with DF", "IPv6", "IPv6 multicast"])
def test_a_full_size_frame_is_delivered_or_its_sender_is_told(demo, kind):
    reach(demo, "plc", SCADA)
    with Capture(demo, "plc") as plc, Capture(demo, "scada") as scada:
        # The first may teach a switch the path's MTU, and so change what happens to the next.
        for _ in range(3):
            marker = secrets.token_bytes(16)
            full = full_size_udp(kind, marker, mac_of(demo, "plc"), mac_of(demo, "scada"))
            assert len(full) == 1514
            send(demo, "plc", full)

            def accounted_for(full=full, marker=marker):
                told = kind != "IPv4" and any(map(is_too_big, plc.holding(marker)))
                return told or scada.holding(full)

            wait_until(accounted_for, "the frame, or word that it is too big", PATIENCE)


def test_known_unicast_is_not_flooded(demo):
    with Pings(demo, "plc", SCADA, rate=20) as pings:
        # A host's first frames are flooded, until the switches have dropped the cached flow that did it.
        pings.wait_for_answers(30)
    marker = secrets.token_bytes(1000)
    with (
        WanCapture(demo) as between,
        Capture(demo, "historian") as historian,
        Capture(demo, "hmi") as hmi,
    ):
        with Pings(demo, "plc", SCADA, rate=50, payload=marker) as pings:
            pings.wait_for_answers(20)
        send(demo, "plc", last := frame(secrets.token_bytes(16), mac_of(demo, "plc")))
        hmi.wait_for(last)
        historian.wait_for(last)
    assert not historian.holding(marker)
    assert len(wan.esp(between, destination=demo.address("idaho"), longer_than=1000)) >= 20
    assert not wan.esp(between, destination=demo.address("texas"), longer_than=1000)


def test_a_busy_host_that_moves_and_sends_one_frame_is_found_from_every_site(demo):
    wanderer, calls = bytes.fromhex("0200000000aa"), []
    hosts = {host: mac_of(demo, host) for host in ("plc", "scada", "hmi", "historian")}
    reach(demo, "hmi", "198.18.0.4")
    for old, new in (("plc", "hmi"), ("hmi", "plc")):
        # Cached flows at the old site must not undo the move when they are counted later.
        with Capture(demo, "historian") as historian:
            send(demo, old, *[frame(b"busy", wanderer, hosts["historian"])] * 50)
            historian.wait_for(b"busy")
        wait_until(lambda: not any(demo.flows(s, LOCKS) for s in SWITCHES), "older moves to settle", PATIENCE)
        send(demo, old, *[frame(b"busy", wanderer, hosts["historian"])] * 50)
        with Capture(demo, "historian") as historian:
            send(demo, old, last := frame(secrets.token_bytes(16), wanderer, hosts["historian"]))
            historian.wait_for(last)
            send(demo, new, hello := frame(secrets.token_bytes(16), wanderer, hosts["historian"]))
            historian.wait_for(hello)
        wait_until(lambda: not any(demo.flows(s, LOCKS) for s in SWITCHES), "the move to settle", PATIENCE)
        with Capture(demo, new) as there:
            for host in hosts.keys() - {new}:
                calls.append(frame(secrets.token_bytes(16), hosts[host], wanderer))
                send(demo, host, calls[-1])
                there.wait_for(calls[-1])
