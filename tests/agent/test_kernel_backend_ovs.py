"""Two sites on the kernel back end and real Open vSwitch: host, switch, WAN, switch, host."""

import errno
import hashlib
import os
import socket
import struct
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address

import pytest

from hipwan_hip import Endpoint
from tests.agent.kernel_rig import PATIENCE, Agent, Namespace, drain, fresh_sa, peer
from tests.waiting import wait_until

pytestmark = pytest.mark.kernel

LABEL = 0xFFFF
MARKER = b"confidential!..."
# What the kernel leaves of the WAN's 1500.
TUNNEL_MTU = 1400
FLOWS = f"""
priority=1 in_port=1 actions=set_field:{LABEL}->tun_id,2
priority=1 in_port=2 tun_id={LABEL} actions=1
"""


class Site:
    def __init__(self, cleanup, directory, number):
        self.number, self.directory = number, directory
        self.switch, self.host = Namespace(cleanup), Namespace(cleanup)
        self.endpoint = Endpoint(ip_address(f"192.0.2.{number}"), 10500)
        self.mac = bytes([2, 0, 0, 0, 0, number])
        self.ipv4, self.ipv6 = f"198.18.0.{number}", f"2001:db8::{number}"
        self.inbound = None
        directory.mkdir()

    def start(self, other):
        self.other = other
        self.switch.ip(
            f"address add {self.endpoint.address}/24 dev wan",
            f"address add 2001:db8:19::{self.number}/64 dev wan nodad",
            "link set wan up",
            f"route add default via {other.endpoint.address}",
            f"link add lan type veth peer name eth0 netns {self.host.id}",
            "link set lan up",
        )
        self.host.ip(
            f"link set eth0 address {self.mac.hex(':')} up",
            f"address add {self.ipv4}/24 dev eth0",
            f"address add {self.ipv6}/64 dev eth0 nodad",
        )
        self.start_agent()
        self._start_ovs()

    def start_agent(self):
        self.agent = Agent(self.switch, self.directory).attach()
        self.agent.set_peers(peer(self.number).lsi, [peer(self.other.number)])

    def ovs(self, command, stdin=None):
        return self.switch.run(f"env OVS_RUNDIR={self.directory} {command}", stdin)

    @contextmanager
    def capture(self):
        """Yield a function that lists the IPv4 packets sent to the WAN so far.

        tcpdump copies each packet at once. A plain packet socket would queue a reference to memory that
        the other switch, being in the same kernel, then decrypts in place.
        """
        file = self.directory / "wan.pcap"
        command = f"tcpdump -Z root -i wan -Q out -s 1600 -B 16384 --immediate-mode -U -w {file} ip"
        with self.switch.do(subprocess.Popen, command.split(), stderr=subprocess.PIPE) as tcpdump:
            try:
                assert b"listening" in tcpdump.stderr.readline()
                yield lambda: list(_packets(file.read_bytes()))
            finally:
                tcpdump.kill()

    def bfd_is_up(self):
        return self.ovs(f"ovs-vsctl get interface {self.port.name} bfd_status:state").strip() == "up"

    def _start_ovs(self):
        self.ovs(f"ovsdb-tool create {self.directory}/conf.db")
        self._daemon(f"ovsdb-server {self.directory}/conf.db --remote=punix:{self.directory}/db.sock")
        wait_until((self.directory / "db.sock").exists, "ovsdb-server")
        self._daemon("ovs-vswitchd")
        self.port = port = self.agent.backend.port(peer(self.other.number))
        options = " ".join(f"options:{name}={value}" for name, value in port.options.items())
        self.ovs(
            "ovs-vsctl add-br br -- set bridge br fail_mode=secure"
            " -- add-port br lan -- set interface lan ofport_request=1"
            f" -- add-port br {port.name} -- set interface {port.name} ofport_request=2 type={port.type}"
            f" {options} bfd:enable=true bfd:min_tx=500 bfd:min_rx=500 bfd:mult=20"
        )
        self.ovs("ovs-ofctl add-flows br -", stdin=FLOWS)

    def _daemon(self, command):
        environment = os.environ | {"OVS_RUNDIR": str(self.directory)}
        arguments = [*command.split(), "-vsyslog:off", "-vconsole:err"]
        daemon = self.switch.do(subprocess.Popen, arguments, env=environment)
        self.switch.cleanup.callback(daemon.wait)
        self.switch.cleanup.callback(daemon.kill)


def _packets(pcap):
    at = 24
    while at + 16 <= len(pcap):
        start = at + 16
        at = start + struct.unpack_from("=I", pcap, at + 8)[0]
        if at <= len(pcap):
            yield pcap[start + 14 : at]


def rekey(*sites):
    old = {site: site.inbound for site in sites}
    for site in sites:
        site.inbound = fresh_sa()
        site.agent.install_inbound(site.other.number, site.inbound, site.other.endpoint)
    for site in sites:
        site.agent.install_outbound(site.other.number, site.other.inbound, site.other.endpoint)
    for site in sites:
        if old[site]:
            wait_until(lambda site=site: _has_received(site), "traffic under the new SA")
            site.agent.remove_inbound(site.other.number, old[site].spi)


