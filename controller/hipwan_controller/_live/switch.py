"""One enrolled switch: its two connections, and the work of making it match its plan."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from hipwan_channel import ChannelError, Datapath
from hipwan_controller._live.agent import Agent, WiringError
from hipwan_controller._live.alarms import Alarms
from hipwan_controller._openflow.connection import OpenFlowConnection, OpenFlowError
from hipwan_controller._openflow.programming import FlowTables
from hipwan_controller._plan import Plan
from hipwan_controller._state import Enrolment, Sighting

_log = logging.getLogger(__name__)
_RETRY_AFTER = 5.0


class LiveSwitch:
    def __init__(
        self,
        name: str,
        enrolment: Enrolment,
        alarms: Alarms,
        plan: Callable[[str, Datapath], Plan],
        on_keying_change: Callable[[str], None],
    ) -> None:
        self.name = name
        self.enrolment = enrolment
        self.agent: Agent | None = None
        self._alarms = alarms
        self._plan = plan
        self._on_keying_change = on_keying_change
        self._tables: FlowTables | None = None
        self._stale = asyncio.Event()
        self._parting: Sighting | None = None

    def sighting(self) -> Sighting | None:
        return self.agent.sighting(online=True) if self.agent else self._parting

    def replan(self) -> None:
        self._stale.set()

    def disconnect(self) -> None:
        if self.agent:
            self.agent.hang_up()
        if self._tables:
            self._tables.connection.abort()

    def attach_openflow(self, connection: OpenFlowConnection) -> None:
        if self._tables:
            self._tables.connection.abort()
        self._tables = FlowTables(connection)
        self.replan()

    def detach_openflow(self, connection: OpenFlowConnection) -> None:
        if self._tables and self._tables.connection is connection:
            self._tables = None
            self.replan()

    async def serve(self, agent: Agent) -> None:
        """Serve an agent until it goes. It displaces the last one, whose switch may have rebooted."""
        if self.agent:
            self.agent.hang_up()
        self.agent = agent
        self._alarms.set(self.name, "offline", [])
        _log.info("%s: online at %s", self.name, agent.hello.address)
        converging = asyncio.create_task(self._keep_converged(agent))
        try:
            await agent.serve(lambda: self._note_ports(agent), lambda: self._on_keying_change(self.name))
        except ChannelError as error:
            if self.agent is agent:
                self._alarms.set(self.name, "offline", [f"the agent is unreachable: {error}"])
        finally:
            converging.cancel()
            if self.agent is agent:
                self.agent = None
                self._parting = agent.sighting(online=False)

    def _note_ports(self, agent: Agent) -> None:
        faults = (
            f"port {fault.interface} is not in use: {fault.cause}" for fault in agent.report.port_faults
        )
        self._alarms.set(self.name, "port", faults)

    async def _keep_converged(self, agent: Agent) -> None:
        failing_since: float | None = None
        while True:
            self._stale.clear()
            try:
                await self._converge(agent)
                failing_since = None
                self._alarms.set(self.name, "apply", [])
            except (WiringError, OpenFlowError) as error:
                # A failure that passes at once is just a connection that was still being made.
                failing_since = failing_since or time.monotonic()
                if time.monotonic() - failing_since >= _RETRY_AFTER:
                    self._alarms.set(self.name, "apply", [f"cannot apply the plan: {error}"])
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_AFTER if failing_since else None):
                    await self._stale.wait()

    async def _converge(self, agent: Agent) -> None:
        plan = self._plan(self.name, agent.hello.datapath)
        await agent.configure(plan.wiring)
        self._on_keying_change(self.name)
        if self._tables is None:
            raise OpenFlowError(
                "Open vSwitch has not connected; check that it runs and may reach the OpenFlow port"
            )
        await self._tables.program(plan.flows)
        agent.commit(plan.revision)
