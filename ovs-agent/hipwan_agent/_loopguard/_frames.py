"""The loop guard's frames, as they are on the slow path. docs/loop-guard.md has the layout."""

import hashlib
import hmac
import struct
from enum import IntEnum
from typing import NamedTuple

from hipwan_agent._loopguard._election import Candidate, State
from hipwan_channel import PROBE_ETHERTYPE, Gate, slow_path_address, stamp

MAC_SIZE = 6
NONCE_SIZE = 8

# These keep every frame within 1,400 bytes.
MAX_QUOTES = 144
MACS_PER_PARCEL = 220
_NAME_SIZE = 63

_VERSION = 1
_CONTEXT = b"hipwan loop guard"
_ETHERTYPE = PROBE_ETHERTYPE.to_bytes(2)
_ETHERNET_SIZE = 14
_SHORTEST_FRAME = 60
_TAG_SIZE = 32
_NO_GROUP = bytes(8)

_HEADER = struct.Struct("!BBH")
_PROBE = struct.Struct("!HHB?8sqQ8sHBB")
_PARCEL = struct.Struct("!HH8s8s")


class _Kind(IntEnum):
    ANNOUNCEMENT = 0
    PROBE = 1
    PARCEL = 2


class End(NamedTuple):
    """A gate, as an operator knows it."""

    switch: str
    interface: str
    vlan: int


class Probe(NamedTuple):
    sender: Candidate
    end: End
    serial: int
    nonce: bytes
    quotes: tuple[bytes, ...]
    """Nonces that the sender has heard from others."""


class Parcel(NamedTuple):
    """Some of the MACs that a gate hands over to its successor."""

    number: int
    ofport: int
    quote: bytes
    """A nonce of the successor, which both addresses the parcel and dates it."""
    label: bytes
    """Random, and the same in each copy of the parcel."""
    macs: tuple[bytes, ...]


def group_digest(group: str | None) -> bytes:
    return b"" if group is None else hashlib.sha256(group.encode()).digest()[: len(_NO_GROUP)]


def destination(frame: bytes) -> bytes:
    return frame[:MAC_SIZE]


def source(frame: bytes) -> bytes:
    return frame[MAC_SIZE : 2 * MAC_SIZE]


def encode_probe(gate: Gate, probe: Probe) -> bytes:
    sender = probe.sender
    switch, interface = probe.end.switch.encode()[:_NAME_SIZE], probe.end.interface.encode()[:_NAME_SIZE]
    fixed = _PROBE.pack(*sender, probe.serial, probe.nonce, probe.end.vlan, len(switch), len(interface))
    return _seal(gate, sender.number, _Kind.PROBE, b"".join((fixed, switch, interface, *probe.quotes)))


def encode_parcel(gate: Gate, parcel: Parcel) -> bytes:
    fixed = _PARCEL.pack(parcel.number, parcel.ofport, parcel.quote, parcel.label)
    return _seal(gate, parcel.number, _Kind.PARCEL, b"".join((fixed, *parcel.macs)))


def encode_announcement(gate: Gate, mac: bytes) -> bytes:
    """A frame whose only purpose is that the LAN's switches learn `mac` towards this gate."""
    frame = _ethernet(gate, mac) + _HEADER.pack(_VERSION, _Kind.ANNOUNCEMENT, 0)
    return frame.ljust(_SHORTEST_FRAME, b"\0")


def decode(gate: Gate, frame: bytes) -> Probe | Parcel | None:
    """What a holder of the gate's key once wrote for its domain. That says nothing of when, or where."""
    start = _ETHERNET_SIZE + _HEADER.size
    if len(frame) < start or frame[2 * MAC_SIZE : _ETHERNET_SIZE] != _ETHERTYPE:
        return None
    version, kind, length = _HEADER.unpack_from(frame, _ETHERNET_SIZE)
    if version != _VERSION or kind not in (_Kind.PROBE, _Kind.PARCEL):
        return None
    end = start + length
    if not hmac.compare_digest(frame[end : end + _TAG_SIZE], _tag(gate, frame[_ETHERNET_SIZE:end])):
        return None
    try:
        return _decode_probe(frame[start:end]) if kind == _Kind.PROBE else _decode_parcel(frame[start:end])
    except (struct.error, ValueError):
        return None


def _decode_probe(body: bytes) -> Probe:
    fields = _PROBE.unpack_from(body)
    number, ofport, state, connected, group, rank, serial, nonce, vlan, switch_size, interface_size = fields
    interface_at = _PROBE.size + switch_size
    quotes_at = interface_at + interface_size
    sender = Candidate(number, ofport, State(state), connected, b"" if group == _NO_GROUP else group, rank)
    end = End(_name(body[_PROBE.size : interface_at]), _name(body[interface_at:quotes_at]), vlan)
    return Probe(sender, end, serial, nonce, _split(body[quotes_at:], NONCE_SIZE))


def _decode_parcel(body: bytes) -> Parcel:
    number, ofport, quote, label = _PARCEL.unpack_from(body)
    return Parcel(number, ofport, quote, label, _split(body[_PARCEL.size :], MAC_SIZE))


def _name(encoded: bytes) -> str:
    name = encoded.decode(errors="ignore")
    return name if name.isprintable() else ascii(name)


def _split(joined: bytes, size: int) -> tuple[bytes, ...]:
    if len(joined) % size:
        raise ValueError(f"{len(joined)} bytes are not a list of {size}-byte items")
    return tuple(joined[at : at + size] for at in range(0, len(joined), size))


def _seal(gate: Gate, number: int, kind: _Kind, body: bytes) -> bytes:
    message = _HEADER.pack(_VERSION, kind, len(body)) + body
    return _ethernet(gate, stamp(number, gate.ofport)) + message + _tag(gate, message)


def _ethernet(gate: Gate, sender: bytes) -> bytes:
    return slow_path_address(gate.ofport, gate.vlan) + sender + _ETHERTYPE


def _tag(gate: Gate, message: bytes) -> bytes:
    return hmac.digest(gate.key, _CONTEXT + gate.domain.to_bytes(4) + message, "sha256")
