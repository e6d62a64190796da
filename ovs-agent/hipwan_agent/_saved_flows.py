"""Keeping a copy of the controller's flows, to notice when they change and to do without the controller."""

import asyncio
import logging
import time

from hipwan_agent._home import Home, SavedProgram
from hipwan_agent._ovs import bridge, flows
from hipwan_agent._ovs.tools import OvsError
from hipwan_channel import Connection, Datapath, Drift

_log = logging.getLogger(__name__)

# A difference may be the controller at work, so it gets this long to commit, or to put things right.
_CONTROLLERS_TURN = 4.0
_METER_CHECK_INTERVAL = 30.0


class SavedFlows:
    def __init__(self, home: Home, datapath: Datapath) -> None:
        saved = home.program()
        self._saved = saved if saved and saved.datapath is datapath else None
        self._home = home
        self._datapath = datapath
        self._planned = flows.cache_of_planned()
        self._turn = asyncio.Lock()
        self._drifting_since: float | None = None
        self._next_meter_check = 0.0

    async def expect_change(self) -> None:
        """Return once no restore is under way, for the controller is about to read the flows."""
        async with self._turn:
            self._drifting_since = None

    async def save(self, controller: str) -> None:
        async with self._turn:
            await self._save(controller)

    async def tend(self, controller: Connection | None, *, metered: bool) -> None:
        """If the flows are not the saved ones, tell the controller. If that cannot help, put them back."""
        async with self._turn:
            if not (saved := self._saved):
                return
            found = await self._planned.read()
            if found == saved.flows and await self._meters_match(saved):
                self._drifting_since = None
                return
            now = time.monotonic()
            self._drifting_since = self._drifting_since or now
            if controller is None:
                await bridge.point_at(saved.controller, metered=metered)
            if controller is None or not found or now - self._drifting_since >= _CONTROLLERS_TURN:
                await self._restore(saved)
            if controller:
                controller.send(Drift())

    async def _meters_match(self, saved: SavedProgram) -> bool:
        if time.monotonic() < self._next_meter_check:
            return True
        if matches := await flows.read_meters() == saved.meters:
            self._next_meter_check = time.monotonic() + _METER_CHECK_INTERVAL
        return matches

    async def _save(self, controller: str) -> None:
        planned, meters = await flows.read_planned(), await flows.read_meters()
        self._saved = SavedProgram(
            datapath=self._datapath, controller=controller, flows=planned, meters=meters
        )
        self._drifting_since = None
        await asyncio.to_thread(self._home.save_program, self._saved)

    async def _restore(self, saved: SavedProgram) -> None:
        _log.warning("the flows are not those of the last plan; restoring them")
        try:
            await flows.restore(saved.flows, saved.meters)
        except OvsError as error:
            _log.error("cannot restore the flows, and so must wait for the controller: %s", error)
            return
        # Another release of Open vSwitch may write the same flows in other words.
        await self._save(saved.controller)
