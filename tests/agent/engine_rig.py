"""A real engine in a network namespace of its own, with scapy playing its peer across a veth pair."""

import asyncio
import ctypes
import os
import signal
import socket
import struct
import subprocess
import threading
import uuid
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import IPv4Address, ip_address
from pathlib import Path

import pytest
from scapy.layers import ipsec
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether
from scapy.layers.vxlan import VXLAN
from scapy.packet import Raw

from hipwan_agent._backends.interface import Peer, port_name
from hipwan_agent._backends.userspace import UserspaceBackend
from hipwan_hip import HIP_PORT, Endpoint, EspCipher, SecurityAssociation
from tests.waiting import wait_until

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="network namespaces need root")

PATIENCE = 30
LSI = IPv4Address("198.18.255.1")
PEER = Peer(7, IPv4Address("198.18.255.7"))
OTHER = Peer(8, IPv4Address("198.18.255.8"))
NEAR = {4: "198.19.0.1", 6: "2001:db8:19::1"}
FAR = {4: "198.19.0.2", 6: "2001:db8:19::2"}
MACS = Ether(dst="02:00:00:00:00:02", src="02:00:00:00:00:01")

_CLONE_NEWNET = 0x40000000
_ETH_P_ALL = 3
_SO_RCVBUFFORCE = 33
_SOL_PACKET = 263
_PACKET_AUXDATA = 8
_PACKET_VNET_HDR = 15
_TP_STATUS_VLAN_VALID = 0x10
_VNET_HEADER = struct.Struct("=BBHHHH")


def new_sa(spi, cipher=EspCipher.AES_256_GCM):
    keys = map(os.urandom, (cipher.encryption_key_size, cipher.authentication_key_size))
    return SecurityAssociation(spi, cipher.suite, *keys)


def plain_frame(text, length=60):
    """An Ethernet frame that is not IP."""
    return (bytes(MACS)[:12] + b"\x88\xb5" + text).ljust(length, b".")


def tagged(frame, tci, tpid=0x8100):
    return frame[:12] + struct.pack("!HH", tpid, tci) + frame[12:]


def vxlan(frame, vni):
    """The UDP datagram that Linux would make of a frame."""
    return UDP(sport=49152, dport=4789, chksum=0) / VXLAN(flags=8, vni=vni) / Raw(frame)


def has_ended(pid):
    """Whether a process is gone and has been reaped."""
    return not Path(f"/proc/{pid}").exists()


class Namespace:
    def __init__(self, cleanup):
        self.name = f"hipwan-test-{uuid.uuid4().hex[:8]}"
        self.cleanup = cleanup
        subprocess.run(["ip", "netns", "add", self.name], check=True)
        cleanup.callback(self._remove)

    def ip(self, command):
        return subprocess.check_output(["ip", "-n", self.name, *command.split()], text=True)

    def pids(self):
        """The processes inside, which are all engines that a test had started."""
        listed = subprocess.check_output(["ip", "netns", "pids", self.name], text=True)
        return [pid for pid in map(int, listed.split()) if pid != os.getpid()]

    @contextmanager
    def entered(self):
        """Move this thread inside. Sockets and threads that it makes there stay there."""
        with Path("/proc/thread-self/ns/net").open() as home, Path("/run/netns", self.name).open() as inside:
            _setns(inside)
            try:
                yield
            finally:
                _setns(home)

    def socket(self, *arguments):
        with self.entered():
            made = self.cleanup.enter_context(socket.socket(*arguments))
        made.settimeout(PATIENCE)
        made.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 4 << 20)
        return made

    def ip_counter(self, name):
        with self.entered():
            if name.startswith("Ip6"):
                return int(
                    dict(map(str.split, Path("/proc/thread-self/net/snmp6").read_text().splitlines()))[name]
                )
            names, values = Path("/proc/thread-self/net/snmp").read_text().splitlines()[:2]
        return int(values.split()[names.split().index(name)])

    def _remove(self):
        for pid in self.pids():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        subprocess.run(["ip", "netns", "delete", self.name], check=True)


