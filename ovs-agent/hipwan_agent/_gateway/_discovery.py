"""The messages of ARP (RFC 826) and neighbour discovery (RFC 4861)."""

import struct
from collections.abc import Iterable
from enum import IntEnum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

from hipwan_agent._gateway import _frames
from hipwan_agent._gateway._port import Port
from hipwan_agent._packets import ARP, Address, Packet, icmp

_BROADCAST = b"\xff" * 6
_ARP_FOR_IPV4 = b"\x00\x01\x08\x00\x06\x04"
_ARP_REQUEST = b"\x00\x01"

_ALL_NODES = IPv6Address("ff02::1")
_SOLICITED_NODES = IPv6Network("ff02::1:ff00:0/104")
_ON_LINK_ONLY = 255
_SOURCE_MAC, _TARGET_MAC, _PREFIX = 1, 2, 3
_ROUTER, _SOLICITED, _OVERRIDE = 0x80, 0x40, 0x20
_ON_LINK, _AUTONOMOUS = 0x80, 0x40
_ADVISED_HOP_LIMIT = 64
_VALID_AND_PREFERRED = 86400, 14400


class _Type(IntEnum):
    ROUTER_SOLICITATION = 133
    ROUTER_ADVERTISEMENT = 134
    NEIGHBOUR_SOLICITATION = 135
    NEIGHBOUR_ADVERTISEMENT = 136


def speaker(arrival: _frames.Arrival) -> Address | None:
    """The address that an ARP packet or a neighbour advertisement speaks for."""
    if arp := arrival.arp:
        return IPv4Address(arp[14:18]) if len(arp) >= 28 and arp.startswith(_ARP_FOR_IPV4) else None
    message = arrival.packet and _valid(arrival.packet, _Type.NEIGHBOUR_ADVERTISEMENT, 24)
    return IPv6Address(message[8:24]) if message else None


def solicits_router(packet: Packet) -> bool:
    return _valid(packet, _Type.ROUTER_SOLICITATION, 8) is not None


def answer(port: Port, packet: Packet, mac: bytes) -> bytes | None:
    """The advertisement that is due if this solicits one of the port's addresses (§7.2.4)."""
    message = _valid(packet, _Type.NEIGHBOUR_SOLICITATION, 24)
    if message is None or (target := IPv6Address(message[8:24])) not in port.addresses:
        return None
    if packet.source.is_unspecified:
        # A host is about to take the gateway's address (RFC 4862 §5.4.3).
        return announcement(port, target) if packet.destination in _SOLICITED_NODES else None
    return _advertisement(port, target, packet.source, mac, _SOLICITED)


def question(port: Port, neighbour: Address, mac: bytes | None = None) -> bytes | None:
    """Ask the whole LAN for a neighbour, or only the `mac` that it had. None if it cannot be on this LAN."""
    if (own := port.address_beside(neighbour)) is None:
        return None
    if neighbour.version == 4:
        return _arp_request(port, own, neighbour, mac or _BROADCAST)
    to = neighbour if mac else _SOLICITED_NODES[int(neighbour) & 0xFFFFFF]
    body = bytes(4) + neighbour.packed + bytes((_SOURCE_MAC, 1)) + port.gateway.mac
    return _emit(port, _Type.NEIGHBOUR_SOLICITATION, own, to, mac, body)


def announcement(port: Port, own: Address) -> bytes:
    """RFC 5227 §2.3 and RFC 4861 §7.2.6."""
    if own.version == 4:
        return _arp_request(port, own, own, _BROADCAST)
    return _advertisement(port, own, _ALL_NODES, None, 0)


def router_advertisement(
    port: Port,
    lifetime: int,
    offered: Iterable[IPv4Network | IPv6Network],
    withdrawn: Iterable[IPv4Network | IPv6Network] = (),
) -> list[bytes]:
    """More than one if the prefixes would not fit into the smallest MTU (§6.2.3)."""
    options = [_prefix(each, *_VALID_AND_PREFERRED) for each in offered if each.version == 6]
    options += [_prefix(each, 0, 0) for each in withdrawn if each.version == 6]
    start = struct.pack("!BxH8xBB6s", _ADVISED_HOP_LIMIT, lifetime, _SOURCE_MAC, 1, port.gateway.mac)
    room = (1280 - 44 - len(start)) // 32
    bodies = (start + b"".join(options[at : at + room]) for at in range(0, len(options) or 1, room))
    return [_emit(port, _Type.ROUTER_ADVERTISEMENT, port.link_local, _ALL_NODES, None, b) for b in bodies]


def _valid(packet: Packet, kind: _Type, options_at: int) -> bytes | None:
    """The message, if it is of this kind and passes the checks that §6.1 and §7.1 have in common."""
    if packet.version != 6 or packet.hop_limit != _ON_LINK_ONLY or packet.source.is_multicast:
        return None
    if (message := packet.icmp_message()) is None or message[:2] != bytes((kind, 0)):
        return None
    at = options_at
    while at + 8 <= len(message):
        if message[at + 1] == 0 or (message[at] == _SOURCE_MAC and packet.source.is_unspecified):
            return None
        at += 8 * message[at + 1]
    return message if at == len(message) else None


def _prefix(prefix: IPv4Network | IPv6Network, valid: int, preferred: int) -> bytes:
    # Hosts make their own addresses only in a /64 (RFC 4862 §5.5.3).
    flags = _ON_LINK | (_AUTONOMOUS if prefix.prefixlen == 64 else 0)
    start = struct.pack("!BBBBII4x", _PREFIX, 4, prefix.prefixlen, flags, valid, preferred)
    return start + prefix.network_address.packed


def _arp_request(port: Port, own: Address, target: Address, mac: bytes) -> bytes:
    addresses = port.gateway.mac + own.packed + bytes(6) + target.packed
    return _frames.emit(port.gateway, mac, ARP + _ARP_FOR_IPV4 + _ARP_REQUEST + addresses)


def _advertisement(port: Port, own: Address, to: Address, mac: bytes | None, flags: int) -> bytes:
    body = struct.pack(
        "!B3x16sBB6s", _ROUTER | _OVERRIDE | flags, own.packed, _TARGET_MAC, 1, port.gateway.mac
    )
    return _emit(port, _Type.NEIGHBOUR_ADVERTISEMENT, own, to, mac, body)


def _emit(port: Port, kind: _Type, source: Address, to: Address, mac: bytes | None, body: bytes) -> bytes:
    """With no `mac`, `to` is a group (RFC 2464 §7)."""
    content = icmp(source, to, (kind, 0), body, hop_limit=_ON_LINK_ONLY)
    return _frames.emit(port.gateway, mac or b"\x33\x33" + to.packed[-4:], content)
