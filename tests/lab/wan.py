"""Reading and making the packets that cross a lab's WAN."""

import socket
import struct
from dataclasses import dataclass, replace

from tests.lab.traffic import checksum

HIP_TYPES = {1: "I1", 2: "R1", 3: "I2", 4: "R2", 16: "UPDATE", 17: "NOTIFY", 18: "CLOSE", 19: "CLOSE_ACK"}
# Their answers and their later fragments count as probes too.
HIP_TYPES |= dict.fromkeys((126, 127), "probe")

_IPV4, _IPV6 = b"\x08\0", b"\x86\xdd"
_NEIGHBOUR_DISCOVERY = range(133, 137)


@dataclass
class Packet:
    source: str
    destination: str
    kind: str
    payload: bytes
    """What follows the UDP or TCP header."""
    source_port: int | None = None
    destination_port: int | None = None
    identification: bytes | None = None
    """What a fragment shares with the others of its packet."""


def packets(capture, ports=(10500,)):
    """The IP packets of a capture in the node `wan`, but for IPv6's counterparts of ARP.

    UDP is HIP or ESP if it has one of `ports`. Between NATs only an endpoint's port may be left.
    """
    readers = {_IPV4: _read_ipv4, _IPV6: _read_ipv6}
    read = (readers[f[12:14]](f[14:], ports) for f in list(capture.frames) if f[12:14] in readers)
    found, probes = [packet for packet in read if packet], set()
    for packet in found:
        whole = packet.source, packet.destination, packet.identification
        if packet.kind == "probe":
            probes.add(whole)
        elif packet.kind == "fragment" and whole in probes:
            packet.kind = "probe"
    return found


def esp(capture, source=None, destination=None, longer_than=0, ports=(10500,)):
    return [
        packet
        for packet in packets(capture, ports)
        if packet.kind == "ESP"
        and source in (None, packet.source)
        and destination in (None, packet.destination)
        and len(packet.payload) > longer_than
    ]


def without_tcp_options(frame):
    """The timestamps of one SYN in 256 read as the MAC 02:00:00:00:00:01."""
    if frame[12:14] != _IPV4 or frame[23] != socket.IPPROTO_TCP:
        return frame
    return frame[:54] + frame[34 + (frame[46] >> 4 << 2) :]


def _read_ipv4(ip, ports):
    ends = socket.inet_ntoa(ip[12:16]), socket.inet_ntoa(ip[16:20])
    length, offset, protocol = struct.unpack_from("!H2xHxB", ip, 2)
    body = ip[20 : length or None]
    packet = Packet(*ends, "fragment", body) if offset & 0x1FFF else _read_body(ends, protocol, body, ports)
    return replace(packet, identification=ip[4:6]) if offset & 0x3FFF else packet


def _read_ipv6(ip, ports):
    ends = socket.inet_ntop(socket.AF_INET6, ip[8:24]), socket.inet_ntop(socket.AF_INET6, ip[24:40])
    length, protocol = struct.unpack_from("!HB", ip, 4)
    body = ip[40:][: length or None]
    if ends[1].startswith("ff02:") or (protocol == socket.IPPROTO_ICMPV6 and body[0] in _NEIGHBOUR_DISCOVERY):
        return None
    if protocol == socket.IPPROTO_FRAGMENT:
        protocol, offset = struct.unpack_from("!BxH", body)
        rest = body[8:]
        packet = Packet(*ends, "fragment", rest) if offset >> 3 else _read_body(ends, protocol, rest, ports)
        return replace(packet, identification=body[4:8])
    return _read_body(ends, protocol, body, ports)


def _read_body(ends, protocol, body, hip_ports):
    if protocol in (socket.IPPROTO_ICMP, socket.IPPROTO_ICMPV6):
        return Packet(*ends, "ICMP", body)
    if protocol not in (socket.IPPROTO_TCP, socket.IPPROTO_UDP):
        return Packet(*ends, f"protocol {protocol}", body)
    ports = struct.unpack_from("!HH", body)
    if protocol == socket.IPPROTO_TCP:
        kind = {6653: "OpenFlow", 6654: "channel", 8443: "HTTPS"}.get(min(ports), f"TCP {min(ports)}")
        return Packet(*ends, kind, body[body[12] >> 4 << 2 :], *ports)
    if set(ports).isdisjoint(hip_ports):
        return Packet(*ends, f"protocol {protocol}", body[8:], *ports)
    is_hip = body[8:12] == bytes(4)
    return Packet(*ends, HIP_TYPES.get(body[14], "HIP") if is_hip else "ESP", body[8:], *ports)


def inject(lab, source, destination, port, payload):
    """Send a datagram to a lab switch from the lab's WAN, with any source address."""
    udp = struct.pack("!HHHH", 10500, port, 8 + len(payload), 0) + payload
    ends = socket.inet_aton(source) + socket.inet_aton(destination)
    header = struct.pack("!BBHHHBB", 0x45, 0, 20 + len(udp), 0, 0, 64, socket.IPPROTO_UDP)
    with lab.socket("wan", socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_RAW) as raw:
        raw.sendto(header + checksum(header + ends) + ends + udp, (destination, 0))
