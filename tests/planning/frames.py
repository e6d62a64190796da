"""Frames, as far as flows can see into them."""

import struct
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


def _payload(eth_type, arp_op=0, ip_proto=0, udp_dst=0, icmpv4_type=0, icmpv4_code=0, icmpv6_type=0):
    if ip_proto == 17:
        inner = struct.pack("!HHH26x", 1024, udp_dst, 32)
    else:
        inner = struct.pack("!BB30x", icmpv4_type or icmpv6_type, icmpv4_code)
    if eth_type == 0x0800:
        return struct.pack("!BxH4xBB10x", 0x45, 20 + len(inner), 64, ip_proto) + inner
    if eth_type == 0x86DD:
        return struct.pack("!B3xHBB32x", 0x60, len(inner), ip_proto, 255) + inner
    return struct.pack("!HHBBH38x", 1, 0x0800, 6, 4, arp_op)
