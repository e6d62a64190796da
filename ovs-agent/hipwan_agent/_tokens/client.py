"""A user's switch at work."""

import asyncio
import logging
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

from hipwan_agent._error import AgentError
from hipwan_agent._home import Home
from hipwan_agent._ovs import bridge
from hipwan_agent._ovs.tools import OvsError
from hipwan_agent._slow_path import SlowPath
from hipwan_agent._tokens import client_bridge, wallet
from hipwan_agent._tokens.client_bridge import BRIDGE, SLOW_PATH, Sides
from hipwan_agent._tokens.stamping import Stamper
from hipwan_channel import ChannelError, Datapath, Service, decode, encode

_log = logging.getLogger(__name__)
_POLL = 0.25
_RETRY = 1.0


@dataclass(frozen=True, kw_only=True)
class Progress:
    """What a running client tells the other commands, through a file."""

    wallet_version: tuple[int, ...]
    """That of the one in effect."""
    sent: int


def progress(home: Home) -> Progress | None:
    """None unless a client is running and has got going."""
    try:
        return decode(Progress, home.client_status.read_bytes()) if home.has_client() else None
    except (FileNotFoundError, ChannelError):
        return None


def wallet_version(home: Home) -> tuple[int, int]:
    try:
        found = home.wallet.stat()
    except FileNotFoundError:
        return 0, 0
    return found.st_ino, found.st_mtime_ns


class Client:
    def __init__(self, home: Home, sides: Sides, datapath: Datapath, *, behind_nat: bool | None) -> None:
        self._home = home
        self._sides = sides
        self._datapath = datapath
        self._stamper = Stamper(behind_nat=behind_nat)
        self._slow_path = SlowPath(SLOW_PATH)
        self._built: object = None
        self._version: tuple[int, int] | None = None
        self._published: Progress | None = None

    async def run(self) -> NoReturn:
        """A fault at the start is an error, and a later one is waited out. Stopping leaves a plain wire."""
        with self._slow_path.open(self._stamp):
            await self._tend()
            try:
                await self._keep_tending()
            finally:
                with suppress(OvsError):
                    await client_bridge.program(())

    async def _keep_tending(self) -> NoReturn:
        last_fault = None
        while True:
            await asyncio.sleep(_RETRY if last_fault else _POLL)
            try:
                await self._tend()
                last_fault = None
            except (AgentError, OSError) as error:
                if str(error) != last_fault:
                    _log.error("%s", error)
                last_fault = str(error)

    async def _tend(self) -> None:
        if self._setting() != self._built:
            await client_bridge.build(self._sides, self._datapath)
            self._slow_path.listen()
            self._built, self._version = self._setting(), None
        if (version := wallet_version(self._home)) != self._version:
            self._stamper.wallet = current = wallet.load(self._home.wallet)
            chosen: tuple[Service, ...] = current.chosen if current else ()
            await client_bridge.program(chosen)
            self._version = version
            _log.info("sends tokens to %s", ", ".join(service.name for service in chosen) or "no service")
        now = Progress(wallet_version=version, sent=self._stamper.sent)
        if now != self._published:
            draft = self._home.client_status.with_suffix(".new")
            draft.write_bytes(encode(now))
            draft.replace(self._home.client_status)
            self._published = now

    def _setting(self) -> object:
        """It changes when Open vSwitch restarts, or an interface is plugged in again."""
        return bridge.life(BRIDGE), [each for each in socket.if_nameindex() if each[1] in self._sides.cabled]

    def _stamp(self) -> None:
        for frame in self._slow_path.receive():
            self._slow_path.send(self._stamper.receive(frame, time.monotonic(), time.time()))
