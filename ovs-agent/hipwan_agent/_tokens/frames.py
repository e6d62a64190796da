"""The frames that need a token, and the packets that are made for them."""

import hashlib
import struct
from dataclasses import dataclass
from typing import NamedTuple

from hipwan_agent import _packets
from hipwan_agent._packets import ETHERTYPE, TCP, UDP, Address, Packet, checksum

NO_OFFLOADS = bytes(10)

_ETHERNET_AT, _ETHERTYPE_AT, _PACKET_AT = 10, 22, 24
_NEEDS_CHECKSUM = 1
_SYN, _ACK = 0x02, 0x10
_CHECKSUM_AT = {TCP: 16, UDP: 6}
_LEAST_HEADER = {TCP: 20, UDP: 8}
_IPV6_FRAGMENT = 44
# What a first fragment holds on any path.
_HASHED = 512
_HOP_LIMIT = 64


class FlowId(NamedTuple):
    protocol: int
    source: Address
    source_port: int
    destination: Address
    port: int

    def __str__(self) -> str:
        ends = ((self.source, self.source_port), (self.destination, self.port))
        near, far = (f"{ip}:{port}" if ip.version == 4 else f"[{ip}]:{port}" for ip, port in ends)
        return f"{'tcp' if self.protocol == TCP else 'udp'} from {near} to {far}"


class Train(NamedTuple):
    """The fragments of one packet."""

    source: Address
    destination: Address
    number: bytes


@dataclass(frozen=True, slots=True)
class Frame:
    offloads: bytes
    """Its virtio header."""
    macs: bytes
    """The destination's and the source's."""
    packet: Packet

    def __bytes__(self) -> bytes:
        return self.offloads + self.macs + ETHERTYPE[self.packet.version] + self.packet.data

    def carrying(self, packet: bytes) -> bytes:
        """Another frame between the same two MACs, with a packet whose checksums are complete."""
        return NO_OFFLOADS + self.macs + ETHERTYPE[packet[0] >> 4] + packet

    @property
    def flow(self) -> FlowId | None:
        """None unless it is UDP that shows its ports, or a TCP SYN."""
        packet = self.packet
        header = packet.data[packet.payload_at : packet.payload_at + 20]
        if packet.protocol not in _LEAST_HEADER or len(header) < _LEAST_HEADER[packet.protocol]:
            return None
        if packet.protocol == TCP and header[13] & (_SYN | _ACK) != _SYN:
            return None
        source_port, port = struct.unpack_from("!HH", header)
        return FlowId(packet.protocol, packet.source, source_port, packet.destination, port)

    @property
    def fingerprint(self) -> bytes:
        """Sixteen bytes of a flow's packet that NAT does not change."""
        segment = self.packet.payload
        if self.packet.protocol == TCP:
            return segment[4:8].ljust(16, b"\0")
        return hashlib.sha256(segment[8 : 8 + _HASHED]).digest()[:16]

    @property
    def label(self) -> int:
        """IPv4's identification, or the end of IPv6's flow label. Most NATs keep it."""
        return int.from_bytes(self.packet.data[4:6] if self.packet.version == 4 else self.packet.data[2:4])

    @property
    def train(self) -> Train | None:
        packet, data = self.packet, self.packet.data
        if not packet.fragmented or (packet.version == 6 and data[6] != _IPV6_FRAGMENT):
            return None
        return Train(packet.source, packet.destination, data[4:6] if packet.version == 4 else data[44:48])

    def finished_segment(self) -> bytes:
        """Its TCP or UDP part, with the checksum that its sender may have left to hardware."""
        packet, segment = self.packet, self.packet.payload
        if packet.checksummed or packet.protocol not in _CHECKSUM_AT:
            return segment
        return _with_checksum(packet.source, packet.destination, packet.protocol, segment)


def parse(data: bytes) -> Frame | None:
    checksummed = bool(data) and not data[0] & _NEEDS_CHECKSUM
    packet = _packets.parse(data[_ETHERTYPE_AT:_PACKET_AT], data[_PACKET_AT:], checksummed=checksummed)
    return Frame(data[:_ETHERNET_AT], data[_ETHERNET_AT:_ETHERTYPE_AT], packet) if packet else None


def udp_packet(source: Address, destination: Address, ports: tuple[int, int], payload: bytes) -> bytes:
    segment = _with_checksum(
        source, destination, UDP, struct.pack("!HHHH", *ports, 8 + len(payload), 0) + payload
    )
    addresses = source.packed + destination.packed
    if source.version == 6:
        return struct.pack("!IHBB", 6 << 28, len(segment), UDP, _HOP_LIMIT) + addresses + segment
    return ipv4_packet(struct.pack("!6xHBB2x", 0x4000, _HOP_LIMIT, UDP) + addresses, segment)


def ipv4_packet(header: bytes, payload: bytes) -> bytes:
    """Fills in the header's version, lengths and checksum."""
    start = struct.pack("!BBH", 0x40 | len(header) // 4, header[1], len(header) + len(payload)) + header[4:10]
    return start + checksum(start + header[12:]).to_bytes(2) + header[12:] + payload


def _with_checksum(source: Address, destination: Address, protocol: int, segment: bytes) -> bytes:
    before, after = segment[: _CHECKSUM_AT[protocol]], segment[_CHECKSUM_AT[protocol] + 2 :]
    pseudo_header = source.packed + destination.packed + struct.pack("!HI", protocol, len(segment))
    total = checksum(pseudo_header + before + after)
    # In UDP, 0 says that there is none.
    return before + (total or (0xFFFF if protocol == UDP else 0)).to_bytes(2) + after
