"""Probes and their acknowledgements on the wire.

Each is a HIP header with a packet type of our own, and a nonce in an unsigned echo parameter. Zeros after
that bring a probe to its size, to the byte. A HIP host that does not know the types drops them.
"""

import struct
from dataclasses import dataclass
from enum import IntEnum
from ipaddress import IPv6Address

NONCE_SIZE = 12

# Next header, length, packet type, version, checksum, controls, sender, receiver; then type, length, nonce.
_PACKET = struct.Struct(f"!BBBBHH16s16sHH{NONCE_SIZE}s")
_NO_NEXT_HEADER = 59
_VERSION = 0x21
# IP, UDP, and the four zeros that tell HIP from ESP.
_AROUND = {4: 20 + 8 + 4, 6: 40 + 8 + 4}


class Kind(IntEnum):
    PROBE = 126
    ACK = 127


_ECHO_UNSIGNED = {Kind.PROBE: 63661, Kind.ACK: 63425}


@dataclass(frozen=True)
class Message:
    kind: Kind
    sender: IPv6Address
    receiver: IPv6Address
    nonce: bytes

    def encode(self) -> bytes:
        header = _NO_NEXT_HEADER, _PACKET.size // 8 - 1, self.kind, _VERSION, 0, 0
        echo = _ECHO_UNSIGNED[self.kind], NONCE_SIZE, self.nonce
        return _PACKET.pack(*header, self.sender.packed, self.receiver.packed, *echo)

    def padded(self, size: int, version: int) -> bytes:
        """So that the IP packet around it has `size` bytes, or as few as it can."""
        return self.encode().ljust(size - _AROUND[version], b"\0")

    def acknowledgement(self) -> "Message":
        return Message(Kind.ACK, self.receiver, self.sender, self.nonce)


def parse(packet: bytes) -> Message | None:
    """None for any other packet."""
    if len(packet) < _PACKET.size or packet[2] not in _ECHO_UNSIGNED:
        return None
    _, _, kind, _, _, _, sender, receiver, _, _, nonce = _PACKET.unpack_from(packet)
    message = Message(Kind(kind), IPv6Address(sender), IPv6Address(receiver), nonce)
    return message if packet.startswith(message.encode()) else None
