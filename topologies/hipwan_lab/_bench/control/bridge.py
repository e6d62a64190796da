"""The OpenFlow 1.4 side of a simulated switch. It keeps flows and meters as bytes, and forwards nothing."""

import asyncio
import struct
from collections.abc import Iterable, Iterator
from enum import IntEnum

_VERSION = 5
_HEADER = struct.Struct("!BBHI")
_FLOW_MOD = struct.Struct("!Q8xBBHHH16x")
_FLOW_ENTRY = struct.Struct("!HB9xHHH6xQ16x")
_MULTIPART = struct.Struct("!HH4x")
_BUNDLE = struct.Struct("!IHH")
_DESCRIPTION = struct.Struct("256x256x256x32x256s")
_DESCRIBE, _FLOWS, _MORE, _ADD_FLOW, _DELETE_METER, _COMMIT = 0, 1, 1, 0, 2, 4
_LONGEST_BODY = 65000
# As Open vSwitch does.
_IDLE_PROBE = 5.0


class _Type(IntEnum):
    HELLO = 0
    ECHO_REQUEST = 2
    FEATURES_REQUEST = 5
    MULTIPART_REQUEST = 18
    BARRIER_REQUEST = 20
    METER_MOD = 29
    BUNDLE_CONTROL = 33
    BUNDLE_ADD = 34


class Bridge:
    def __init__(self, datapath_id: int, label: str) -> None:
        self.flows: dict[tuple[int, int, bytes], bytes] = {}
        self.commits = 0
        self._datapath_id = datapath_id
        self._label = label.encode()
        self._meters: dict[bytes, bytes] = {}
        self._bundle: list[bytes] = []

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Until the controller hangs up."""
        writer.write(_message(_Type.HELLO, 0))
        data = b""
        while True:
            try:
                async with asyncio.timeout(_IDLE_PROBE):
                    more = await reader.read(1 << 20)
            except TimeoutError:
                writer.write(_message(_Type.ECHO_REQUEST, 0))
                continue
            if not more:
                return
            data, start, answers = data + more, 0, list[bytes]()
            while len(data) - start >= _HEADER.size:
                _, kind, length, xid = _HEADER.unpack_from(data, start)
                if len(data) - start < length:
                    break
                bodies = self._answer(kind, data[start + _HEADER.size : start + length])
                # A reply's type follows that of its request, but for a bundle's.
                answers += (_message(kind + (kind != _Type.BUNDLE_CONTROL), xid, body) for body in bodies)
                start += length
            data = data[start:]
            writer.write(b"".join(answers))

    def _answer(self, kind: int, body: bytes) -> Iterable[bytes]:
        match kind:
            case _Type.BUNDLE_ADD:
                self._bundle.append(body[_BUNDLE.size + _HEADER.size :])
            case _Type.BARRIER_REQUEST:
                return [b""]
            case _Type.FEATURES_REQUEST:
                return [struct.pack("!Q4xB11x", self._datapath_id, 254)]
            case _Type.MULTIPART_REQUEST if int.from_bytes(body[:2]) == _DESCRIBE:
                return _in_parts(_DESCRIBE, [_DESCRIPTION.pack(self._label)])
            case _Type.MULTIPART_REQUEST:
                what, _ = _MULTIPART.unpack_from(body)
                return _in_parts(what, (self.flows if what == _FLOWS else self._meters).values())
            case _Type.METER_MOD if int.from_bytes(body[:2]) == _DELETE_METER:
                del self._meters[body[4:8]]
            case _Type.METER_MOD:
                self._meters[body[4:8]] = len(body).to_bytes(2) + body[2:]
            case _Type.BUNDLE_CONTROL:
                number, step, flags = _BUNDLE.unpack_from(body)
                if step == _COMMIT:
                    self._commit()
                self._bundle = []
                return [_BUNDLE.pack(number, step + 1, flags)]
        return ()

    def _commit(self) -> None:
        self.commits += 1
        for mod in self._bundle:
            cookie, table, command, idle, hard, priority = _FLOW_MOD.unpack_from(mod)
            rest = mod[_FLOW_MOD.size :]
            key = table, priority, _fields(rest[4 : int.from_bytes(rest[2:4])])
            if command == _ADD_FLOW:
                length = _FLOW_ENTRY.size + len(rest)
                self.flows[key] = _FLOW_ENTRY.pack(length, table, priority, idle, hard, cookie) + rest
            else:
                del self.flows[key]


def _fields(match: bytes) -> bytes:
    """In an order of their own, since theirs means nothing."""
    fields = []
    while match:
        fields.append(match[: 4 + match[3]])
        match = match[4 + match[3] :]
    return b"".join(sorted(fields))


def _in_parts(what: int, entries: Iterable[bytes]) -> Iterator[bytes]:
    part = bytearray()
    for entry in entries:
        if len(part) + len(entry) > _LONGEST_BODY:
            yield _MULTIPART.pack(what, _MORE) + part
            part.clear()
        part += entry
    yield _MULTIPART.pack(what, 0) + part


def _message(kind: int, xid: int, body: bytes = b"") -> bytes:
    return _HEADER.pack(_VERSION, kind, _HEADER.size + len(body), xid) + body
