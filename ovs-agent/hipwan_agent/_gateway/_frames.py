"""Frames on the slow path. Each comes after a virtio header, which says what is left for hardware to do."""

import struct
from dataclasses import dataclass

from hipwan_agent import _packets
from hipwan_channel import Errand, Gateway, errand_address

_HEADERS = struct.Struct("!B9xBBHH6s2s")
_VIRTIO_LENGTH = 10
_NEEDS_CHECKSUM = 1
_NO_OFFLOADS = bytes(_VIRTIO_LENGTH)
_TO_AGENT = {errand.value: errand for errand in Errand if errand < Errand.EMIT}
_ANY_MAC = b"\x02\x00\x00\x00\x00\x01"


@dataclass(frozen=True, slots=True)
class Arrival:
    errand: Errand
    ofport: int
    vlan: int
    mac: bytes
    """The sender's."""
    arp: bytes | None
    packet: _packets.Packet | None


def parse(frame: bytes) -> Arrival | None:
    if len(frame) < _HEADERS.size:
        return None
    offloads, marker, errand, ofport, vlan, mac, ethertype = _HEADERS.unpack_from(frame)
    if marker != 0x02 or errand not in _TO_AGENT:
        return None
    data = frame[_HEADERS.size :]
    packet = _packets.parse(ethertype, data, checksummed=not offloads & _NEEDS_CHECKSUM)
    return Arrival(_TO_AGENT[errand], ofport, vlan, mac, data if ethertype == _packets.ARP else None, packet)


def emit(gateway: Gateway, to: bytes, content: bytes) -> bytes:
    """`content` begins with its ethertype."""
    return _NO_OFFLOADS + errand_address(Errand.EMIT, gateway.ofport, gateway.vlan) + to + content


def route(network: int, content: bytes) -> bytes:
    return _NO_OFFLOADS + errand_address(Errand.ROUTE, 0, network) + _ANY_MAC + content


def release(gateway: Gateway, frame: bytes) -> bytes:
    address = errand_address(Errand.RELEASE, gateway.ofport, gateway.vlan)
    return frame[:_VIRTIO_LENGTH] + address + frame[_VIRTIO_LENGTH + len(address) :]
