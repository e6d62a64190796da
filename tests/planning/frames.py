"""Frames, as far as flows can see into them."""

import struct
from collections import defaultdict
from ipaddress import ip_address
from typing import NamedTuple

from hipwan_controller._pipeline.flows import TAGGED

BROADCAST = 0xFFFFFFFFFFFF

IPV4 = {"eth_type": 0x0800, "ip_proto": 17, "udp_dst": 502}
IPV6 = {"eth_type": 0x86DD, "ip_proto": 17, "udp_dst": 502}
ARP_REQUEST, ARP_REPLY = ({"eth_type": 0x0806, "arp_op": op} for op in (1, 2))
GOOSE = {"eth_type": 0x88B8}
TOO_BIG_V4 = {"eth_type": 0x0800, "ip_proto": 1, "icmpv4_type": 3, "icmpv4_code": 4}


def icmpv6(kind):
    return {"eth_type": 0x86DD, "ip_proto": 58, "icmpv6_type": kind}


TOO_BIG_V6 = icmpv6(2)


def packet(src, dst, *, ttl=64, tcp=False, ports=(1024, 502), **more):
    src, dst = ip_address(src), ip_address(dst)
    ip, transport = f"ipv{src.version}", "tcp" if tcp else "udp"
    headers = {
        "eth_type": 0x0800 if src.version == 4 else 0x86DD,
        "nw_ttl": ttl,
        "ip_proto": 6 if tcp else 17,
    }
    ends = {
        f"{ip}_src": int(src),
        f"{ip}_dst": int(dst),
        f"{transport}_src": ports[0],
        f"{transport}_dst": ports[1],
    }
    return headers | ends | more


def icmp_packet(src, dst, kind):
    """`kind` is like TOO_BIG_V4."""
    return {name: value for name, value in packet(src, dst).items() if "udp" not in name} | kind


def question(asker, asker_mac, target):
    """An ARP request or a neighbour solicitation."""
    asker, target = ip_address(asker), ip_address(target)
    if asker.version == 4:
        return ARP_REQUEST | {
            "arp_sha": asker_mac,
            "arp_spa": int(asker),
            "arp_tha": 0,
            "arp_tpa": int(target),
        }
    who = {"nw_ttl": 255, "ipv6_nd_sll": asker_mac, "ipv6_nd_target": int(target)}
    return icmp_packet(asker, "ff02::1", icmpv6(135)) | who


def answer(owner, owner_mac):
    owner = ip_address(owner)
    if owner.version == 4:
        return question(owner, owner_mac, owner) | ARP_REPLY
    who = {"nw_ttl": 255, "ipv6_nd_tll": owner_mac, "ipv6_nd_target": int(owner)}
    return icmp_packet(owner, "ff02::1", icmpv6(136)) | who


def mac(number):
    return 0x020000000000 + number


def tag(vlan, priority=0):
    return priority << 13 | TAGGED | vlan


class Frame(NamedTuple):
    src: int
    dst: int
    headers: dict = IPV4
    tags: tuple[int, ...] = ()
    """Outermost first."""
    tunnel_id: int = 0

    def __bytes__(self):
        tags = b"".join(struct.pack("!HH", 0x8100, tci & ~TAGGED) for tci in self.tags)
        ethernet = self.dst.to_bytes(6) + self.src.to_bytes(6) + tags + self.headers["eth_type"].to_bytes(2)
        return ethernet + _payload(**self.headers)


def _payload(eth_type, **given):
    field = defaultdict(int, {"nw_ttl": 255, "udp_src": 1024, **given})
    if field["ip_proto"] == 17:
        inner = struct.pack("!HHH26x", field["udp_src"], field["udp_dst"], 32)
    elif "ipv6_nd_target" in given:
        option, address = (
            (1, field["ipv6_nd_sll"]) if field["icmpv6_type"] == 135 else (2, field["ipv6_nd_tll"])
        )
        inner = struct.pack("!B7x", field["icmpv6_type"]) + field["ipv6_nd_target"].to_bytes(16)
        inner += bytes((option, 1)) + address.to_bytes(6) if address else b""
    else:
        inner = struct.pack("!BB30x", field["icmpv4_type"] or field["icmpv6_type"], field["icmpv4_code"])
    ttl, protocol = field["nw_ttl"], field["ip_proto"]
    if eth_type == 0x0800:
        ends = field["ipv4_src"], field["ipv4_dst"]
        return struct.pack("!BxH4xBB2xII", 0x45, 20 + len(inner), ttl, protocol, *ends) + inner
    if eth_type == 0x86DD:
        ends = field["ipv6_src"].to_bytes(16) + field["ipv6_dst"].to_bytes(16)
        return struct.pack("!B3xHBB", 0x60, len(inner), protocol, ttl) + ends + inner
    ends = (field["arp_sha"].to_bytes(6), field["arp_spa"], field["arp_tha"].to_bytes(6), field["arp_tpa"])
    return struct.pack("!HHBBH6sI6sI18x", 1, 0x0800, 6, 4, field["arp_op"], *ends)
