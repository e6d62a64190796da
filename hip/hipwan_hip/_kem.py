"""ML-KEM-768 (FIPS 203) in HIP: how it is agreed on, and how its long values travel. No standard has this.

docs/hip.md specifies the two parameters.
"""

import struct
from collections.abc import Iterable
from enum import IntEnum
from typing import Any, NamedTuple

from cryptography.exceptions import UnsupportedAlgorithm

from ._error import HipError
from ._packet import Packet, Parameter, Tag, parameter
from ._suites import PostQuantum

_ML_KEM_768 = 1
_REQUIRED = 0x01
_PIECE = struct.Struct("!BBH")  # KEM, part, offset


def _library() -> Any:
    try:
        from cryptography.hazmat.primitives.asymmetric import mlkem

        mlkem.MLKEM768PrivateKey.generate()
    except (ImportError, UnsupportedAlgorithm):
        return None
    return mlkem


_mlkem = _library()


def has_ml_kem() -> bool:
    """Whether the installed `cryptography` has it. Without it, `PostQuantum.PREFER` is as good as off."""
    return _mlkem is not None


class Part(IntEnum):
    KEY = 1
    CIPHERTEXT = 2


_SIZES = {Part.KEY: 1184, Part.CIPHERTEXT: 1088}


class KemValue(NamedTuple):
    part: Part
    value: bytes


class KemKey:
    """Good for one rekey."""

    def __init__(self) -> None:
        self._key = _mlkem.MLKEM768PrivateKey.generate()
        self.public = KemValue(Part.KEY, self._key.public_key().public_bytes_raw())

    def decapsulate(self, ciphertext: KemValue) -> bytes:
        return bytes(self._key.decapsulate(ciphertext.value))


def encapsulate(key: KemValue) -> tuple[bytes, KemValue]:
    """A secret, and the ciphertext that gives it to the owner of `key`."""
    try:
        secret, ciphertext = _mlkem.MLKEM768PublicKey.from_public_bytes(key.value).encapsulate()
    except ValueError:
        raise HipError("the ML-KEM key is not valid") from None
    return secret, KemValue(Part.CIPHERTEXT, ciphertext)


def write_stance(stance: PostQuantum) -> list[Parameter]:
    if stance is PostQuantum.OFF or not has_ml_kem():
        return []
    flags = _REQUIRED if stance is PostQuantum.REQUIRE else 0
    return [parameter(Tag.POST_QUANTUM, bytes([flags, _ML_KEM_768]))]


def agree_on_stance(ours: PostQuantum, packet: Packet) -> PostQuantum:
    """What follows from our policy and the peer's R1 or I2."""
    offer = found.contents if (found := packet.find(Tag.POST_QUANTUM)) else b"\0"
    peer_requires, peer_can = int.from_bytes(offer[:1]) & _REQUIRED, _ML_KEM_768 in offer[1:]
    required = peer_requires or ours is PostQuantum.REQUIRE
    if peer_can and ours is not PostQuantum.OFF and has_ml_kem():
        return PostQuantum.REQUIRE if required else PostQuantum.PREFER
    if not required:
        return PostQuantum.OFF
    if ours is not PostQuantum.OFF and not has_ml_kem():
        raise HipError(
            "post-quantum keys are required, and this host's `cryptography` has no ML-KEM; upgrade it"
        )
    if ours is PostQuantum.OFF:
        raise HipError("the peer requires post-quantum keys, and this host has them off")
    raise HipError("this host requires post-quantum keys, and the peer offers none")


def write_piece(kem: KemValue, offset: int, room: int) -> tuple[Parameter, int]:
    """As much of the value from `offset` as makes a parameter of `room` bytes, and the next offset."""
    data = kem.value[offset:][: max(0, room - 4 - _PIECE.size)]
    return parameter(Tag.KEM_PIECE, _PIECE.pack(_ML_KEM_768, kem.part, offset) + data), offset + len(data)


def piece_offset(packet: Packet) -> int:
    return _read_piece(packet)[1]


def join_pieces(packets: Iterable[Packet]) -> KemValue | None:
    """None while a piece is missing."""
    pieces = sorted(map(_read_piece, packets), key=lambda piece: piece[1])
    part, value = pieces[0][0], b""
    for its_part, offset, data in pieces:
        if its_part is not part or offset < len(value):
            raise HipError("the KEM_PIECEs of one UPDATE do not fit together")
        if offset > len(value):
            return None
        value += data
    return KemValue(part, value) if len(value) == _SIZES[part] else None


def _read_piece(packet: Packet) -> tuple[Part, int, bytes]:
    contents = packet[Tag.KEM_PIECE]
    if data := contents[_PIECE.size :]:
        kem, part, offset = _PIECE.unpack_from(contents)
        if kem == _ML_KEM_768 and offset + len(data) <= _SIZES.get(part, 0):
            return Part(part), offset, data
    raise HipError("KEM_PIECE holds no piece of an ML-KEM-768 key or ciphertext")
