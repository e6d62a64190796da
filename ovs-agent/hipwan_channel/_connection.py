"""Messages over a stream, one line of JSON each."""

import asyncio
import socket
import struct
import time
from types import UnionType
from typing import Any, cast

from hipwan_channel._codec import ChannelError, decode_one_of, encode
from hipwan_channel._messages import (
    HEARTBEAT_INTERVAL,
    METERED_HEARTBEAT_INTERVAL,
    METERED_SILENCE_LIMIT,
    SILENCE_LIMIT,
    AgentMessage,
    ControllerMessage,
    Message,
)

MESSAGE_LIMIT = 8 * 2**20
"""Pass this as `limit` to asyncio when opening the stream. It fits the wiring of a hub with 30,000 spokes."""

_BACKLOG_LIMIT = 2 * MESSAGE_LIMIT
# Of Linux's tcp_info: the timeouts since data was last acknowledged, and the milliseconds since any ACK.
_TCP_INFO = struct.Struct("=2xB53xI")
_STALL_MS = 400


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._last_sent = time.monotonic()
        self.metered = False
        """Both sides set this once the wiring that says so is in place."""

    @property
    def heartbeat_due(self) -> bool:
        """Ask every HEARTBEAT_INTERVAL."""
        return (
            not self.metered
            or time.monotonic() - self._last_sent > METERED_HEARTBEAT_INTERVAL - HEARTBEAT_INTERVAL
        )

    @property
    def is_stalled(self) -> bool:
        """The other machine acknowledges nothing of what was sent. One that is merely busy would."""
        try:
            tcp = self._writer.get_extra_info("socket")
            info = tcp.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
        except (OSError, AttributeError):
            return True
        timeouts, silent_ms = _TCP_INFO.unpack(info)
        return bool(timeouts and silent_ms >= _STALL_MS)

    def send(self, message: Message) -> None:
        """Queue a message. This never waits: a side that has stopped reading is hung up on instead."""
        transport = self._writer.transport
        if transport.is_closing():
            return
        if transport.get_write_buffer_size() > _BACKLOG_LIMIT:
            self.abort()
        else:
            self._writer.write(encode(message) + b"\n")
            self._last_sent = time.monotonic()

    async def from_agent(self) -> AgentMessage:
        return cast(AgentMessage, await self._receive(AgentMessage))

    async def from_controller(self) -> ControllerMessage:
        return cast(ControllerMessage, await self._receive(ControllerMessage))

    def close(self) -> None:
        """Hang up once all that is queued has been sent."""
        self._writer.close()

    def abort(self) -> None:
        self._writer.transport.abort()

    async def _receive(self, shapes: UnionType) -> Any:
        while (message := decode_one_of(shapes, await self._read_line())) is None:
            pass
        return message

    async def _read_line(self) -> bytes:
        limit = METERED_SILENCE_LIMIT if self.metered else SILENCE_LIMIT
        try:
            async with asyncio.timeout(limit):
                return await self._reader.readuntil(b"\n")
        except TimeoutError as error:
            raise ChannelError(f"silent for {limit:.0f} s") from error
        except asyncio.IncompleteReadError as error:
            raise ChannelError("connection closed") from error
        except (OSError, asyncio.LimitOverrunError) as error:
            raise ChannelError(str(error) or type(error).__name__) from error
