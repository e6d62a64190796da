"""A switch on the kernel back end and one on the engine, with a router between them.

A VXLAN device stands where the first one's Open vSwitch would.
"""

import os
import socket
from contextlib import ExitStack
from ipaddress import ip_address

import pytest

from hipwan_agent._backends.mtu import payload_mtu
from hipwan_channel import Datapath
from hipwan_hip import Endpoint, EspCipher
from tests.agent.kernel_rig import Agent, EngineAgent, Namespace, drain, fresh_sa, peer
from tests.waiting import wait_until

pytestmark = pytest.mark.kernel

_IP_MTU = 14
_NOT_IP = 0x88B5


class Switch:
    def __init__(self, router, number, kind, run_dir):
        self.number, self.other = number, 3 - number
        self.box = Namespace(router.cleanup)
        self.addresses = {4: f"198.19.{number}.2", 6: f"2001:db8:{number}::2"}
        router.ip(
            f"link add to{number} type veth peer name wan netns {self.box.id}",
            f"address add 198.19.{number}.1/24 dev to{number}",
            f"address add 2001:db8:{number}::1/64 dev to{number} nodad",
            f"address add fe80::1/64 dev to{number} nodad",
            f"link set to{number} up",
        )
        self.box.ip(
            f"address add {self.addresses[4]}/24 dev wan",
            f"address add {self.addresses[6]}/64 dev wan nodad",
            "link set wan up",
            f"route add default via 198.19.{number}.1",
            f"route add default via 2001:db8:{number}::1",
        )
        self.agent = kind(self.box, run_dir).attach()
        self.agent.set_peers(peer(number).lsi, [peer(self.other)])
        self.inbound = None

    def plug(self, interface):
        self.port = self.box.socket(socket.AF_PACKET, socket.SOCK_RAW)
        self.port.bind((interface, _NOT_IP))

    def endpoint(self, version):
        return Endpoint(ip_address(self.addresses[version]), 10500)


class Pair:
    def __init__(self, cleanup, directory):
        self.router = Namespace(cleanup)
        self.router.sysctl("net.ipv4.ip_forward", 1)
        self.router.sysctl("net.ipv6.conf.all.forwarding", 1)
        self.kernel = Switch(self.router, 1, Agent, directory / "kernel")
        self.engine = Switch(self.router, 2, EngineAgent, directory / "engine")
        self.kernel.box.ip(
            f"link add vx type vxlan id 0 local {peer(1).lsi} remote {peer(2).lsi} dstport 4789 noudpcsum",
            "link set vx mtu 1500 addrgenmode none",
            "link set vx up",
        )
        self.kernel.plug("vx")
        self.engine.plug("hipwan-t1")
        self.ways = [(self.kernel, self.engine), (self.engine, self.kernel)]

    def rekey(self, cipher, version):
        old = {switch: switch.inbound for switch, _ in self.ways}
        for switch, other in self.ways:
            switch.inbound = fresh_sa(cipher=cipher)
            switch.agent.install_inbound(other.number, switch.inbound, other.endpoint(version))
        for switch, other in self.ways:
            switch.agent.install_outbound(other.number, other.inbound, other.endpoint(version))
        for switch, other in self.ways:
            if old[switch]:
                switch.agent.remove_inbound(other.number, old[switch].spi)

    def kernels_mtu(self):
        """What its VXLAN ports go by."""
        with self.kernel.box.udp(peer(1).lsi, 0) as probe:
            probe.connect((str(peer(2).lsi), 4789))
            return probe.getsockopt(socket.IPPROTO_IP, _IP_MTU) - 50


def frame(payload):
    return bytes.fromhex("020000000002 020000000001") + _NOT_IP.to_bytes(2) + os.urandom(payload)


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with ExitStack() as cleanup:
        yield Pair(cleanup, tmp_path_factory.mktemp("pair"))


@pytest.mark.parametrize("version", [4, 6], ids=["ipv4", "ipv6"])
@pytest.mark.parametrize("cipher", EspCipher)
def test_every_cipher_carries_frames_both_ways_after_a_rekey_to_the_other_family(pair, cipher, version):
    pair.rekey(cipher, version)
    for sender, receiver in pair.ways:
        for sent in map(frame, [*range(46, 62), 1500]):
            sender.port.send(sent)
            assert receiver.port.recv(2000) == sent
        assert sender.agent.strays.empty()
    assert pair.kernels_mtu() == payload_mtu(1500, version=version, cipher=cipher, datapath=Datapath.KERNEL)


def test_full_size_frames_cross_an_ipv6_path_that_narrows_to_1280_on_the_way(pair):
    """IPv6 routers do not fragment. The frame that draws the router's ICMP is lost."""
    cipher = EspCipher.AES_256_CBC
    pair.rekey(cipher, 6)
    pair.router.ip(
        *(f"route add {switch.addresses[6]} dev to{switch.number} mtu lock 1280" for switch, _ in pair.ways)
    )
    for sender, receiver in pair.ways:
        sent = frame(1500)

        def crosses(sender=sender, receiver=receiver, sent=sent):
            sender.port.send(sent)
            return sent in drain(receiver.port)

        wait_until(crosses, "a full-size frame")
    assert pair.kernels_mtu() == payload_mtu(1280, version=6, cipher=cipher, datapath=Datapath.KERNEL)
