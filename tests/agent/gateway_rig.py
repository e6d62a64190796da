"""A router on a stepped clock. scapy writes what it is given, and reads what it sends."""

import struct
from dataclasses import dataclass
from ipaddress import ip_address, ip_interface, ip_network
from random import Random

from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import ICMPv6ND_NA, IPv6, in6_chksum
from scapy.layers.l2 import ARP, Ether
from scapy.utils import checksum

from hipwan_agent._gateway import Router
from hipwan_channel import Errand, Gateway, StaticRoute, errand_address

NETWORK, OFPORT, VLAN = 5, 3, 20
MAC, HOST_MAC, BROADCAST = "02:aa:00:00:00:01", "02:bb:00:00:00:09", "ff:ff:ff:ff:ff:ff"
LINK_LOCAL = "fe80::aa:ff:fe00:1"
OWN = {4: "198.18.1.1", 6: "2001:db8:1::1"}
HOST = {4: "198.18.1.9", 6: "2001:db8:1::9"}
FAR = {4: "198.18.200.7", 6: "2001:db8:200::7"}
VIRTIO = struct.Struct("=BBHHHH")
PLAIN = bytes(VIRTIO.size)


def gateway(*addresses, routes=None, **keys):
    addresses = addresses or (f"{OWN[4]}/24", f"{OWN[6]}/64")
    usual = {"number": NETWORK, "ofport": OFPORT, "vlan": VLAN, "mac": bytes.fromhex(MAC.replace(":", ""))}
    return Gateway(
        network="plant",
        interface="lan1",
        addresses=tuple(map(ip_interface, addresses)),
        routes=tuple(
            StaticRoute(to=ip_network(to), via=ip_address(via)) for to, via in (routes or {}).items()
        ),
        **usual | keys,
    )


def ip(source, destination, ttl=64):
    if ":" in source:
        return IPv6(src=source, dst=destination, hlim=ttl)
    return IP(src=source, dst=destination, ttl=ttl)


def datagram(source, destination, text=b"hello", ttl=64):
    return ip(source, destination, ttl) / UDP(sport=40000, dport=33434) / text


def answer_from(address):
    if ":" in address:
        return ip(address, OWN[6], 255) / ICMPv6ND_NA(tgt=address, R=0, S=1)
    return ARP(op="is-at", psrc=address, hwsrc=HOST_MAC, pdst=OWN[4], hwdst=MAC)


def frame(errand, packet, *, ofport=OFPORT, vlan=VLAN, mac=HOST_MAC, virtio=PLAIN):
    return virtio + bytes(Ether(dst=errand_address(errand, ofport, vlan).hex(":"), src=mac) / packet)


@dataclass
class Sent:
    raw: bytes
    at: float = 0

    @property
    def errand(self):
        return Errand(self.raw[11])

    @property
    def place(self):
        return struct.unpack_from("!HH", self.raw, 12)

    @property
    def mac(self):
        return self.raw[16:22].hex(":")

    @property
    def packet(self):
        """Having checked its length and checksums. Building it anew would also mend a damaged quote."""
        read, data = Ether(self.raw[10:]).payload, self.raw[24:]
        if isinstance(read, IP):
            assert (read.len, checksum(data[:20]), checksum(data[20:])) == (len(data), 0, 0)
        elif isinstance(read, IPv6):
            assert (40 + read.plen, in6_chksum(58, read, data[40:])) == (len(data), 0)
        return read


class Rig:
    def __init__(self, *gateways, carrier=()):
        """With no carrier a gateway keeps its announcements to itself."""
        self.now = 1000.0
        self.router = Router(self.now, Random(1))
        self.router.set_gateways(gateways or [gateway()], self.now)
        self.router.set_links(carrier, (), self.now)

    def give(self, errand, packet, **keys):
        return self.give_raw(frame(errand, packet, **keys))

    def give_raw(self, raw):
        self.router.receive(raw, self.now)
        return self.take()

    def take(self):
        return [Sent(raw, self.now) for raw in self.router.take_frames()]

    def run(self, seconds):
        end, sent = self.now + seconds, self.take()
        while (deadline := self.router.deadline()) is not None and deadline <= end:
            self.now = max(self.now, deadline)
            self.router.expire(self.now)
            sent += self.take()
        self.now = end
        return sent
