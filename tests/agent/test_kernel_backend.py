"""The kernel back end against peers made of a UDP socket and the RFCs.

A plain socket on UDP 4789 stands where Open vSwitch would.
"""

import socket
import stat
import struct
import threading
import time
from contextlib import ExitStack
from dataclasses import asdict, replace
from ipaddress import ip_address

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from hipwan_agent._backends import kernel, kernel_ciphers, kernel_socket
from hipwan_agent._backends.interface import BackendError, Deed, InstalledSa, Peer, Tampering
from hipwan_agent._backends.kernel_socket import SOCKET_FILE
from hipwan_hip import Endpoint, EspCipher, EspSuite
from tests.agent.kernel_rig import PATIENCE, Agent, Namespace, drain, fresh_sa, peer
from tests.waiting import wait_until

pytestmark = pytest.mark.kernel

LSI = peer(1).lsi
SWITCH = ("192.0.2.1", 10500)
NEAR = {4: "192.0.2.1", 6: "2001:db8::1"}
FAR = {4: "192.0.2.2", 6: "2001:db8::2"}


def seal(sa, sequence, payload, port=4789):
    """RFC 4303 and RFC 4106 with 64-bit sequence numbers, around a UDP datagram with no IP header."""
    datagram = struct.pack("!4H", 50000, port, 8 + len(payload), 0) + payload
    padding = bytes(range(1, 1 + -(len(datagram) + 2) % 4))
    key, salt, iv = sa.encryption_key[:-4], sa.encryption_key[-4:], struct.pack("!Q", sequence)
    plain = datagram + padding + bytes([len(padding), socket.IPPROTO_UDP])
    sealed = AESGCM(key).encrypt(salt + iv, plain, struct.pack("!IQ", sa.spi, sequence))
    return struct.pack("!II", sa.spi, sequence) + iv + sealed


def unseal(sa, packet):
    spi, sequence = struct.unpack_from("!II", packet)
    key, salt = sa.encryption_key[:-4], sa.encryption_key[-4:]
    plain = AESGCM(key).decrypt(salt + packet[8:16], packet[16:], struct.pack("!IQ", spi, sequence))
    assert (spi, plain[2:4], plain[-1]) == (sa.spi, struct.pack("!H", 4789), socket.IPPROTO_UDP)
    return sequence, plain[8 : -2 - plain[-2]]


class Remote:
    """A keyed peer. All share one address, as behind a NAT."""

    def __init__(self, rig, number, port, version=4):
        self.number, self.vxlan = number, (str(peer(number).lsi), 4789)
        self.endpoint = Endpoint(ip_address(FAR[version]), port)
        self.socket = rig.wan.udp(FAR[version], port)
        self.switch = NEAR[version], 10500
        self.inbound, self.outbound = fresh_sa(), fresh_sa()
        rig.agent.install_inbound(number, self.inbound, self.endpoint)
        rig.agent.install_outbound(number, self.outbound, self.endpoint)

    def send(self, sequence, payload):
        self.socket.sendto(seal(self.inbound, sequence, payload), self.switch)

    def receive(self):
        return unseal(self.outbound, self.socket.recv(2000))


class Rig:
    def __init__(self, cleanup, run_dir):
        self.box, self.wan = Namespace(cleanup), Namespace(cleanup)
        self.box.sysctl("net.ipv4.conf.all.rp_filter", 1)
        self.box.ip(
            f"link add wan type veth peer name wan netns {self.wan.id}",
            "address add 192.0.2.1/24 dev wan",
            "address add 2001:db8::1/64 dev wan nodad",
            "link set wan up",
            "link set lo up",
            "route add default via 192.0.2.2",
        )
        self.wan.ip(
            "address add 192.0.2.2/24 dev wan", "address add 2001:db8::2/64 dev wan nodad", "link set wan up"
        )
        self.agent = Agent(self.box, run_dir).attach()
        self.agent.set_peers(LSI, [peer(2), peer(3)])
        self.vxlan = self.box.udp("0.0.0.0", 4789)

    def restart_agent(self):
        self.agent.detach()
        self.agent = Agent(self.box, self.agent.run_dir).attach()

    def carries(self, remote, sequence):
        """Whether a packet crosses each way, with this sequence number."""
        remote.send(sequence, b"in")
        self.vxlan.sendto(b"out", remote.vxlan)
        arrived, (source, _) = self.vxlan.recvfrom(2000)
        return (arrived, source, remote.receive()) == (b"in", remote.vxlan[0], (sequence, b"out"))

    def expect_drops(self, **expected):
        def counted():
            return {name: count for name, count in asdict(self.agent.drops()).items() if count}

        wait_until(lambda: sum(counted().values()) >= sum(expected.values()), f"drops: {expected}")
        assert counted() == expected

    def spis(self):
        shown = self.box.run("ip xfrm state").split()
        return {int(shown[at + 1], 16) for at, word in enumerate(shown) if word == "spi"}


