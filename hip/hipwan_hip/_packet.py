"""The frame of a HIP packet: its header and its ordered parameters (RFC 7401 §5.1, §5.2.1)."""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from ._error import HipError
from ._hit import Hit

MAX_PACKET_SIZE = 2048
NULL_HIT = Hit(0)

# Next header, length, packet type, version, checksum, controls, sender, receiver.
_HEADER = struct.Struct("!BBBBHH16s16s")
HEADER_SIZE = _HEADER.size
_TLV = struct.Struct("!HH")
_NO_NEXT_HEADER = 59
_VERSION = 2


class PacketType(IntEnum):
    I1 = 1
    R1 = 2
    I2 = 3
    R2 = 4
    UPDATE = 16
    NOTIFY = 17
    CLOSE = 18
    CLOSE_ACK = 19


class Tag(IntEnum):
    """The parameter types that this package understands. An odd number marks a critical one."""

    ESP_INFO = 65
    R1_COUNTER = 129
    LOCATOR_SET = 193
    PUZZLE = 257
    SOLUTION = 321
    SEQ = 385
    ACK = 449
    DH_GROUP_LIST = 511
    DIFFIE_HELLMAN = 513
    HIP_CIPHER = 579
    ENCRYPTED = 641
    HOST_ID = 705
    HIT_SUITE_LIST = 715
    NOTIFICATION = 832
    ECHO_REQUEST_SIGNED = 897
    ECHO_RESPONSE_SIGNED = 961
    TRANSPORT_FORMAT_LIST = 2049
    ESP_TRANSFORM = 4095
    # These two are from the range for private use.
    POST_QUANTUM = 44870
    KEM_PIECE = 44872
    HIP_MAC = 61505
    HIP_MAC_2 = 61569
    HIP_SIGNATURE_2 = 61633
    HIP_SIGNATURE = 61697
    ECHO_RESPONSE_UNSIGNED = 63425
    ECHO_REQUEST_UNSIGNED = 63661


_KNOWN = frozenset(Tag)
_REPEATABLE = frozenset({Tag.NOTIFICATION, Tag.ECHO_REQUEST_UNSIGNED, Tag.ECHO_RESPONSE_UNSIGNED})
_NEGOTIATION = (Tag.DIFFIE_HELLMAN, Tag.HIP_CIPHER, Tag.TRANSPORT_FORMAT_LIST, Tag.ESP_TRANSFORM)

# What each packet must hold before it is signed (RFC 7401 §5.3, RFC 7402 §5.2.1).
_REQUIRED = {
    PacketType.I1: (Tag.DH_GROUP_LIST,),
    PacketType.R1: (Tag.PUZZLE, Tag.DH_GROUP_LIST, Tag.HOST_ID, Tag.HIT_SUITE_LIST, *_NEGOTIATION),
    PacketType.I2: (Tag.ESP_INFO, Tag.SOLUTION, Tag.HIP_MAC, *_NEGOTIATION),
    PacketType.R2: (Tag.ESP_INFO, Tag.HIP_MAC_2),
    PacketType.UPDATE: (Tag.HIP_MAC,),
    PacketType.NOTIFY: (Tag.NOTIFICATION,),
    PacketType.CLOSE: (Tag.ECHO_REQUEST_SIGNED, Tag.HIP_MAC),
    PacketType.CLOSE_ACK: (Tag.ECHO_RESPONSE_SIGNED, Tag.HIP_MAC),
}


@dataclass(frozen=True)
class Header:
    type: PacketType
    sender: Hit
    receiver: Hit


class Parameter(NamedTuple):
    tag: int
    contents: bytes
    wire: bytes
    """Type, length, contents and padding. MACs and signatures cover these bytes as they were sent."""


