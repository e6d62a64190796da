"""Keeping a copy of the controller's flows, to notice when they change and to do without the controller."""

import asyncio
import logging

from hipwan_agent._home import Home, SavedProgram
from hipwan_agent._ovs import bridge, flows
from hipwan_agent._ovs.tools import OvsError
from hipwan_channel import Datapath

_log = logging.getLogger(__name__)


class SavedFlows:
    def __init__(self, home: Home, datapath: Datapath) -> None:
        saved = home.program()
        self._saved = saved if saved and saved.datapath is datapath else None
        self._home = home
        self._datapath = datapath

    async def save(self, controller: str) -> None:
        planned, meters = await flows.read_planned(), await flows.read_meters()
        self._saved = SavedProgram(
            datapath=self._datapath, controller=controller, flows=planned, meters=meters
        )
        await asyncio.to_thread(self._home.save_program, self._saved)

    async def have_drifted(self) -> bool:
        return bool(self._saved and await flows.read_planned() != self._saved.flows)

    async def restore(self, *, metered: bool) -> None:
        if not (saved := self._saved):
            return
        _log.warning("the flows are not those of the last plan; restoring them")
        await bridge.point_at(saved.controller, metered=metered)
        try:
            await flows.restore(saved.flows, saved.meters)
        except OvsError as error:
            _log.error("cannot restore the flows, and so must wait for the controller: %s", error)
            return
        # Another release of Open vSwitch may write the same flows in other words.
        await self.save(saved.controller)
