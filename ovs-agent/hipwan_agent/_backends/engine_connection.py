"""One connection to a running engine: requests on its control socket, HIP and news on its other one."""

import asyncio
import json
import os
import socket
import struct
from collections import deque
from contextlib import ExitStack, suppress
from ipaddress import IPv6Address
from pathlib import Path
from typing import Any, Self

from hipwan_hip import Endpoint

from .interface import BackendError, HipReceiver, StrayReceiver

_CONTROL_SOCKET = "engine.sock"
_HIP_SOCKET = "engine-hip.sock"
SOCKETS = (_CONTROL_SOCKET, _HIP_SOCKET)
_REPLY_TIMEOUT = 30.0
_LONGEST_REPLY = 16 << 20
_LONGEST_HIP_MESSAGE = 4096
_ENDPOINT = struct.Struct("!16sH")
_STRAY = struct.Struct("!HI")
_IPV4_MAPPED = bytes(10) + b"\xff\xff"

Reply = dict[str, Any]


class EngineConnection:
    def __init__(
        self,
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        hip: socket.socket,
        on_hip: HipReceiver,
        on_stray: StrayReceiver,
    ) -> None:
        self.closed = asyncio.Event()
        self._writer = writer
        self._hip = hip
        self._on_hip = on_hip
        self._on_stray = on_stray
        # Replies come in the order of the requests. One whose caller has given up keeps its place.
        self._waiting: deque[asyncio.Future[Reply | None]] = deque()
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(hip, self._receive_hip)
        self._reading = asyncio.create_task(self._read_replies(reader))

    @classmethod
    async def open(cls, run_dir: Path, on_hip: HipReceiver, on_stray: StrayReceiver) -> Self | None:
        """Connect, or return None if no engine listens in `run_dir`."""
        with ExitStack() as unwind:
            control = unwind.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM))
            hip = unwind.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            try:
                _connect(control, run_dir, _CONTROL_SOCKET)
                _connect(hip, run_dir, _HIP_SOCKET)
            except (FileNotFoundError, ConnectionRefusedError):
                return None
            reader, writer = await asyncio.open_unix_connection(sock=control, limit=_LONGEST_REPLY)
            unwind.pop_all()
        return cls(reader, writer, hip, on_hip, on_stray)

    async def request(self, op: str, **arguments: object) -> Reply:
        if self.closed.is_set():
            raise BackendError("the ESP engine has stopped")
        pending = self._loop.create_future()
        self._waiting.append(pending)
        self._writer.write(json.dumps({"op": op, **arguments}).encode() + b"\n")
        try:
            async with asyncio.timeout(_REPLY_TIMEOUT):
                reply: Reply | None = await pending
        except TimeoutError:
            raise BackendError(f"the ESP engine did not answer within {_REPLY_TIMEOUT:.0f} s") from None
        if reply is None:
            raise BackendError("the ESP engine has stopped")
        if "error" in reply:
            raise BackendError(reply["error"])
        return reply

    def send_hip(self, packet: bytes, to: Endpoint, *, whole: bool) -> None:
        address = to.address.packed if to.address.version == 6 else _IPV4_MAPPED + to.address.packed
        with suppress(OSError):
            # Port 0 asks for DF, and the true port follows it.
            self._hip.send((_ENDPOINT.pack(address, 0) if whole else address) + to.port.to_bytes(2) + packet)

    def close(self) -> None:
        if self.closed.is_set():
            return
        self.closed.set()
        self._reading.cancel()
        self._loop.remove_reader(self._hip)
        self._hip.close()
        self._writer.transport.abort()
        while self._waiting:
            self._answer(None)

    def _answer(self, reply: Reply | None) -> None:
        pending = self._waiting.popleft()
        if not pending.done():
            pending.set_result(reply)

    async def _read_replies(self, reader: asyncio.StreamReader) -> None:
        try:
            with suppress(OSError, asyncio.IncompleteReadError):
                while True:
                    self._answer(json.loads(await reader.readuntil()))
        finally:
            self.close()

    def _receive_hip(self) -> None:
        try:
            message = self._hip.recv(_LONGEST_HIP_MESSAGE)
        except BlockingIOError:
            return
        except OSError:
            message = b""
        if not message:
            self.close()
            return
        packed, port = _ENDPOINT.unpack_from(message)
        mapped, body = IPv6Address(packed), message[_ENDPOINT.size :]
        address = mapped.ipv4_mapped or mapped
        if port:
            self._on_hip(body, Endpoint(address, port))
        elif len(body) == _STRAY.size:
            port, peer = _STRAY.unpack(body)
            self._on_stray(peer, Endpoint(address, port))


def _connect(connection: socket.socket, run_dir: Path, name: str) -> None:
    # A socket's address holds 107 bytes. Through a descriptor, the directory may lie at any depth.
    directory = os.open(run_dir, os.O_PATH | os.O_DIRECTORY)
    try:
        connection.setblocking(False)
        connection.connect(f"/proc/self/fd/{directory}/{name}")
    finally:
        os.close(directory)
