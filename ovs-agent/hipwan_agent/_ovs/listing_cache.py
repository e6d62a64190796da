"""Listing flows anew only when they have changed.

Starting ovs-ofctl every few seconds would be a third of an idle switch's work. Asking the bridge for the same
flows in OpenFlow 1.3, only to compare the bytes, takes a small part of that.
"""

import asyncio
import hashlib
import struct
from collections.abc import Awaitable, Callable, Iterator, Mapping
from typing import Generic, TypeVar

from hipwan_agent._ovs.bridge import BRIDGE
from hipwan_agent._ovs.tools import run_dir

_Listing = TypeVar("_Listing")

_PATIENCE = 5.0
_VERSION = 4
_HELLO, _MULTIPART_REQUEST, _MULTIPART_REPLY = 0, 18, 19
_HEADER = struct.Struct("!BBHI")
_MULTIPART = struct.Struct("!HH4x")
_FLOWS, _METERS, _MORE = 1, 10, 1
# Table, port, group, cookie, its mask, and an empty match.
_SELECTION = struct.Struct("!B3xII4xQQHH4x")
_ALL_TABLES, _ANY, _OXM = 0xFF, 0xFFFFFFFF, 1


class ListingCache(Generic[_Listing]):
    """`read` lists the flows that have this cookie, and perhaps the meters. Counters and ages go stale."""

    def __init__(
        self, read: Callable[[], Awaitable[_Listing]], cookie: int, mask: int, *, meters: bool = False
    ) -> None:
        self._read = read
        self._requests = {_FLOWS: _SELECTION.pack(_ALL_TABLES, _ANY, _ANY, cookie, mask, _OXM, 4)}
        if meters:
            self._requests[_METERS] = struct.pack("!I4x", _ANY)
        self._kept: tuple[bytes, _Listing] | None = None

    async def read(self) -> _Listing:
        before = await self._digest()
        if self._kept and self._kept[0] == before:
            return self._kept[1]
        listing = await self._read()
        self._kept = (before, listing) if before and before == await self._digest() else None
        return listing

    def forget(self) -> None:
        self._kept = None

    async def _digest(self) -> bytes | None:
        """None if the bridge does not answer as expected, for which ovs-ofctl has the better words."""
        try:
            async with asyncio.timeout(_PATIENCE):
                return hashlib.sha256(b"".join(sorted(await _dump(self._requests)))).digest()
        except (OSError, EOFError, ValueError, struct.error):
            return None


async def _dump(requests: Mapping[int, bytes]) -> list[bytes]:
    reader, writer = await asyncio.open_unix_connection(run_dir() / f"{BRIDGE}.mgmt")
    try:
        writer.write(_HEADER.pack(_VERSION, _HELLO, _HEADER.size, 0))
        for subject, selection in requests.items():
            request = _MULTIPART.pack(subject, 0) + selection
            writer.write(_HEADER.pack(_VERSION, _MULTIPART_REQUEST, _HEADER.size + len(request), 1) + request)
        found: list[bytes] = []
        awaited = set(requests)
        while awaited:
            _, kind, length, _ = _HEADER.unpack(await reader.readexactly(_HEADER.size))
            body = await reader.readexactly(length - _HEADER.size)
            if kind == _MULTIPART_REPLY:
                (subject, flags), entries = _MULTIPART.unpack_from(body), body[_MULTIPART.size :]
                found += _without_counters(entries) if subject == _FLOWS else [entries]
                if not flags & _MORE:
                    awaited.discard(subject)
            elif kind != _HELLO:
                raise ValueError(f"OpenFlow message {kind}")
        return found
    finally:
        writer.close()


def _without_counters(entries: bytes) -> Iterator[bytes]:
    """Each `ofp_flow_stats` but for its duration, at bytes 4 to 12, and its counts, at 32 to 48."""
    at = 0
    while at < len(entries):
        if (length := int.from_bytes(entries[at : at + 2])) < 48:
            raise ValueError("a flow that is cut short")
        yield entries[at : at + 4] + entries[at + 12 : at + 32] + entries[at + 48 : at + length]
        at += length
