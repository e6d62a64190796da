"""Flows as bytes. Most are the same on every switch, so os-ken writes and reads each only once."""

import struct
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from os_ken.ofproto import ofproto_v1_4 as ofp
from os_ken.ofproto import ofproto_v1_4_parser as parser
from os_ken.ofproto.ofproto_protocol import ProtocolDesc

from hipwan_controller._openflow.translation import add_flow, delete_flow, read_flow
from hipwan_controller._pipeline.flows import Flow

BUNDLE_FLAGS = ofp.OFPBF_ATOMIC | ofp.OFPBF_ORDERED

_REMEMBERED = 1 << 14
_PROTOCOL = ProtocolDesc(ofp.OFP_VERSION)
_HEADER = struct.Struct("!BBHI")
_BUNDLE_ADD = struct.Struct("!BBHII2xH4sI")
_SHORTEST_ENTRY, _NO_AGE, _NO_COUNTS = 56, bytes(8), bytes(16)
_COOKIE_AND_FRAMES = struct.Struct("!24xQQ")


class Listed(NamedTuple):
    flow: Flow
    entry: bytes


class BundleAddition:
    """Stands in for os-ken's `OFPBundleAddMsg`, around a flow mod that is already bytes."""

    def __init__(self, bundle: int, mod: bytes) -> None:
        self.xid: int | None = None
        self.buf = b""
        self._bundle, self._mod = bundle, mod

    def set_xid(self, xid: int) -> None:
        self.xid = xid

    def serialize(self) -> None:
        body = self._mod[_HEADER.size :]
        head = ofp.OFP_VERSION, ofp.OFPT_BUNDLE_ADD_MESSAGE, _BUNDLE_ADD.size + len(body), self.xid
        self.buf = _BUNDLE_ADD.pack(*head, self._bundle, BUNDLE_FLAGS, self._mod[:4], self.xid) + body


@lru_cache(_REMEMBERED)
def addition_of(flow: Flow) -> bytes:
    return _serialised(add_flow(_PROTOCOL, flow))


@lru_cache(_REMEMBERED)
def deletion_of(listed: Listed) -> bytes:
    deletion = delete_flow(_PROTOCOL, listed.flow.key)
    # os-ken would put a stranger's fields in an order that Open vSwitch refuses.
    deletion.match = parser.OFPFlowStats.parser(listed.entry, 0).match
    return _serialised(deletion)


def entries_in(body: bytes) -> Iterator[bytes]:
    """Those of one reply to a request for flows. Raises ValueError."""
    start = 0
    while start < len(body):
        end = start + int.from_bytes(body[start : start + 2])
        if not start + _SHORTEST_ENTRY <= end <= len(body):
            raise ValueError("an entry has an impossible length")
        yield body[start:end]
        start = end


def timeless(entry: bytes) -> bytes:
    """With zeros for its age and its counters."""
    return entry[:4] + _NO_AGE + entry[12:32] + _NO_COUNTS + entry[48:]


def cookie_and_frames(entry: bytes) -> tuple[int, int]:
    cookie, frames = _COOKIE_AND_FRAMES.unpack_from(entry)
    return cookie, frames


@lru_cache(_REMEMBERED)
def read_entry(entry: bytes) -> Listed:
    return Listed(read_flow(parser.OFPFlowStats.parser(entry, 0)), entry)


def _serialised(message: Any) -> bytes:
    message.serialize()
    return bytes(message.buf)
