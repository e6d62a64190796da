"""One OpenFlow connection: what os-ken calls a datapath.

os-ken's own listener reads and writes a TLS socket from two threads, which breaks it under load, and it
does not notice an idle switch that hangs up. This one lives on the asyncio loop.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from os_ken.controller.handler import HANDSHAKE_DISPATCHER
from os_ken.ofproto import ofproto_parser, ofproto_v1_4
from os_ken.ofproto.ofproto_protocol import ProtocolDesc

from hipwan_controller._openflow.encoding import entries_in

_HEADER_SIZE, _LISTING_START = 8, 16
_FLOWS = ofproto_v1_4.OFPMP_FLOW.to_bytes(2)
# Open vSwitch probes a connection that has been idle for 5 s, or on a metered link for 5 minutes.
_SILENCE_LIMIT = 660.0
_ANSWER_LIMIT = 60.0


class OpenFlowError(Exception):
    """The switch refused a request, or the connection has ended."""


@dataclass
class _Exchange:
    xids: range
    done: asyncio.Future[None]
    replies: list[Any] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


class OpenFlowConnection(ProtocolDesc):  # type: ignore[misc]
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, switch: str) -> None:
        super().__init__(ofproto_v1_4.OFP_VERSION)
        self.switch = switch
        self.state: str = HANDSHAKE_DISPATCHER
        self._reader = reader
        self._writer = writer
        self._xid = 0
        self._exchange: _Exchange | None = None
        self._turn = asyncio.Lock()

    def send_msg(self, message: Any) -> None:
        if message.xid is None:
            self._xid += 1
            message.set_xid(self._xid)
        self._send([message])

    def _send(self, messages: Sequence[Any]) -> None:
        for message in messages:
            message.serialize()
        if not self._writer.is_closing():
            self._writer.write(b"".join(message.buf for message in messages))

    async def receive(self) -> Any:
        try:
            async with asyncio.timeout(_SILENCE_LIMIT):
                data = await self._reader.readexactly(_HEADER_SIZE)
                version, kind, length, xid = ofproto_parser.header(data)
                data += await self._reader.readexactly(length - _HEADER_SIZE)
        except (OSError, ValueError, asyncio.IncompleteReadError) as error:
            raise OpenFlowError("the connection has ended") from error
        if version != ofproto_v1_4.OFP_VERSION:
            raise OpenFlowError(f"the switch speaks OpenFlow version {version:#x}, not 1.4")
        if kind == ofproto_v1_4.OFPT_MULTIPART_REPLY and data.startswith(_FLOWS, _HEADER_SIZE):
            return self._listing(xid, data)
        if (message := ofproto_parser.msg(self, version, kind, length, xid, data)) is None:
            raise OpenFlowError(f"a message of type {kind} cannot be parsed")
        return message

    def _listing(self, xid: int, data: bytes) -> Any:
        """Its entries stay bytes, for `encoding` to read."""
        try:
            reply = self.ofproto_parser.OFPFlowStatsReply(self, body=list(entries_in(data[_LISTING_START:])))
        except ValueError as error:
            raise OpenFlowError(f"a list of flows cannot be parsed: {error}") from error
        reply.xid = xid
        return reply

    async def exchange(self, requests: Sequence[Any]) -> list[Any]:
        """Send requests and a barrier, and return the replies. One exchange runs at a time."""
        async with self._turn:
            return await self._converse(requests)

    async def _converse(self, requests: Sequence[Any]) -> list[Any]:
        if self._writer.is_closing():
            raise OpenFlowError("the connection has ended")
        requests = [*requests, self.ofproto_parser.OFPBarrierRequest(self)]
        xids = range(self._xid + 1, self._xid + 1 + len(requests))
        self._xid = xids[-1]
        exchange = self._exchange = _Exchange(xids, asyncio.get_running_loop().create_future())
        for xid, request in zip(xids, requests, strict=True):
            request.set_xid(xid)
        try:
            async with asyncio.timeout(_ANSWER_LIMIT):
                self._send(requests)
                await self._writer.drain()
                await exchange.done
        except OSError as error:
            self.abort()
            raise OpenFlowError("the switch did not answer") from error
        finally:
            self._exchange = None
        if exchange.errors:
            raise OpenFlowError(exchange.errors[0])
        return exchange.replies

    def note_reply(self, message: Any) -> None:
        if self._exchange and message.xid in self._exchange.xids:
            self._exchange.replies.append(message)

    def note_error(self, xid: int, cause: str) -> None:
        if self._exchange and xid in self._exchange.xids:
            self._exchange.errors.append(cause)

    def note_barrier(self, xid: int) -> None:
        if self._exchange and xid == self._exchange.xids[-1] and not self._exchange.done.done():
            self._exchange.done.set_result(None)

    def abort(self) -> None:
        self._writer.transport.abort()
        if self._exchange and not self._exchange.done.done():
            self._exchange.errors.append("the connection has ended")
            self._exchange.done.set_result(None)
