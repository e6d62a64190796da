"""A token, and its two ways across the Internet: inside its flow's first packet, or in a datagram beside it.

token      user (4) | nonce (12) | time in ms (6) | HMAC (16)
claim      protocol (1) | port (2) | source port (2) | label (2) | fingerprint (16)
wrapped    IPv4, protocol 4 | the packet's own header | option 30, length 40, token | the rest of it
beside     UDP | 1 | token | claim
receipt    UDP | 2 | the token's HMAC
"""

import hmac
import struct
from dataclasses import dataclass, replace
from typing import NamedTuple

from hipwan_agent import _packets
from hipwan_agent._packets import ETHERTYPE, Address
from hipwan_agent._tokens.frames import NO_OFFLOADS, FlowId, Frame, ipv4_packet, udp_packet
from hipwan_channel import TOKEN_PORT, KeyHolder

IP_IN_IP = 4

_MAC_SIZE, _TIME_SIZE = 16, 6
_TOKEN_SIZE = KeyHolder.SIZE + _TIME_SIZE + _MAC_SIZE
# The number that RFC 4727 gives to experiments.
_OPTION = bytes((30, 2 + _TOKEN_SIZE))
_CLAIM = struct.Struct("!BHHH16s")
_BESIDE, _RECEIPT = b"\x01", b"\x02"
_HEADER = 20
_GROWTH = _HEADER + len(_OPTION) + _TOKEN_SIZE
# No path is likely to refuse this, and its "too big" would not reach the sender's flow.
_LONGEST_WRAPPED = 1280


class Claim(NamedTuple):
    """What a token says of its packet. Source port and label are as they were before any NAT."""

    protocol: int
    port: int
    source_port: int
    label: int
    fingerprint: bytes

    @classmethod
    def of(cls, frame: Frame, flow: FlowId) -> "Claim":
        return cls(flow.protocol, flow.port, flow.source_port, frame.label, frame.fingerprint)


@dataclass(frozen=True, slots=True, kw_only=True)
class Token:
    holder: KeyHolder
    time_ms: int
    claim: Claim
    destination: Address
    source: Address | None
    """Only a wrapped token is bound to one, since it cannot cross a NAT."""
    mac: bytes = b""

    def signed(self, key: bytes) -> "Token":
        bound = (
            _CLAIM.pack(*self.claim) + self.destination.packed + (self.source.packed if self.source else b"")
        )
        mac = hmac.digest(key, b"hipwan flow token" + self._head() + bound, "sha256")
        return replace(self, mac=mac[:_MAC_SIZE])

    def is_signed_by(self, key: bytes) -> bool:
        return hmac.compare_digest(self.mac, self.signed(key).mac)

    def __bytes__(self) -> bytes:
        return self._head() + self.mac

    def _head(self) -> bytes:
        return self.holder.pack() + self.time_ms.to_bytes(_TIME_SIZE)


def can_wrap(frame: Frame) -> bool:
    """The token takes all the room that IPv4 has for options, and IPv6 has no such option."""
    packet = frame.packet
    is_plain = packet.version == 4 and packet.payload_at == _HEADER and not packet.fragmented
    return is_plain and len(packet.data) + _GROWTH <= _LONGEST_WRAPPED


def wrap(frame: Frame, token: Token) -> bytes:
    header = frame.packet.data[:_HEADER]
    inner = ipv4_packet(header + _OPTION + bytes(token), frame.finished_segment())
    return frame.carrying(ipv4_packet(header[:9] + bytes((IP_IN_IP,)) + header[10:], inner))


def unwrap(frame: Frame) -> tuple[Token, Frame] | None:
    """The packet comes out as it would have arrived, with the hop limit that is left."""
    outer = frame.packet
    inner = _packets.parse(ETHERTYPE[4], outer.payload, checksummed=True)
    if not inner or outer.fragmented or inner.fragmented or inner.payload_at != _GROWTH:
        return None
    header, option = inner.data[:_HEADER], inner.data[_HEADER:_GROWTH]
    if not option.startswith(_OPTION) or (inner.source, inner.destination) != (
        outer.source,
        outer.destination,
    ):
        return None
    data = ipv4_packet(header[:8] + bytes((outer.hop_limit,)) + header[9:], inner.payload)
    original = Frame(NO_OFFLOADS, frame.macs, replace(inner, data=data, payload_at=_HEADER))
    if (flow := original.flow) is None:
        return None
    return _token(option[len(_OPTION) :], Claim.of(original, flow), flow.destination, flow.source), original


def beside(frame: Frame, token: Token) -> bytes:
    payload = _BESIDE + bytes(token) + _CLAIM.pack(*token.claim)
    return frame.carrying(
        udp_packet(frame.packet.source, token.destination, (TOKEN_PORT, TOKEN_PORT), payload)
    )


def read_beside(frame: Frame) -> Token | None:
    payload = frame.packet.payload[8:]
    if len(payload) != 1 + _TOKEN_SIZE + _CLAIM.size or not payload.startswith(_BESIDE):
        return None
    claim = Claim(*_CLAIM.unpack(payload[-_CLAIM.size :]))
    return _token(payload[1 : 1 + _TOKEN_SIZE], claim, frame.packet.destination, None)


def receipt(token: Token, client: Address, port: int) -> bytes:
    return udp_packet(token.destination, client, (TOKEN_PORT, port), _RECEIPT + token.mac)


def read_receipt(frame: Frame) -> bytes | None:
    """The HMAC of the token that it answers."""
    payload = frame.packet.payload[8:]
    return payload[1:] if len(payload) == 1 + _MAC_SIZE and payload.startswith(_RECEIPT) else None


def _token(data: bytes, claim: Claim, destination: Address, source: Address | None) -> Token:
    return Token(
        holder=KeyHolder.unpack(data),
        time_ms=int.from_bytes(data[KeyHolder.SIZE : -_MAC_SIZE]),
        claim=claim,
        destination=destination,
        source=source,
        mac=data[-_MAC_SIZE:],
    )
