"""Messages over a stream, one line of JSON each."""

import asyncio
from types import UnionType
from typing import Any, cast

from hipwan_channel._codec import ChannelError, decode_one_of, encode
from hipwan_channel._messages import SILENCE_LIMIT, AgentMessage, ControllerMessage, Message

MESSAGE_LIMIT = 8 * 2**20
"""Pass this as `limit` to asyncio when opening the stream. It fits the wiring of a hub with 30,000 spokes."""

_BACKLOG_LIMIT = 2 * MESSAGE_LIMIT


class Connection:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    def send(self, message: Message) -> None:
        """Queue a message. This never waits: a side that has stopped reading is hung up on instead."""
        transport = self._writer.transport
        if transport.is_closing():
            return
        if transport.get_write_buffer_size() > _BACKLOG_LIMIT:
            self.abort()
        else:
            self._writer.write(encode(message) + b"\n")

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
        try:
            async with asyncio.timeout(SILENCE_LIMIT):
                return await self._reader.readuntil(b"\n")
        except TimeoutError as error:
            raise ChannelError(f"silent for {SILENCE_LIMIT:.0f} s") from error
        except asyncio.IncompleteReadError as error:
            raise ChannelError("connection closed") from error
        except (OSError, asyncio.LimitOverrunError) as error:
            raise ChannelError(str(error) or type(error).__name__) from error
