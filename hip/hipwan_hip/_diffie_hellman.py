"""Ephemeral Diffie-Hellman keys and the parameter that carries them (RFC 7401 §5.2.7, RFC 5903)."""

import struct
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric import ec

from . import _modp
from ._error import HipError
from ._packet import Packet, Parameter, Tag, parameter
from ._points import decode_point, encode_point
from ._suites import DhGroup

_CURVES = {DhGroup.P256: ec.SECP256R1(), DhGroup.P384: ec.SECP384R1(), DhGroup.P521: ec.SECP521R1()}
AVAILABLE_GROUPS = tuple(group for group in DhGroup if group in (*_CURVES, *_modp.GROUPS))
_PREAMBLE = struct.Struct("!BH")  # group, length of the public value


class PublicValue(NamedTuple):
    group: int
    value: bytes


class _CurveKey:
    def __init__(self, group: DhGroup) -> None:
        self._key = ec.generate_private_key(_CURVES[group])
        self.value = encode_point(self._key.public_key())

    def agree(self, value: bytes) -> bytes:
        return self._key.exchange(ec.ECDH(), decode_point(self._key.curve, value))


class DhKey:
    def __init__(self, group: DhGroup) -> None:
        self.group = group
        self._key = _CurveKey(group) if group in _CURVES else _modp.ModpKey(group)
        value = self._key.value
        self.parameter: Parameter = parameter(Tag.DIFFIE_HELLMAN, _PREAMBLE.pack(group, len(value)) + value)

    def agree(self, value: bytes) -> bytes:
        """The shared secret Kij. A value that is not in the group is refused."""
        return self._key.agree(value)


def read_public_value(packet: Packet) -> PublicValue:
    contents = packet[Tag.DIFFIE_HELLMAN]
    group, value = int.from_bytes(contents[:1]), contents[_PREAMBLE.size :]
    if contents[: _PREAMBLE.size] != _PREAMBLE.pack(group, len(value)):
        raise HipError("the lengths in DIFFIE_HELLMAN do not add up")
    return PublicValue(group, value)