@pytest.fixture
def rig(tmp_path):
    with ExitStack() as cleanup:
        yield Rig(cleanup, tmp_path / ("longer-than-a-socket-address-" * 4))


def test_peers_behind_one_address_stay_apart(rig):
    two, three = Remote(rig, 2, 40002), Remote(rig, 3, 4789)
    assert rig.carries(two, 1)
    assert rig.carries(three, 1)
    assert rig.carries(two, 2)

    counted = {(sa.peer, sa.inbound, sa.spi, sa.packets) for sa in rig.agent.sas() if sa.bytes}
    assert counted == {
        (2, True, two.inbound.spi, 2),
        (2, False, two.outbound.spi, 2),
        (3, True, three.inbound.spi, 1),
        (3, False, three.outbound.spi, 1),
    }


@pytest.mark.parametrize("version", [4, 6])
def test_hip_shares_the_port_with_esp_whatever_the_peers_port(rig, version):
    remote = Remote(rig, 2, 4789, version)
    remote.socket.sendto(b"odd", remote.switch)
    remote.socket.sendto(bytes(4) + b"a HIP packet", remote.switch)
    assert rig.agent.hip.get(timeout=PATIENCE) == (b"a HIP packet", remote.endpoint)
    rig.expect_drops(malformed=1)

    rig.agent.backend.send_hip(b"an answer", remote.endpoint)
    answer, source = remote.socket.recvfrom(2000)
    assert (answer, source[:2]) == (bytes(4) + b"an answer", remote.switch)
    rig.agent.backend.send_hip(bytes(70000), remote.endpoint)
    rig.expect_drops(malformed=1, unsent=1)
    assert rig.carries(remote, 1)


def test_bare_vxlan_neither_enters_nor_leaves(rig):
    Remote(rig, 2, 40002)
    rig.wan.ip(f"address add {peer(2).lsi} dev wan", f"route add {LSI} via 192.0.2.1")
    rig.box.sysctl("net.ipv4.conf.all.rp_filter", 0)
    vxlan6 = rig.box.udp("2001:db8::1", 4789)
    for source, destination in [
        ("192.0.2.2", "192.0.2.1"),
        (peer(2).lsi, LSI),
        ("2001:db8::2", "2001:db8::1"),
    ]:
        rig.wan.udp(source, 0).sendto(b"bare", (str(destination), 4789))
    rig.expect_drops(cleartext=3)
    assert drain(rig.vxlan) + drain(vxlan6) == []

    for sender, destination in [(rig.vxlan, "192.0.2.2"), (vxlan6, "2001:db8::2")]:
        with pytest.raises(PermissionError):
            sender.sendto(b"bare", (destination, 4789))


