"""Reading and making the packets that cross a lab's WAN."""

import socket
import struct
from dataclasses import dataclass

from tests.lab.traffic import checksum

HIP_TYPES = {1: "I1", 2: "R1", 3: "I2", 4: "R2"}


@dataclass
class Packet:
    source: str
    destination: str
    kind: str
    payload: bytes
    """What follows the UDP or TCP header."""


def packets(capture):
    """The IPv4 packets of a capture in the node `wan`."""
    return [_read(frame[14:]) for frame in list(capture.frames) if frame[12:14] == b"\x08\0"]


def esp(capture, source=None, destination=None, longer_than=0):
    return [
        packet
        for packet in packets(capture)
        if packet.kind == "ESP"
        and source in (None, packet.source)
        and destination in (None, packet.destination)
        and len(packet.payload) > longer_than
    ]


def _read(ip):
    ends = socket.inet_ntoa(ip[12:16]), socket.inet_ntoa(ip[16:20])
    length, offset, protocol = struct.unpack_from("!H2xHxB", ip, 2)
    body = ip[20 : length or None]
    if offset & 0x1FFF:
        return Packet(*ends, "fragment", body)
    if protocol == socket.IPPROTO_ICMP:
        return Packet(*ends, "ICMP", body)
    if protocol == socket.IPPROTO_TCP:
        return Packet(*ends, _tcp_kind(body), body[body[12] >> 4 << 2 :])
    if protocol == socket.IPPROTO_UDP and 10500 in struct.unpack_from("!HH", body):
        is_hip = body[8:12] == bytes(4)
        return Packet(*ends, HIP_TYPES.get(body[14], "HIP") if is_hip else "ESP", body[8:])
    return Packet(*ends, f"protocol {protocol}", body)


def _tcp_kind(segment):
    port = min(struct.unpack_from("!HH", segment))
    return {6653: "OpenFlow", 6654: "channel", 8443: "HTTPS"}.get(port, f"TCP {port}")


def inject(lab, source, destination, port, payload):
    """Send a datagram to a lab switch from the lab's WAN, with any source address."""
    udp = struct.pack("!HHHH", 10500, port, 8 + len(payload), 0) + payload
    ends = socket.inet_aton(source) + socket.inet_aton(destination)
    header = struct.pack("!BBHHHBB", 0x45, 0, 20 + len(udp), 0, 0, 64, socket.IPPROTO_UDP)
    with lab.socket("wan", socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW) as raw:
        raw.sendto(header + checksum(header + ends) + ends + udp, (destination, 0))
