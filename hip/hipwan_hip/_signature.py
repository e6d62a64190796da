"""Signing packets and checking their signatures (RFC 7401 §5.2.14, §5.2.15, §6.4.2)."""

from functools import lru_cache

from ._error import HipError
from ._identity import (
    PrivateIdentity,
    PublicIdentity,
    algorithm_of,
    decode_host_id,
    encode_host_id,
    require_strength,
    signature_size,
)
from ._packet import MAX_PACKET_SIZE, NULL_HIT, Packet, PacketType, Tag, frame, padded_size, parameter, parse

# A responder offers one R1 at a time for each policy and Diffie-Hellman group.
_R1_SIGNATURES_KEPT = 64


class Signer:
    """Holds a host's private key, and signs what that host's `Host` sends, wherever that runs."""

    def __init__(self, identity: PrivateIdentity) -> None:
        self._identity = identity
        self._host_id = encode_host_id(identity.public)
        self._sign_once = lru_cache(_R1_SIGNATURES_KEPT)(identity.sign)

    def sign(self, packet: bytes) -> bytes:
        """Return `packet` ready to send. Only a well-formed, unsigned packet from this host is taken."""
        parsed = parse(packet)
        kind, sender = parsed.header.type, parsed.header.sender
        if sender != self._identity.hit:
            raise HipError(f"{kind.name} is from {sender}, but this host is {self._identity.hit}")
        if parsed.find(Tag.HIP_SIGNATURE) or parsed.find(Tag.HIP_SIGNATURE_2):
            raise HipError(f"{kind.name} is signed already")
        if (host_id := parsed.find(Tag.HOST_ID)) and host_id.contents != self._host_id:
            raise HipError(f"{kind.name} carries the key of another host")
        if parsed.encode() != packet:
            raise HipError(f"other data follows the {kind.name}")
        if kind is PacketType.I1:
            return packet
        sign = self._sign_once if kind is PacketType.R1 else self._identity.sign
        contents = algorithm_of(self._identity.public).to_bytes(2) + sign(_covered(parsed))
        return parsed.adding(parameter(_signature_tag(parsed), contents)).encode()


def verify_signature(packet: Packet, identity: PublicIdentity) -> None:
    contents = packet[_signature_tag(packet)]
    if int.from_bytes(contents[:2]) != algorithm_of(identity):
        raise HipError(f"{packet.header.type.name} is signed with another algorithm than its sender's key")
    verify = _verify_once if packet.header.type is PacketType.R1 else PublicIdentity.verify
    verify(identity, contents[2:], _covered(packet))


@lru_cache(_R1_SIGNATURES_KEPT)
def _verify_once(identity: PublicIdentity, signature: bytes, covered: bytes) -> None:
    """A controller's hosts all get the same few R1s. One that fails raises, and so is not remembered."""
    identity.verify(signature, covered)


def authenticate_sender(packet: Packet, host_id: bytes) -> PublicIdentity:
    """Return the key in `host_id`, having checked that it is the sender's and that it signed the packet."""
    identity = decode_host_id(host_id)
    if identity.hit != packet.header.sender:
        raise HipError(f"{packet.header.type.name} from {packet.header.sender} has the key of {identity.hit}")
    require_strength(identity)
    verify_signature(packet, identity)
    return identity


def signature_parameter_size(identity: PublicIdentity) -> int:
    return padded_size(2 + signature_size(identity))


def require_room_for_signature(packet: bytes, identity: PublicIdentity) -> None:
    """A peer chooses how much is echoed, and must not be able to make the `Signer` fail."""
    if (size := len(packet) + signature_parameter_size(identity)) > MAX_PACKET_SIZE:
        raise HipError(f"a packet of {size} bytes is longer than HIP's {MAX_PACKET_SIZE}")


def _signature_tag(packet: Packet) -> Tag:
    return Tag.HIP_SIGNATURE_2 if packet.header.type is PacketType.R1 else Tag.HIP_SIGNATURE


def _covered(packet: Packet) -> bytes:
    parameters = packet.before(_signature_tag(packet))
    if packet.header.type is not PacketType.R1:
        return frame(packet.header_wire, parameters)
    # The receiver, Opaque and #I count as zeros, so that one signature serves every initiator.
    puzzle = packet.parameter(Tag.PUZZLE)
    blank = puzzle.contents[:2].ljust(len(puzzle.contents), b"\0")
    blanked = puzzle._replace(wire=puzzle.wire[:4] + blank + puzzle.wire[4 + len(blank) :])
    return frame(
        packet.header_wire[:-16] + NULL_HIT.packed,
        (blanked if each is puzzle else each for each in parameters),
    )