def _has_received(site):
    return any(sa.spi == site.inbound.spi and sa.packets > 2 for sa in site.agent.sas())


@contextmanager
def over_ipv6(sites, mtu):
    def move(address, mtu):
        for site in sites:
            site.switch.ip(f"link set wan mtu {mtu}")
            site.endpoint = Endpoint(ip_address(f"{address}{site.number}"), 10500)
        with losing_no_ping(*sites):
            rekey(*sites)

    move("2001:db8:19::", mtu)
    try:
        yield
    finally:
        move("192.0.2.", 1500)


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    directory = tmp_path_factory.mktemp("sites")
    with ExitStack() as cleanup:
        east, west = Site(cleanup, directory / "east", 1), Site(cleanup, directory / "west", 2)
        east.switch.ip(f"link add wan type veth peer name wan netns {west.switch.id}")
        east.start(west)
        west.start(east)
        rekey(east, west)
        wait_until(lambda: east.bfd_is_up() and west.bfd_is_up(), "BFD through ESP", timeout=60)
        yield east, west


@contextmanager
def losing_no_ping(sender, receiver):
    """Bounce numbered datagrams between two hosts, one after another, for as long as the block runs."""
    stop, answered, failures = threading.Event(), [], []

    def bounce():
        try:
            while not stop.wait(0.002):
                number = str(len(answered)).encode()
                near.sendto(number, far.getsockname())
                far.sendto(*far.recvfrom(100))
                assert near.recv(100) == number
                answered.append(number)
        except (OSError, AssertionError) as failure:
            failures.append(failure)

    with sender.host.udp(sender.ipv4, 0) as near, receiver.host.udp(receiver.ipv4, 0) as far:
        pinger = threading.Thread(target=bounce)
        pinger.start()
        try:
            wait_until(lambda: answered or failures, "the first ping", timeout=2 * PATIENCE)
            yield
            so_far = len(answered)
            wait_until(lambda: len(answered) > so_far or failures, "another ping", timeout=2 * PATIENCE)
        finally:
            stop.set()
            pinger.join()
    assert failures == []


def _transfer(sender, receiver, data):
    """Send by TCP, and return what arrives."""
    with receiver.host.socket() as listener, sender.host.socket() as client:
        listener.bind((receiver.ipv4, 0))
        listener.listen()
        client.connect(listener.getsockname())
        sending = threading.Thread(target=client.sendall, args=(data,))
        sending.start()
        with listener.accept()[0] as server, server.makefile("rb") as stream:
            server.settimeout(PATIENCE)
            received = stream.read(len(data))
        sending.join()
    return received


def test_tcp_crosses_intact_and_only_esp_is_on_the_wan(sites):
    east, west = sites
    data = b"".join(MARKER + os.urandom(240) for _ in range(8192))
    with east.capture() as sent:
        received = _transfer(east, west, data)
        wait_until(lambda: sum(map(len, sent())) > len(data), "the capture to catch up")
        packets = sent()

    assert hashlib.sha256(received).digest() == hashlib.sha256(data).digest()
    assert not any(MARKER in packet for packet in packets)
    first_fragments = [packet for packet in packets if not int.from_bytes(packet[6:8]) & 0x1FFF]
    assert {(packet[9], *struct.unpack_from("!HH", packet, 20)) for packet in first_fragments} == {
        (17, 10500, 10500)
    }


def _ipv4(flags, destination="198.18.9.2"):
    header = struct.pack("!BBHHHBBH", 0x45, 0, 1500, 1, flags, 64, 253, 0)
    return b"\x08\x00" + header + ip_address("198.18.9.1").packed + ip_address(destination).packed


def _ipv6():
    header = struct.pack("!IHBB", 6 << 28, 1460, 253, 64)
    return b"\x86\xdd" + header + ip_address("2001:db8:9::1").packed + ip_address("2001:db8:9::2").packed


_DF = 0x4000
_VLAN = b"\x81\x00\x00\x14"


def _fate(sites, headers):
    """Send a frame with 1500 bytes of payload, and return it, who heard of it first, and what they heard."""
    east, west = sites
    source, destination = b"\x02" + os.urandom(5), b"\x02" + os.urandom(5)
    size = 1518 if headers.startswith(_VLAN) else 1514
    frame = (destination + source + headers).ljust(size, b"x")
    with east.host.tap("eth0") as near, west.host.tap("eth0") as far:
        near.send(frame)

        def heard():
            taps = (("sender", near), ("receiver", far))
            return [(who, seen) for who, tap in taps for seen in drain(tap) if source in seen[:12]]

        return frame, *wait_until(heard, "the frame, or an answer to it")[0]


