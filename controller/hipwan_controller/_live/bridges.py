"""Which of the OpenFlow connections in a switch's name is that of the machine whose agent is served.

A clone's Open vSwitch calls by itself, with the same certificate and datapath ID. It is left connected, so
that it does not call again and again, and is sent no flows.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from os_ken.ofproto import ofproto_v1_4_parser as parser

from hipwan_channel import BRIDGE_LABEL
from hipwan_controller._openflow.connection import OpenFlowConnection, OpenFlowError
from hipwan_controller._openflow.programming import FlowTables

_MOST_CONNECTIONS = 4
# Open vSwitch has one connection at a time, so if two have its label, the silent one is its last.
_PATIENCE = 2.0
_LABEL = BRIDGE_LABEL.encode()


class Bridges:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self.tables: FlowTables | None = None
        self._on_change = on_change
        self._connections: list[OpenFlowConnection] = []
        self._examinations: dict[OpenFlowConnection, asyncio.Task[None]] = {}
        self._has_had_agent = False
        self._machine: str | None = None

    def need(self) -> FlowTables:
        if self.tables is None:
            raise OpenFlowError(
                "Open vSwitch has not connected; check that it runs and may reach --openflow-port (6653)"
            )
        return self.tables

    def expect(self, machine: str | None) -> None:
        """An agent is served from now on. One of an earlier release names no machine."""
        if machine != self._machine:
            self._machine, self.tables = machine, None
            while self._examinations:
                self._examinations.popitem()[1].cancel()
        self._has_had_agent = True
        self.review()

    def attach(self, connection: OpenFlowConnection) -> None:
        if len(self._connections) >= _MOST_CONNECTIONS:
            self._drop(next(each for each in self._connections if not self._is_chosen(each)))
        self._connections.append(connection)
        self._examine_soon(connection)

    def detach(self, connection: OpenFlowConnection) -> None:
        with suppress(ValueError):
            self._connections.remove(connection)
        if examination := self._examinations.pop(connection, None):
            examination.cancel()
        if self._is_chosen(connection):
            self.tables = None
            self._on_change()
            self.review()

    def review(self) -> None:
        """A label may have changed: a bridge has that of the last boot until its agent starts."""
        for connection in reversed(self._connections):
            self._examine_soon(connection)

    def hang_up(self) -> None:
        for connection in self._connections:
            connection.abort()

    def _is_chosen(self, connection: OpenFlowConnection) -> bool:
        return self.tables is not None and self.tables.connection is connection

    def _drop(self, connection: OpenFlowConnection) -> None:
        connection.abort()
        self.detach(connection)

    def _examine_soon(self, connection: OpenFlowConnection) -> None:
        if self._has_had_agent and not self._is_chosen(connection):
            # What an earlier one has read may be out of date.
            if earlier := self._examinations.get(connection):
                earlier.cancel()
            self._examinations[connection] = asyncio.create_task(self._examine(connection))

    async def _examine(self, connection: OpenFlowConnection) -> None:
        with suppress(OpenFlowError):
            if self._machine and not await self._is_own(connection):
                return
            while chosen := self.tables:
                if await self._holds_on(chosen.connection):
                    return
                if self.tables is chosen:
                    self.tables = None
                    self._drop(chosen.connection)
            self.tables = FlowTables(connection)
            self._on_change()

    async def _holds_on(self, connection: OpenFlowConnection) -> bool:
        try:
            async with asyncio.timeout(_PATIENCE):
                return await self._is_own(connection)
        except (OpenFlowError, TimeoutError):
            return False

    async def _is_own(self, connection: OpenFlowConnection) -> bool:
        """A bridge that was just made anew has no label, and gets the benefit of the doubt."""
        if self._machine is None:
            await connection.exchange([])
            return True
        replies = await connection.exchange([parser.OFPDescStatsRequest(connection, 0)])
        labels = {reply.body.dp_desc for reply in replies if reply.body.dp_desc.startswith(_LABEL)}
        return labels <= {_LABEL + self._machine.encode(errors="replace")}