def test_each_bad_packet_raises_its_own_counter(rig):
    remote = Remote(rig, 2, 40002)
    other_service = rig.box.udp("0.0.0.0", 53)
    remote.send(4000, b"early")
    remote.send(1, b"late")
    assert {rig.vxlan.recv(2000), rig.vxlan.recv(2000)} == {b"early", b"late"}

    remote.send(1, b"late")
    rig.expect_drops(replayed=1)
    altered = bytearray(seal(remote.inbound, 2, b"altered"))
    altered[20] ^= 1
    remote.socket.sendto(altered, SWITCH)
    rig.expect_drops(replayed=1, unauthentic=1)
    remote.socket.sendto(seal(fresh_sa(), 1, b"unknown"), SWITCH)
    rig.expect_drops(replayed=1, unauthentic=1, unknown_spi=1)
    assert [sa.packets for sa in rig.agent.sas() if sa.inbound] == [2]
    remote.socket.sendto(seal(remote.inbound, 3, b"not VXLAN", port=53), SWITCH)
    rig.expect_drops(replayed=1, unauthentic=1, unknown_spi=1, malformed=1)
    assert drain(rig.vxlan) + drain(other_service) == []

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernel, "statistics", lambda: None)
        rig.expect_drops(replayed=1, unauthentic=1)


def test_packet_from_behind_the_window_counts_as_unauthentic(rig):
    remote = Remote(rig, 2, 40002)
    remote.send(5000, b"early")
    assert rig.vxlan.recv(2000) == b"early"
    remote.send(1, b"too late")
    rig.expect_drops(unauthentic=1)


def test_frames_for_an_unkeyed_peer_are_dropped_and_not_kept(rig):
    with pytest.raises(PermissionError):
        rig.vxlan.sendto(b"too early", (str(peer(2).lsi), 4789))
    assert rig.spis() == set()
    remote = Remote(rig, 2, 40002)
    assert rig.carries(remote, 1)

    rig.agent.remove_all(2)
    with pytest.raises(PermissionError):
        rig.vxlan.sendto(b"too late", remote.vxlan)
    rig.expect_drops(unkeyed=2)
    assert rig.spis() == set()


def test_new_sas_take_over_and_no_key_is_installed_twice(rig):
    remote = Remote(rig, 2, 40002)
    assert rig.carries(remote, 1)
    old_in, old_out = remote.inbound, remote.outbound
    remote.inbound, remote.outbound = (
        fresh_sa(cipher=EspCipher.AES_128_GCM),
        fresh_sa(cipher=EspCipher.AES_128_GCM),
    )
    rig.agent.install_inbound(2, remote.inbound, remote.endpoint)
    rig.agent.install_outbound(2, remote.outbound, remote.endpoint)
    assert rig.spis() == {old_in.spi, remote.inbound.spi, remote.outbound.spi}
    assert rig.carries(remote, 1)

    rig.agent.remove_inbound(2, old_in.spi)
    rig.agent.remove_inbound(2, old_in.spi)
    rig.agent.install_inbound(2, old_in, remote.endpoint)
    rig.agent.install_outbound(2, old_out, remote.endpoint)
    assert rig.spis() == {remote.inbound.spi, remote.outbound.spi}
    assert rig.carries(remote, 2)


def test_new_agent_carries_on_from_the_kernel(rig):
    remote = Remote(rig, 2, 40002)
    port, holder = rig.agent.backend.port(peer(2)), rig.agent.holder()
    rig.agent.detach()
    assert rig.carries(remote, 1)

    rig.restart_agent()
    assert (rig.agent.backend.port(peer(2)), rig.agent.holder()) == (port, holder)
    rig.agent.install_inbound(2, remote.inbound, remote.endpoint)
    rig.agent.install_outbound(2, remote.outbound, Endpoint(ip_address("192.0.2.9"), 1))
    rig.agent.set_peers(LSI, [peer(2)])
    assert rig.carries(remote, 2)
    assert stat.S_IMODE((rig.agent.run_dir / SOCKET_FILE).stat().st_mode) == 0o600


def test_outbound_sa_that_a_crash_left_unused_is_cleared_away(rig):
    remote = Remote(rig, 2, 40002)
    rig.box.run(
        "ip xfrm state add src 192.0.2.1 dst 192.0.2.2 proto esp spi 0x999 reqid 0x48510002 mode beet"
        f" aead rfc4106(gcm(aes)) 0x{'11' * 20} 128 encap espinudp 10500 40002 0.0.0.0"
        f" sel src {LSI} dst {peer(2).lsi} proto udp dport 4789"
    )
    assert InstalledSa(2, False, 0x999, 0, 0) in rig.agent.sas()
    assert rig.carries(remote, 1)
    rig.restart_agent()
    assert rig.spis() == {remote.inbound.spi, remote.outbound.spi}


