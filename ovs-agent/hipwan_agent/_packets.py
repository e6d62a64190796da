"""Reading IP packets, and writing ICMP ones. Both versions look alike from outside."""

import struct
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address

Address = IPv4Address | IPv6Address

ARP = b"\x08\x06"
ETHERTYPE = {4: b"\x08\x00", 6: b"\x86\xdd"}
ICMP = {4: 1, 6: 58}
TCP, UDP = 6, 17

_FRAGMENT, _AUTHENTICATION = 44, 51
_EXTENSIONS = {0, 43, _FRAGMENT, _AUTHENTICATION, 60}
# RFC 8200 §4.1 has room for no more.
_MOST_EXTENSIONS = 7
_DONT_FRAGMENT, _MORE_FRAGMENTS, _OFFSET = 0x4000, 0x2000, 0x1FFF


@dataclass(frozen=True, slots=True)
class Packet:
    data: bytes
    """From the IP header on, without the link's padding."""
    source: Address
    destination: Address
    hop_limit: int
    protocol: int | None
    """None if the packet does not show what it carries, as in any fragment but the first."""
    payload_at: int
    fragmented: bool
    checksummed: bool
    """False if the sender left the checksum to its hardware, and the packet has met none yet."""

    @property
    def version(self) -> int:
        return self.source.version

    @property
    def payload(self) -> bytes:
        return self.data[self.payload_at :]

    def icmp_message(self) -> bytes | None:
        """The payload, if that is a whole and undamaged ICMP message."""
        if self.protocol != ICMP[self.version] or self.fragmented or len(message := self.payload) < 8:
            return None
        damaged = self.checksummed and _icmp_checksum(self.source, self.destination, message)
        return None if damaged else message


def parse(ethertype: bytes, data: bytes, *, checksummed: bool) -> Packet | None:
    if ethertype == ETHERTYPE[4] and len(data) >= 20 and data[0] >> 4 == 4:
        return _parse_ipv4(data, checksummed)
    if ethertype == ETHERTYPE[6] and len(data) >= 40 and data[0] >> 4 == 6:
        return _parse_ipv6(data, checksummed)
    return None


def icmp(
    source: Address,
    destination: Address,
    kind: tuple[int, int],
    body: bytes,
    *,
    hop_limit: int = 64,
    identification: int | None = None,
) -> bytes:
    """An ethertype and a packet. `kind` is type and code. With no `identification`, IPv4 may not fragment."""
    total = _icmp_checksum(source, destination, bytes((*kind, 0, 0)) + body)
    message = struct.pack("!BBH", *kind, total) + body
    addresses = source.packed + destination.packed
    if source.version == 6:
        start = struct.pack("!IHBB", 6 << 28, len(message), ICMP[6], hop_limit)
    else:
        fragmenting = (0, _DONT_FRAGMENT) if identification is None else (identification, 0)
        start = struct.pack("!BxHHHBB", 0x45, 20 + len(message), *fragmenting, hop_limit, ICMP[4])
        start += checksum(start + addresses).to_bytes(2)
    return ETHERTYPE[source.version] + start + addresses + message


def is_one_host(address: Address) -> bool:
    """RFC 1812 §5.3.7 and RFC 4291 §2.5. Only a subnet's gateway can also tell its broadcast address."""
    if address.version == 4:
        return (first := address.packed[0]) not in (0, 127) and first < 224
    return int(address) > 1 and not address.is_multicast


def _parse_ipv4(data: bytes, checksummed: bool) -> Packet | None:
    header = (data[0] & 15) * 4
    length, fragment, hop_limit, protocol = struct.unpack_from("!2xH2xHBB", data)
    if not 20 <= header <= length <= len(data) or (checksummed and checksum(data[:header])):
        return None
    return Packet(
        data=data[:length],
        source=IPv4Address(data[12:16]),
        destination=IPv4Address(data[16:20]),
        hop_limit=hop_limit,
        protocol=None if fragment & _OFFSET else protocol,
        payload_at=header,
        fragmented=bool(fragment & (_MORE_FRAGMENTS | _OFFSET)),
        checksummed=checksummed,
    )


def _parse_ipv6(data: bytes, checksummed: bool) -> Packet | None:
    if (length := 40 + int.from_bytes(data[4:6])) > len(data):
        return None
    protocol, at, fragmented = data[6], 40, False
    for _ in range(_MOST_EXTENSIONS):
        if protocol not in _EXTENSIONS or at + 8 > length:
            break
        if protocol == _FRAGMENT:
            if int.from_bytes(data[at + 2 : at + 4]) >> 3:
                fragmented = True
                break
            size, fragmented = 8, fragmented or bool(data[at + 3] & 1)
        else:
            size = (data[at + 1] + 2) * 4 if protocol == _AUTHENTICATION else (data[at + 1] + 1) * 8
        protocol, at = data[at], at + size
    return Packet(
        data=data[:length],
        source=IPv6Address(data[8:24]),
        destination=IPv6Address(data[24:40]),
        hop_limit=data[7],
        protocol=None if protocol in _EXTENSIONS or at > length else protocol,
        payload_at=at,
        fragmented=fragmented,
        checksummed=checksummed,
    )


def _icmp_checksum(source: Address, destination: Address, message: bytes) -> int:
    if source.version == 4:
        return checksum(message)
    return checksum(source.packed + destination.packed + struct.pack("!II", len(message), ICMP[6]) + message)


def checksum(data: bytes) -> int:
    """RFC 1071. Since 2**16 leaves 1 modulo 0xFFFF, one division adds up all the words."""
    words = int.from_bytes(data) << 8 * (len(data) % 2)
    return -words % 0xFFFF if words else 0xFFFF
