"""One enrolled switch: its two connections, and the work of making it match its plan."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from ipaddress import IPv4Address, IPv6Address
from typing import Protocol

from hipwan_channel import ChannelError, Datapath, Hello, Refusal, Tunnel
from hipwan_controller._live import clones
from hipwan_controller._live.agent import Agent, Listener, WiringError
from hipwan_controller._live.alarms import Alarms
from hipwan_controller._live.bridges import Bridges
from hipwan_controller._live.hold import Hold
from hipwan_controller._openflow.connection import OpenFlowError
from hipwan_controller._openflow.programming import FlowTables
from hipwan_controller._plan import Plan, Planner
from hipwan_controller._state import Enrolment, KeyBook, Sighting

_log = logging.getLogger(__name__)
_RETRY_AFTER = 5.0


class Surroundings(Protocol):
    """What a switch needs of the fleet."""

    alarms: Alarms

    @property
    def planner(self) -> Planner: ...

    def switch_with(self, certificate_sha256: bytes) -> "LiveSwitch | None": ...

    async def plan(self, switch: str, datapath: Datapath) -> Plan: ...

    def note_change(self, switch: "LiveSwitch") -> None:
        """The switch has come, gone or reported."""

    def note_ready(self, switch: "LiveSwitch", tunnels: Iterable[Tunnel]) -> None: ...


class LiveSwitch:
    def __init__(self, name: str, enrolment: Enrolment, fleet: Surroundings) -> None:
        self.name = name
        self.enrolment = enrolment
        self.agent: Agent | None = None
        self.origin: IPv4Address | IPv6Address | None = None
        """Where its agent's connection comes from, which behind NAT is not the address that it reports."""
        self.away_since = time.monotonic()
        self.contested: tuple[str, float, float] | None = None
        self.key_book: KeyBook | None = None
        """The users and revoked keys by which its flows were last programmed."""
        self.bridges = Bridges(self.replan)
        self.hold = Hold(name, fleet.alarms, self.replan)
        self._fleet = fleet
        self._stale = asyncio.Event()
        self._parting: Sighting | None = None
        self._listener = Listener(
            on_report=lambda: fleet.note_change(self),
            on_drift=self._doubt_flows,
            on_ready=lambda tunnels: fleet.note_ready(self, tunnels),
        )

    @property
    def tables(self) -> FlowTables | None:
        return self.bridges.tables

    def sighting(self) -> Sighting | None:
        seen = self.agent.sighting(online=True) if self.agent else self._parting
        return replace(seen, held=True) if seen and self.hold.cause else seen

    def replan(self) -> None:
        self._stale.set()

    def dismiss(self) -> None:
        """Hang up on a switch whose enrolment has ended."""
        agent, self.agent = self.agent, None
        if agent:
            agent.hang_up()
        self.bridges.hang_up()
        self._fleet.alarms.clear(self.name)

    async def judge(self, hello: Hello, origin: IPv4Address | IPv6Address) -> Refusal | None:
        """None means that the caller is to be served, with nothing awaited in between."""
        if refusal := await clones.judge(self, hello, origin, self._fleet.alarms):
            self.bridges.review()
        return refusal

    async def serve(self, agent: Agent, origin: IPv4Address | IPv6Address) -> None:
        """Serve an agent until it goes. It displaces the last one, whose switch may have rebooted."""
        if self.agent:
            self.agent.hang_up()
        self.agent, self.origin = agent, origin
        self.bridges.expect(agent.hello.machine)
        self._fleet.alarms.set(self.name, "offline", [])
        _log.info("%s: online at %s", self.name, agent.hello.address)
        self._fleet.note_change(self)
        self._doubt_flows()
        converging = asyncio.create_task(self._keep_converged(agent))
        try:
            await agent.serve(self._listener)
        except ChannelError as error:
            if self.agent is agent:
                self._fleet.alarms.set(self.name, "offline", [f"contact with the agent was lost: {error}"])
        finally:
            converging.cancel()
            if self.agent is agent:
                self.agent, self.away_since = None, time.monotonic()
                self._parting = agent.sighting(online=False)
                self._fleet.note_change(self)

    def witnesses(self) -> list[clones.Witness]:
        planner, hit, found = self._fleet.planner, self.enrolment.identity.hit, []
        for tunnel in planner.tunnels(self.name):
            peer = self._fleet.switch_with(planner.desired.enrolments[tunnel.peer].certificate_sha256)
            report = peer.agent.tunnels.get(hit) if peer and peer.agent else None
            found.append(clones.Witness(report.alive if report else None, tunnel.probe_ms * tunnel.misses))
        return found

    def _doubt_flows(self) -> None:
        if self.tables:
            self.tables.doubt()
        self.replan()

    async def _keep_converged(self, agent: Agent) -> None:
        failing_since: float | None = None
        await self.hold.examine(agent, self._fleet.planner.desired)
        while True:
            self._stale.clear()
            try:
                await self._converge(agent)
                failing_since = None
                self._fleet.alarms.set(self.name, "apply", [])
            except Exception as error:
                if not (failing_since or isinstance(error, WiringError | OpenFlowError)):
                    _log.exception("%s: a bug in the controller keeps it from its plan", self.name)
                # A failure that passes at once is just a connection that was still being made.
                failing_since = failing_since or time.monotonic()
                if time.monotonic() - failing_since >= _RETRY_AFTER:
                    self._fleet.alarms.set(self.name, "apply", [f"cannot apply the plan: {error}"])
            with suppress(TimeoutError):
                async with asyncio.timeout(_RETRY_AFTER if failing_since else None):
                    await self._stale.wait()

    async def _converge(self, agent: Agent) -> None:
        plan = await self._fleet.plan(self.name, agent.hello.datapath)
        desired = self._fleet.planner.desired
        agent.tell_of(desired.controllers)
        if await self.hold.permits(plan, agent.hello, self.bridges):
            basis = desired.lineage.basis if desired.lineage else None
            await agent.configure(plan.wiring, basis, self._listener)
            agent.commit(plan.revision, basis, verified=await self.bridges.need().program(plan.program))
            self.key_book = desired.key_book