def test_flushed_policies_return_unasked_and_the_sas_count_on(rig):
    remote = Remote(rig, 2, 40002)
    assert rig.carries(remote, 1)
    before = sorted(rig.box.run("ip -oneline xfrm policy list nosock").splitlines())
    rig.box.run("ip xfrm policy flush")
    wait_until(
        lambda: sorted(rig.box.run("ip -oneline xfrm policy list nosock").splitlines()) == before,
        "the policies",
    )
    assert rig.carries(remote, 2)
    assert rig.agent.audit() == {Tampering(Deed.POLICY_CHANGED, number) for number in (None, 2, 3)}
    assert not rig.agent.audit()


def test_sas_and_the_lsi_that_are_changed_by_hand_are_reported_and_the_agents_own_changes_are_not(rig):
    two, three = Remote(rig, 2, 40002), Remote(rig, 3, 40003, version=6)
    rig.agent.install_outbound(3, successor := fresh_sa(), three.endpoint)
    rig.agent.set_peers(LSI, [peer(2), peer(3), peer(4)])
    assert not rig.agent.audit()
    rig.restart_agent()
    rig.agent.set_peers(LSI, [peer(2), peer(3)])
    assert not rig.agent.audit()

    keys = f"mode beet aead rfc4106(gcm(aes)) 0x{'11' * 20} 128 encap espinudp 40003 10500 0.0.0.0"
    selector = f"sel src {peer(3).lsi} dst {LSI} proto udp dport 4789"
    rig.box.ip(
        f"xfrm state delete src 192.0.2.1 dst 192.0.2.2 proto esp spi {two.outbound.spi:#x}",
        f"xfrm state add src 192.0.2.2 dst 192.0.2.1 proto esp spi 0x999 reqid 0x48500003 {keys} {selector}",
        f"xfrm state add src 192.0.2.2 dst 192.0.2.1 proto esp spi 0x777 reqid 3 {keys} {selector}",
    )
    assert rig.agent.audit() == {Tampering(Deed.SA_REMOVED, 2), Tampering(Deed.SA_ADDED, 3)}
    assert rig.spis() == {0x777, two.inbound.spi, three.inbound.spi, successor.spi}

    rig.box.run("ip link delete hipwan-lsi")
    rig.agent.set_peers(LSI, [peer(2), peer(3)])
    assert rig.agent.audit() == {Tampering(Deed.DEVICE_REMOVED)}
    assert rig.carries(Remote(rig, 2, 40004), 1)


def test_dead_holder_is_replaced_without_a_gap(rig):
    remote, over_ipv6 = Remote(rig, 2, 40002), Remote(rig, 3, 40003, version=6)
    lost = rig.agent.start("lost")
    assert rig.carries(remote, 1)
    assert not lost.done()
    rig.agent.kill_holder()
    lost.result(PATIENCE)
    assert rig.carries(remote, 2)

    rig.agent.attach()
    rig.agent.detach()
    assert rig.carries(remote, 3)
    assert rig.carries(over_ipv6, 1)
    rig.restart_agent()
    assert rig.carries(over_ipv6, 2)


def test_fresh_authentic_esp_from_elsewhere_is_accepted_and_reported_and_moves_nothing(rig):
    rig.wan.ip("address add 2001:db8::3/64 dev wan nodad")
    for remote, address, port in [
        (Remote(rig, 2, 40002), FAR[4], 50002),
        (Remote(rig, 3, 40003, version=6), "2001:db8::3", 40003),
    ]:
        assert rig.carries(remote, 1)
        forger = rig.wan.udp(address, 666)
        forger.sendto(seal(remote.inbound, 1, b"in"), remote.switch)
        forger.sendto(seal(remote.inbound, 2, b"in")[:-16] + bytes(16), remote.switch)
        rig.wan.udp(address, port).sendto(seal(remote.inbound, 2, b"moved"), remote.switch)
        assert rig.vxlan.recv(2000) == b"moved"
        assert rig.agent.strays.get(timeout=PATIENCE) == (remote.number, Endpoint(ip_address(address), port))
        rig.vxlan.sendto(b"out", remote.vxlan)
        assert remote.receive() == (2, b"out")