def _setns(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns")


@contextmanager
def wan():
    """Two namespaces, joined by `wan0` and with no other way out."""
    with ExitStack() as cleanup:
        near, far = Namespace(cleanup), Namespace(cleanup)
        near.ip(f"link add wan0 type veth peer name wan0 netns {far.name}")
        for namespace, addresses in ((near, NEAR), (far, FAR)):
            namespace.ip(f"address add {addresses[4]}/24 dev wan0")
            namespace.ip(f"address add {addresses[6]}/64 dev wan0 nodad")
            namespace.ip("link set wan0 up")
        wait_until(lambda: all("state UP" in end.ip("link show wan0") for end in (near, far)), "the WAN link")
        yield near, far


class Agent:
    """A back end on an event loop inside a namespace, driven from the test's thread."""

    def __init__(self, namespace, run_dir):
        self.namespace = namespace
        self.run_dir = run_dir
        self.backend = UserspaceBackend(run_dir)
        self.hip, self.strays = [], []
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        with namespace.entered():
            self._thread.start()
        namespace.cleanup.callback(self._stop)

    def start(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop)

    def run(self, coroutine):
        return self.start(coroutine).result(2 * PATIENCE)

    def attach(self):
        return self.backend.attach(
            lambda *hip: self.hip.append(hip), lambda *stray: self.strays.append(stray)
        )

    def key(self, inbound, outbound, remote):
        """Attach, and make a tunnel to `PEER`."""
        self.run(self.attach())
        self.run(self.backend.set_peers(LSI, [PEER]))
        self.run(self.backend.install_inbound(PEER.number, inbound, remote))
        self.run(self.backend.install_outbound(PEER.number, outbound, remote))

    def drops(self):
        return self.run(self.backend.drops())

    def engine_pid(self):
        return int((self.run_dir / "engine.lock").read_text())

    def _stop(self):
        self.run(self.backend.detach())
        self.run(self.loop.shutdown_default_executor())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()


class TapSocket:
    """Reads and writes a peer's tap as Open vSwitch does: through a packet socket, with offloads."""

    def __init__(self, namespace, peer=PEER):
        self._socket = namespace.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self._socket.setsockopt(_SOL_PACKET, _PACKET_AUXDATA, 1)
        self._socket.setsockopt(_SOL_PACKET, _PACKET_VNET_HDR, 1)
        self._socket.bind((port_name(peer), _ETH_P_ALL))

    def send(self, frame, checksum=None, gso_type=0, gso_size=0):
        """`checksum` is the start and the offset of one that is left to the engine."""
        header = _VNET_HEADER.pack(bool(checksum), gso_type, 0, gso_size, *(checksum or (0, 0)))
        self._socket.send(header + frame)

    def receive(self):
        """The next frame, with the outer tag that the kernel has taken off put back."""
        data, [(_, _, auxiliary)], _, _ = self._socket.recvmsg(1 << 17, 64)
        status, tci, tpid = struct.unpack_from("=I12xHH", auxiliary)
        frame = data[_VNET_HEADER.size :]
        return tagged(frame, tci, tpid) if status & _TP_STATUS_VLAN_VALID else frame


class ScapyPeer:
    """The other end of a tunnel, whose ESP is scapy's. Its SAs are named as the engine sees them."""

    def __init__(self, namespace, version=4, cipher=EspCipher.AES_256_GCM):
        self.inbound, self.outbound = new_sa(0x1001, cipher), new_sa(0x2001, cipher)
        self.endpoint = Endpoint(ip_address(FAR[version]), HIP_PORT)
        self.socket = namespace.socket(socket.AF_INET if version == 4 else socket.AF_INET6, socket.SOCK_DGRAM)
        self.socket.bind((FAR[version], HIP_PORT))
        self.engine = NEAR[version]
        self._sequence = 0

    def seal(self, payload, sequence=None, sa=None):
        """`payload` is what would follow an IP header: BEET's packets are those of transport mode."""
        self._sequence = sequence or self._sequence + 1
        high, low = divmod(self._sequence, 1 << 32)
        packet = IP(src=FAR[4], dst=NEAR[4]) / payload
        return bytes(_scapy_sa(sa or self.inbound, high).encrypt(packet, seq_num=low)[ipsec.ESP])

    def send(self, datagram, port=HIP_PORT):
        self.socket.sendto(datagram, (self.engine, port))

    def send_frame(self, frame, vni=0, **sealing):
        self.send(self.seal(vxlan(frame, vni), **sealing))

    def receive(self):
        return self.socket.recv(1 << 16)

    def open(self, packet, sa=None):
        """Decrypt a packet, check the headers inside, and return the VNI and the frame."""
        outer = IP(bytes(IP(src=NEAR[4], dst=FAR[4], proto=socket.IPPROTO_ESP) / Raw(packet)))
        inner = _scapy_sa(sa or self.outbound, 0).decrypt(outer)
        assert inner.proto == socket.IPPROTO_UDP
        datagram = bytes(inner.payload)
        assert struct.unpack_from("!2xHHH4s", datagram) == (4789, len(datagram), 0, b"\x08\0\0\0")
        return VXLAN(datagram[8:16]).vni, datagram[16:]

    def receive_frame(self, sa=None):
        return self.open(self.receive(), sa)


def _scapy_sa(sa, high):
    algorithms = {
        "crypt_algo": "CHACHA20-POLY1305" if sa.cipher is EspCipher.CHACHA20_POLY1305 else "AES-GCM"
    }
    if sa.authentication_key:
        algorithms = {"crypt_algo": "AES-CBC", "auth_algo": "SHA2-256-128", "auth_key": sa.authentication_key}
    return ipsec.SecurityAssociation(
        ipsec.ESP, spi=sa.spi, crypt_key=sa.encryption_key, esn_en=True, esn=high, **algorithms
    )


class Tunnel:
    """A keyed engine, with both its sides in hand."""

    def __init__(self, namespaces, run_dir, **peer_options):
        self.near, self.far = namespaces
        self.peer = ScapyPeer(self.far, **peer_options)
        self.agent = Agent(self.near, run_dir)
        self.backend, self.run = self.agent.backend, self.agent.run
        self.agent.key(self.peer.inbound, self.peer.outbound, self.peer.endpoint)
        self.tap = TapSocket(self.near)

    def assert_next_on_tap_is_a_fresh_frame(self, **sealing):
        """The engine keeps order, so this also shows that nothing sent earlier got through."""
        frame = plain_frame(os.urandom(8))
        self.peer.send_frame(frame, **sealing)
        assert self.tap.receive() == frame

    def assert_next_on_wan_is_a_fresh_frame(self, sa=None):
        frame = plain_frame(os.urandom(8))
        self.tap.send(frame)
        assert self.peer.receive_frame(sa) == (0, frame)