@dataclass(frozen=True)
class Packet:
    header: Header
    header_wire: bytes
    parameters: tuple[Parameter, ...]

    def find(self, tag: Tag) -> Parameter | None:
        for each in self.parameters:
            if each.tag == tag:
                return each
        return None

    def parameter(self, tag: Tag) -> Parameter:
        if (found := self.find(tag)) is None:
            raise HipError(f"{self.header.type.name} lacks {tag.name}")
        return found

    def __getitem__(self, tag: Tag) -> bytes:
        return self.parameter(tag).contents

    def before(self, tag: Tag) -> list[Parameter]:
        return [each for each in self.parameters if each.tag < tag]

    def adding(self, *added: Parameter) -> "Packet":
        return Packet(self.header, self.header_wire, _in_order((*self.parameters, *added)))

    def encode(self) -> bytes:
        return frame(self.header_wire, self.parameters)


def parameter(tag: int, contents: bytes) -> Parameter:
    unpadded = _TLV.pack(tag, len(contents)) + contents
    return Parameter(tag, contents, unpadded + bytes(-len(unpadded) % 8))


def padded_size(length: int) -> int:
    """That of a parameter whose contents are so long."""
    return 11 + length - (length + 3) % 8


def build(header: Header, parameters: Iterable[Parameter]) -> Packet:
    wire = _HEADER.pack(
        _NO_NEXT_HEADER, 0, header.type, _VERSION << 4 | 1, 0, 0, header.sender.packed, header.receiver.packed
    )
    return Packet(header, wire, _in_order(parameters))


def frame(header_wire: bytes, parameters: Iterable[Parameter]) -> bytes:
    """Join a header and parameters, with the header's length set to cover just these."""
    joined = bytearray(header_wire + b"".join(each.wire for each in parameters))
    if len(joined) > MAX_PACKET_SIZE:
        raise HipError(f"a packet of {len(joined)} bytes is longer than HIP's {MAX_PACKET_SIZE}")
    joined[1] = len(joined) // 8 - 1
    return bytes(joined)


def peek(packet: bytes) -> Header:
    """Check the fixed header alone, and return what it claims. Nothing in it is authenticated."""
    if len(packet) < _HEADER.size:
        raise HipError(f"{len(packet)} bytes are too few for a HIP header")
    next_header, length, kind, version, checksum, _, sender, receiver = _HEADER.unpack_from(packet)
    if version >> 4 != _VERSION:
        raise HipError(f"the packet is HIP version {version >> 4}, not {_VERSION}")
    size = (length + 1) * 8
    # RFC 7401 §5.1: data that follows under another Next Header is ignored.
    if not _HEADER.size <= size <= len(packet) or (size < len(packet) and next_header == _NO_NEXT_HEADER):
        raise HipError(f"the header gives a length of {size} bytes, but the packet has {len(packet)}")
    if checksum:
        raise HipError("the checksum is not zero, as it must be in UDP")
    try:
        return Header(PacketType(kind & 0x7F), Hit(sender), Hit(receiver))
    except ValueError:
        raise HipError(f"packet type {kind & 0x7F} is not supported") from None


def parse(data: bytes) -> Packet:
    header = peek(data)
    packet = Packet(header, data[: _HEADER.size], parse_parameters(data[_HEADER.size : (data[1] + 1) * 8]))
    for tag in _REQUIRED[header.type]:
        packet.parameter(tag)
    return packet


def parse_parameters(data: bytes) -> tuple[Parameter, ...]:
    """`data` is a multiple of eight bytes long."""
    parameters: list[Parameter] = []
    start, previous = 0, -1
    while start < len(data):
        tag, length = _TLV.unpack_from(data, start)
        end = start + padded_size(length)
        if end > len(data):
            raise HipError(f"parameter {tag} runs past the end of the packet")
        if tag < previous:
            raise HipError(f"parameter {tag} is out of order: it follows {previous}")
        if tag == previous and tag in _KNOWN and tag not in _REPEATABLE:
            raise HipError(f"{Tag(tag).name} appears twice")
        if tag & 1 and tag not in _KNOWN:
            raise HipError(f"parameter {tag} is critical and not supported")
        contents = start + _TLV.size
        parameters.append(Parameter(tag, data[contents : contents + length], data[start:end]))
        start, previous = end, tag
    return tuple(parameters)


def _in_order(parameters: Iterable[Parameter]) -> tuple[Parameter, ...]:
    return tuple(sorted(parameters, key=lambda each: each.tag))