def test_busy_peer_that_has_moved_is_reported_five_times_a_second_at_most_and_hides_no_other(rig):
    busy, quiet = Remote(rig, 2, 40002), Remote(rig, 3, 40003)
    busy.socket = quiet.socket = rig.wan.udp(FAR[4], 50000)
    sequence, start = iter(range(1, 1 << 20)), time.monotonic()

    def flood(packets):
        for _ in range(packets):
            busy.send(next(sequence), b"busy")

    def stall_agent():
        stalled, resume = threading.Event(), threading.Event()
        rig.box.cleanup.callback(resume.set)
        rig.agent.loop.call_soon_threadsafe(lambda: stalled.set() or resume.wait())
        assert stalled.wait(PATIENCE)
        return resume.set

    def heard():
        return [number for number, _ in rig.agent.strays.queue]

    # More notices than the socket holds.
    resume = stall_agent()
    flood(600)
    resume()
    wait_until(lambda: flood(10) or len(heard()) >= 3, "the news to be repeated")
    assert len(heard()) <= 1 + 5 * (time.monotonic() - start)

    # While the news of one is being handled, as many more leave room for the other's.
    reported, resume = threading.Event(), threading.Event()
    rig.box.cleanup.callback(resume.set)
    rig.agent.start(
        "attach", None, lambda *stray: (rig.agent.strays.put(stray), reported.set(), resume.wait())
    ).result(PATIENCE)
    flood(1)
    assert reported.wait(PATIENCE)
    flood(600)
    quiet.send(1, b"quiet")
    resume.set()
    wait_until(lambda: 3 in heard(), "news of the quiet peer")


def test_sas_are_replaced_after_the_switch_has_lost_its_address(rig):
    old = Remote(rig, 2, 40002)
    assert rig.carries(old, 1)
    rig.box.ip("address delete 192.0.2.1/24 dev wan", "address add 192.0.2.9/24 dev wan")
    new = Remote(rig, 2, 40003)
    new.switch = "192.0.2.9", 10500
    rig.agent.remove_inbound(2, old.inbound.spi)
    assert rig.spis() == {new.inbound.spi, new.outbound.spi}
    assert rig.carries(new, 1)

    rig.box.ip("address flush dev wan")
    rig.agent.remove_all(2)
    assert rig.spis() == set()


def test_kernel_without_a_cipher_or_ipv6_says_so_and_does_the_rest(monkeypatch, caplog, request):
    monkeypatch.setitem(kernel_ciphers._ALGORITHMS, EspSuite.CHACHA20_POLY1305, "missing")
    monkeypatch.setattr(kernel_socket, "_FIRST_WITH_IPV6", (99, 0))
    rig = request.getfixturevalue("rig")
    remote, over_ipv6 = Remote(rig, 2, 40002), Endpoint(ip_address(FAR[6]), 10500)
    with pytest.raises(BackendError, match=r"no chacha20-poly1305.*modprobe -a chacha20poly1305"):
        rig.agent.install_outbound(2, fresh_sa(cipher=EspCipher.CHACHA20_POLY1305), remote.endpoint)
    with pytest.raises(BackendError, match="IPv6 needs Linux"):
        rig.agent.install_outbound(2, fresh_sa(), over_ipv6)
    for _ in range(2):
        rig.agent.backend.send_hip(b"a HIP packet", over_ipv6)
    assert caplog.text.count("IPv6 needs Linux") == 1
    assert rig.carries(remote, 1)

    findings = {finding.check: finding for finding in rig.box.do(kernel.findings)}
    assert not any(finding.remedy for finding in findings.values())
    assert "aes-128-gcm, aes-256-cbc, aes-128-cbc; not chacha20-poly1305" in findings["kernel ciphers"].detail
    assert "needs Linux" in findings["kernel ESP over IPv6"].detail