@pytest.mark.parametrize(
    "headers",
    [
        b"\x88\xb5",
        _ipv4(0),
        _ipv4(_DF, "239.1.1.1"),
        _VLAN + b"\x88\xb5",
        _VLAN + _ipv4(_DF),
        _VLAN + _ipv6(),
    ],
    ids=["not-ip", "ipv4", "ipv4-multicast-df", "vlan-not-ip", "vlan-ipv4-df", "vlan-ipv6"],
)
def test_full_size_frame_is_delivered(sites, headers):
    frame, who, seen = _fate(sites, headers)
    # The kernel takes a VLAN tag off before a packet socket sees the frame.
    assert (who, seen) == ("receiver", frame.replace(_VLAN, b"", 1))


@pytest.mark.parametrize("headers", [_ipv4(_DF), _ipv6()], ids=["ipv4-df", "ipv6"])
def test_sender_of_full_size_frame_is_told_too_big(sites, headers):
    """The only flow towards the host wants the peer's port and the label, so the answer has both."""
    frame, who, seen = _fate(sites, headers)
    assert (who, seen[:12]) == ("sender", frame[6:12] + frame[:6])
    if seen[12:14] == b"\x08\x00":
        assert struct.unpack_from("!BB4xH", seen, 34) == (3, 4, TUNNEL_MTU)
    else:
        assert struct.unpack_from("!BB2xI", seen, 54) == (2, 0, TUNNEL_MTU)


@pytest.mark.parametrize(("path", "mtu"), [(1500, 1380), (1280, 1160)])
def test_full_size_frames_fare_the_same_over_ipv6(sites, path, mtu):
    with over_ipv6(sites, path):
        data = os.urandom(200_000)
        assert hashlib.sha256(_transfer(*sites, data)).digest() == hashlib.sha256(data).digest()
        for headers in (b"\x88\xb5", _ipv4(0), _VLAN + _ipv6()):
            frame, who, seen = _fate(sites, headers)
            assert (who, seen) == ("receiver", frame.replace(_VLAN, b"", 1))
        _, who, seen = _fate(sites, _ipv4(_DF))
        assert (who, *struct.unpack_from("!BB4xH", seen, 34)) == ("sender", 3, 4, mtu)
        # No IPv6 host would go below 1280.
        frame, who, seen = _fate(sites, _ipv6())
        if mtu < 1280:
            assert (who, seen) == ("receiver", frame)
        else:
            assert (who, *struct.unpack_from("!BB2xI", seen, 54)) == ("sender", 2, 0, mtu)


def test_too_big_for_ipv6_multicast_counts_once_a_flow_mends_its_source(sites):
    """The kernel answers from the group's address, and no host accepts that."""
    east, west = sites
    with east.host.udp(east.ipv6, 0) as sender:
        sender.connect(("ff05::9", 9))
        sender.send(bytes(1452))
        wait_until(lambda: _refused_ipv6(east), "the host to refuse the answer")
        assert sender.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) == 0

        match = f"priority=2 in_port=2 tun_id={LABEL} icmp6 icmp_type=2 ipv6_src=ff00::/8"
        mend = f"set_field:fe80::1->ipv6_src,set_field:{west.mac.hex(':')}->eth_src"
        east.ovs("ovs-ofctl add-flows br -", stdin=f"{match} actions={mend},1")

        def told():
            try:
                sender.send(bytes(1452))
            except OSError as error:
                return error.errno

        assert wait_until(told, "the host to accept the answer") == errno.EMSGSIZE


def _refused_ipv6(site):
    counters = dict(map(str.split, site.host.run("cat /proc/net/snmp6").splitlines()))
    return int(counters["Ip6InHdrErrors"])


def test_replacing_sas_loses_no_ping(sites):
    with losing_no_ping(*sites):
        for _ in range(5):
            rekey(*sites)
    assert [len(site.agent.sas()) for site in sites] == [2, 2]


def test_restarting_the_agent_loses_no_ping(sites):
    east, west = sites
    with losing_no_ping(east, west):
        east.agent.detach()
        with losing_no_ping(west, east):
            east.start_agent()
        rekey(east, west)
    assert east.bfd_is_up()


def test_port_is_silent_and_deaf_while_the_kernel_is_as_after_a_boot(sites):
    east, west = sites
    east.agent.detach()
    east.switch.ip("link delete hipwan-lsi", "xfrm policy flush", "xfrm state flush")
    west.switch.ip("xfrm policy delete src 0.0.0.0/0 dst 0.0.0.0/0 proto udp dport 4789 dir out")
    body = b"\x88\xb5" + MARKER * 4
    vxlan = struct.pack("!II", 1 << 27, LABEL << 8) + east.mac + west.mac + body
    with east.host.tap("eth0") as lan, east.capture() as sent:
        with west.switch.udp(peer(west.number).lsi, 0) as spoofer:
            spoofer.sendto(vxlan, (str(east.endpoint.address), 4789))
        lan.send(west.mac + east.mac + body)

        east.start_agent()
        east.inbound = None
        rekey(east, west)
        with losing_no_ping(east, west):
            assert [frame for frame in drain(lan) if MARKER in frame] == []
            wait_until(lambda: any(west.inbound.spi.to_bytes(4) in packet for packet in sent()), "ESP")
            assert [packet for packet in sent() if MARKER in packet] == []
