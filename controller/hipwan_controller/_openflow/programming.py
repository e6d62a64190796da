"""Making a switch's flows match its plan, by difference."""

import logging
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

from os_ken.ofproto import ofproto_v1_4 as ofp
from os_ken.ofproto import ofproto_v1_4_parser as parser

from hipwan_channel import LOCAL_COOKIE
from hipwan_controller._openflow.connection import OpenFlowConnection, OpenFlowError
from hipwan_controller._openflow.translation import (
    add_flow,
    delete_flow,
    delete_meter,
    read_flow,
    read_meter,
    set_meter,
)
from hipwan_controller._pipeline import Program
from hipwan_controller._pipeline.flows import Flow, FlowKey

_log = logging.getLogger(__name__)
_BUNDLE_FLAGS = ofp.OFPBF_ATOMIC | ofp.OFPBF_ORDERED


@dataclass(frozen=True)
class Difference:
    put: tuple[Flow, ...]
    delete: tuple[FlowKey, ...]


def difference(installed: Mapping[FlowKey, Flow], wanted: Mapping[FlowKey, Flow]) -> Difference:
    return Difference(
        put=tuple(flow for key, flow in wanted.items() if installed.get(key) != flow),
        delete=tuple(key for key in installed if key not in wanted),
    )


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
        if program == self._running:
            return False
        self._running = program
        try:
            await self._match(program)
        except BaseException:
            self.doubt()
            raise
        return True

    async def count(self, table: int) -> Counter[int]:
        """The frames that the flows of one table have matched, by cookie."""
        counts = Counter[int]()
        for stats in await self._list(parser.OFPFlowStatsRequest(self.connection, table_id=table)):
            counts[stats.cookie] += stats.packet_count
        return counts

    async def _match(self, program: Program) -> None:
        connection = self.connection
        listed = await self._list(parser.OFPFlowStatsRequest(connection, cookie=0, cookie_mask=LOCAL_COOKIE))
        installed = [read_flow(stats) for stats in listed]
        meters = {
            m.number: m
            for m in map(read_meter, await self._list(parser.OFPMeterConfigStatsRequest(connection)))
        }
        change = difference(
            {flow.key: flow for flow in installed}, {flow.key: flow for flow in program.flows}
        )

        # A bundle cannot hold meters. A flow needs its meter to exist, and is deleted along with it.
        if new := [meter for meter in program.meters if meters.get(meter.number) != meter]:
            await connection.exchange([set_meter(connection, m, exists=m.number in meters) for m in new])
        deletions = [delete_flow(connection, key) for key in change.delete]
        # os-ken would put a stranger's fields in an order that Open vSwitch refuses.
        as_listed = {flow.key: stats.match for flow, stats in zip(installed, listed, strict=True)}
        for deletion, key in zip(deletions, change.delete, strict=True):
            deletion.match = as_listed[key]
        if mods := [*(add_flow(connection, flow) for flow in change.put), *deletions]:
            await self._commit(mods)
            _log.info("%s: %d flows set, %d deleted", connection.switch, len(change.put), len(deletions))
        if leftovers := meters.keys() - {meter.number for meter in program.meters}:
            await connection.exchange([delete_meter(connection, number) for number in leftovers])

    async def _list(self, request: Any) -> list[Any]:
        return [entry for reply in await self.connection.exchange([request]) for entry in reply.body]

    async def _commit(self, mods: list[Any]) -> None:
        connection = self.connection
        bundle = next(self._bundle_ids)

        def control(kind: int) -> Any:
            return parser.OFPBundleCtrlMsg(connection, bundle, kind, _BUNDLE_FLAGS, [])

        additions = [parser.OFPBundleAddMsg(connection, bundle, _BUNDLE_FLAGS, mod, []) for mod in mods]
        try:
            await connection.exchange([control(ofp.OFPBCT_OPEN_REQUEST), *additions])
        except OpenFlowError:
            # A refused addition leaves the bundle open, and a commit would apply the rest without it.
            connection.send_msg(control(ofp.OFPBCT_DISCARD_REQUEST))
            raise
        await connection.exchange([control(ofp.OFPBCT_COMMIT_REQUEST)])