def test_only_our_own_departed_peers_lose_anything(rig):
    selector = "src 10.0.0.1 dst 10.0.0.2 proto udp dport 4789"
    rig.box.ip(
        "xfrm state add src 192.0.2.1 dst 192.0.2.7 proto esp spi 0x777 reqid 2 mode beet"
        f" aead rfc4106(gcm(aes)) 0x{'11' * 20} 128 encap espinudp 1 2 0.0.0.0 sel {selector}",
        f"xfrm policy add {selector} dir out tmpl proto esp reqid 2 mode beet",
        "xfrm policy add src 10.0.0.0/8 dst 10.0.0.0/8 dir fwd tmpl proto esp mode tunnel",
    )
    two, _ = Remote(rig, 2, 40002), Remote(rig, 3, 40003)
    rig.agent.set_peers(LSI, [peer(2)])
    assert rig.spis() == {0x777, two.inbound.spi, two.outbound.spi}
    assert rig.carries(two, 1)
    assert {sa.peer for sa in rig.agent.sas()} == {2}

    rig.agent.set_peers(peer(65535).lsi, [peer(2)])
    assert rig.spis() == {0x777}
    policies = rig.box.run("ip xfrm policy")
    assert (policies.count("src 10.0.0."), policies.count("src 241.")) == (2, 1)
    assert rig.box.run("ip -brief -4 address show hipwan-lsi").split()[2:] == ["241.0.255.255/32"]


def test_impossible_orders_are_refused_and_change_nothing(rig):
    remote = Remote(rig, 2, 40002)
    for number, sa, cause in [
        (9, fresh_sa(), "switch 9 is not a peer"),
        (3, replace(fresh_sa(), encryption_key=bytes(11)), "could not install outbound SA"),
        (3, replace(fresh_sa(cipher=EspCipher.AES_256_CBC), authentication_key=b""), "no HMAC key of 0"),
        (3, fresh_sa(remote.outbound.spi), "File exists"),
    ]:
        with pytest.raises(BackendError, match=cause):
            rig.agent.install_outbound(number, sa, remote.endpoint)
    with pytest.raises(BackendError, match="outside"):
        rig.agent.set_peers(LSI, [Peer(2, ip_address("10.0.0.2"))])
    with pytest.raises(BackendError, match="same LSI"):
        rig.agent.set_peers(LSI, [Peer(2, LSI)])
    with pytest.raises(BackendError, match="10500 is taken"):
        Agent(rig.box, rig.agent.run_dir / "another").attach()
    assert rig.spis() == {remote.inbound.spi, remote.outbound.spi}
    assert rig.carries(remote, 1)


def test_masquerading_stops_the_tunnel_unless_it_spares_the_lsis(rig):
    remote = Remote(rig, 2, 40002)
    chain = "table ip nat { chain out { type nat hook postrouting priority srcnat; oif wan masquerade; }; }"
    rig.box.run("nft -f -", stdin=chain)
    with pytest.raises(PermissionError):
        rig.vxlan.sendto(b"masqueraded", remote.vxlan)
    rig.expect_drops(unkeyed=1)

    rig.box.run("nft insert rule ip nat out ip daddr 241.0.0.0/16 accept")
    assert rig.carries(remote, 1)


def test_probing_leaves_no_trace(rig):
    remote = Remote(rig, 2, 40002)
    before = rig.box.ip("link", "xfrm policy", "xfrm state")
    assert [finding for finding in rig.box.do(kernel.findings) if finding.remedy] == []
    assert rig.box.ip("xfrm policy", "xfrm state") in before
    assert rig.box.ip("link").count("link/") == before.count("link/")
    assert rig.carries(remote, 1)


def test_interface_that_ignores_policies_is_refused(rig):
    rig.box.sysctl("net.ipv4.conf.wan.disable_policy", 1)
    remedy = "sysctl -w net/ipv4/conf/wan/disable_policy=0"
    assert [finding.remedy for finding in rig.box.do(kernel.findings) if finding.remedy] == [remedy]
    with pytest.raises(BackendError, match=remedy):
        rig.restart_agent()
