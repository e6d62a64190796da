"""Keeping a copy of the controller's flows, to notice when they change and to do without the controller.

Flows that differ from the copy need not be anyone's meddling: Open vSwitch may have restarted, or the
controller may have made a change whose commit is late or lost. So a difference is an alarm at once only if
no controller could have made it. Otherwise it is one if the controller's next commit does not explain it.
"""

import asyncio
import logging
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

from hipwan_agent._drift import DriftLog, listed
from hipwan_agent._home import Home, SavedProgram
from hipwan_agent._ovs import bridge, flows
from hipwan_agent._ovs.flows import Listing
from hipwan_agent._ovs.tools import OvsError
from hipwan_channel import Connection, Datapath, Drift

_log = logging.getLogger(__name__)

# A difference may be the controller at work, so it gets this long to commit, or to put things right.
_CONTROLLERS_TURN = 4.0
# Within this, both ends of a channel that has gone silent know it.
_DOUBT, _METERED_DOUBT = 15.0, 155.0
_TABLE = re.compile(r"(?:cookie=\w+, )?table=(\d+)")


@dataclass(frozen=True)
class _Suspicion:
    saved: Listing
    found: Listing


class SavedFlows:
    def __init__(self, home: Home, datapath: Datapath, drift: DriftLog) -> None:
        saved = home.program()
        self._saved = saved if saved and saved.datapath is datapath else None
        self._home = home
        self._datapath = datapath
        self._drift = drift
        self._planned = flows.cache_of_planned()
        self._turn = asyncio.Lock()
        self._controller: Connection | None = None
        self._alone_since = time.monotonic()
        self._drifting_since: float | None = None
        self._suspicion: _Suspicion | None = None
        self._intact_in: object = ()
        """The life of the bridge in which it last had the saved flows."""
        self._intact_at = 0.0

    def set_controller(self, controller: Connection | None) -> None:
        self._controller, self._alone_since, self._suspicion = controller, time.monotonic(), None

    async def expect_change(self) -> None:
        """Return once no restore is under way, for the controller is about to read the flows."""
        async with self._turn:
            self._drifting_since = None

    async def save(self, controller: str) -> None:
        async with self._turn:
            life, found = bridge.life(), await flows.read_listing()
            if not found.flows and self._saved and self._intact_in != bridge.life():
                # Open vSwitch has restarted since the commit, and the controller will start again too.
                return
            planned = Listing(tuple(filter(_may_be_planned, found.flows)), found.meters)
            if suspicion := self._suspicion:
                self._accuse(suspicion.found, suspicion.saved, planned)
            await self._save(controller, planned, life)

    async def tend(self, *, metered: bool) -> None:
        """If the flows are not the saved ones, tell the controller. If that cannot help, put them back."""
        async with self._turn:
            if not (saved := self._saved):
                return
            wanted = Listing(saved.flows, saved.meters)
            life, found = bridge.life(), await self._planned.read()
            now, controller = time.monotonic(), self._controller
            if found == wanted:
                self._drifting_since, self._intact_in, self._intact_at = None, life, now
                return
            if was_intact := self._intact_in == bridge.life():
                self._judge(found, wanted, _METERED_DOUBT if metered else _DOUBT)
            self._drifting_since = self._drifting_since or now
            if controller is None:
                await bridge.point_at(saved.controller, metered=metered)
            if controller is None or not found.flows or now - self._drifting_since >= _CONTROLLERS_TURN:
                restored = await self._restore(wanted, found)
                if restored and not was_intact:
                    # Another release of Open vSwitch may write the same flows in other words.
                    await self._resave(saved.controller, life)
            if controller:
                controller.send(Drift())

    def _judge(self, found: Listing, wanted: Listing, doubt: float) -> None:
        was_alone = self._controller is None and self._intact_at - self._alone_since > doubt
        if was_alone or not found.flows or not all(map(_may_be_planned, found.flows)):
            self._accuse(found, wanted)
        elif self._controller:
            self._suspicion = self._suspicion or _Suspicion(wanted, found)

    def _accuse(self, found: Listing, *plans: Listing) -> None:
        self._suspicion = None
        for change in _unexplained(found, plans):
            self._drift.note(change)

    async def _save(self, controller: str, planned: Listing, life: object) -> None:
        self._saved = SavedProgram(
            datapath=self._datapath, controller=controller, flows=planned.flows, meters=planned.meters
        )
        self._drifting_since, self._intact_in, self._intact_at = None, life, time.monotonic()
        await asyncio.to_thread(self._home.save_program, self._saved)

    async def _resave(self, controller: str, life: object) -> None:
        reworded = await flows.read_listing()
        if self._saved and len(reworded.flows) == len(self._saved.flows) and life == bridge.life():
            await self._save(controller, reworded, life)

    async def _restore(self, wanted: Listing, found: Listing) -> bool:
        _log.warning("the flows are not those of the last plan; restoring them")
        try:
            await flows.restore(wanted, found)
        except OvsError as error:
            _log.error("cannot restore the flows, and so must wait for the controller: %s", error)
            return False
        self._drifting_since = None
        return True


def _may_be_planned(flow: str) -> bool:
    """The controller gives each of its flows a cookie."""
    return flow.startswith("cookie=")


def _unexplained(found: Listing, plans: tuple[Listing, ...]) -> Iterator[str]:
    """Put into words what was found and is in no plan, and what is in every plan and was not found."""
    planned = [set(plan.flows) for plan in plans]
    added, missing = set(found.flows).difference(*planned), set.intersection(*planned) - set(found.flows)
    if missing and not found.flows:
        yield "all flows were deleted"
    elif added or missing:
        tables = sorted({int(named[1]) if (named := _TABLE.match(flow)) else 0 for flow in added | missing})
        where = f"table{'s' * (len(tables) > 1)} {listed([str(table) for table in tables])}"
        example = f", such as `{min(added)[:200]}`" if added else ""
        yield f"flows were changed in {where} ({len(missing)} missing, {len(added)} not in the plan{example})"
    metered = [set(plan.meters) for plan in plans]
    if odd := set(found.meters).difference(*metered) | (set.intersection(*metered) - set(found.meters)):
        numbers = sorted({meter.partition(" ")[0].removeprefix("meter=") for meter in odd})
        yield (
            f"meter {numbers[0]} was changed"
            if len(numbers) == 1
            else f"meters {listed(numbers)} were changed"
        )
