"""Making a switch's flows match its plan, by difference."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, TypeVar

from os_ken.ofproto import ofproto_v1_4 as ofp
from os_ken.ofproto import ofproto_v1_4_parser as parser

from hipwan_channel import LOCAL_COOKIE
from hipwan_controller._openflow.connection import OpenFlowConnection, OpenFlowError
from hipwan_controller._openflow.encoding import (
    BUNDLE_FLAGS,
    BundleAddition,
    Listed,
    addition_of,
    cookie_and_frames,
    deletion_of,
    read_entry,
    timeless,
)
from hipwan_controller._openflow.translation import delete_meter, read_meter, set_meter
from hipwan_controller._pipeline import Program
from hipwan_controller._pipeline.flows import Essence
from hipwan_controller._pipeline.meters import Meter

_log = logging.getLogger(__name__)
_In = TypeVar("_In")
_Out = TypeVar("_Out")
_SLICE, _AT_A_TIME = 0.005, 32


class FlowTables:
    """The flows and meters of the switch at the other end of one connection, apart from its local flows."""

    def __init__(self, connection: OpenFlowConnection) -> None:
        self.connection = connection
        self._running: Program | None = None
        self._bundle_ids = count(1)

    def doubt(self) -> None:
        """Read the switch at the next call, even if the program is the same."""
        self._running = None

    async def program(self, program: Program) -> bool:
        """Change all flows that differ at one stroke, or raise OpenFlowError and change none.

        Return whether the switch was read, which it is unless it is known to run this program already.
        """
        if self._running and program.shared is self._running.shared and program == self._running:
            return False
        self._running = program
        try:
            await self._match(program)
        except BaseException:
            self.doubt()
            raise
        return True

    async def runs(self, program: Program) -> bool:
        """This changes nothing."""
        installed, meters = await self._read()
        has_flows = installed.keys() == {flow.essence for flow in program.flows}
        return has_flows and meters == {meter.number: meter for meter in program.meters}

    async def count(self, table: int) -> Counter[int]:
        """The frames that the flows of one table have matched, by cookie."""
        counts = Counter[int]()
        for reply in await self.connection.exchange(
            [parser.OFPFlowStatsRequest(self.connection, table_id=table)]
        ):
            for cookie, frames in map(cookie_and_frames, reply.body):
                counts[cookie] += frames
        return counts

    async def _match(self, program: Program) -> None:
        connection = self.connection
        installed, meters = await self._read()
        put = [flow for flow in program.flows if installed.pop(flow.essence, None) is None]
        replaced = {flow.key for flow in put}
        deletions = await _gently(
            deletion_of, [old for old in installed.values() if old.flow.key not in replaced]
        )

        # A bundle cannot hold meters. A flow needs its meter to exist, and is deleted along with it.
        if new := [meter for meter in program.meters if meters.get(meter.number) != meter]:
            await connection.exchange([set_meter(connection, m, exists=m.number in meters) for m in new])
        if mods := [*await _gently(addition_of, put), *deletions]:
            await self._commit(mods)
            _log.info("%s: %d flows set, %d deleted", connection.switch, len(put), len(deletions))
        if leftovers := meters.keys() - {meter.number for meter in program.meters}:
            await connection.exchange([delete_meter(connection, number) for number in leftovers])

    async def _read(self) -> tuple[dict[Essence, Listed], dict[int, Meter]]:
        flows = parser.OFPFlowStatsRequest(self.connection, cookie=0, cookie_mask=LOCAL_COOKIE)
        replies = await self.connection.exchange([flows, parser.OFPMeterConfigStatsRequest(self.connection)])
        entries = [timeless(entry) for reply in replies if reply.xid == flows.xid for entry in reply.body]
        meters = [read_meter(entry) for reply in replies if reply.xid != flows.xid for entry in reply.body]
        listed = await _gently(read_entry, entries)
        return {each.flow.essence: each for each in listed}, {meter.number: meter for meter in meters}

    async def _commit(self, mods: list[bytes]) -> None:
        connection = self.connection
        bundle = next(self._bundle_ids)

        def control(kind: int) -> Any:
            return parser.OFPBundleCtrlMsg(connection, bundle, kind, BUNDLE_FLAGS, [])

        additions = [BundleAddition(bundle, mod) for mod in mods]
        try:
            await connection.exchange([control(ofp.OFPBCT_OPEN_REQUEST), *additions])
        except OpenFlowError:
            # A refused addition leaves the bundle open, and a commit would apply the rest without it.
            connection.send_msg(control(ofp.OFPBCT_DISCARD_REQUEST))
            raise
        await connection.exchange([control(ofp.OFPBCT_COMMIT_REQUEST)])


async def _gently(work: Callable[[_In], _Out], items: Sequence[_In]) -> list[_Out]:
    """Like `map`, but a hub's thousands of flows do not hold up the loop."""
    done: list[_Out] = []
    since = time.monotonic()
    for start in range(0, len(items), _AT_A_TIME):
        done += map(work, items[start : start + _AT_A_TIME])
        if time.monotonic() - since > _SLICE:
            await asyncio.sleep(0)
            since = time.monotonic()
    return done
