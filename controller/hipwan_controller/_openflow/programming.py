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
from hipwan_controller._pipeline.meters import Meter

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
        self._installed: tuple[Mapping[FlowKey, Flow], Mapping[int, Meter]] | None = None
        self._bundle_ids = count(1)

    def forget(self) -> None:
        """Read the switch again before the next change."""
        self._installed = None

    async def program(self, program: Program) -> None:
        """Change all flows that differ at one stroke, or raise OpenFlowError and change none."""
        connection = self.connection
        flows, meters = self._installed or await self._read()
        wanted_flows = {flow.key: flow for flow in program.flows}
        wanted_meters = {meter.number: meter for meter in program.meters}
        change = difference(flows, wanted_flows)
        self.forget()
        # A bundle cannot hold meters. A flow needs its meter to exist, and is deleted along with it.
        if new := [meter for number, meter in wanted_meters.items() if meters.get(number) != meter]:
            await connection.exchange([set_meter(connection, m, exists=m.number in meters) for m in new])
        if change.put or change.delete:
            await self._commit(change)
            _log.info("%s: %d flows set, %d deleted", connection.switch, len(change.put), len(change.delete))
        if leftovers := meters.keys() - wanted_meters.keys():
            await connection.exchange([delete_meter(connection, number) for number in leftovers])
        self._installed = wanted_flows, wanted_meters

    async def count(self, table: int) -> Counter[int]:
        """The frames that the flows of one table have matched, by cookie."""
        counts = Counter[int]()
        for stats in await self._list(parser.OFPFlowStatsRequest(self.connection, table_id=table)):
            counts[stats.cookie] += stats.packet_count
        return counts

    async def _read(self) -> tuple[dict[FlowKey, Flow], dict[int, Meter]]:
        flows = await self._list(
            parser.OFPFlowStatsRequest(self.connection, cookie=0, cookie_mask=LOCAL_COOKIE)
        )
        meters = await self._list(parser.OFPMeterConfigStatsRequest(self.connection))
        return {f.key: f for f in map(read_flow, flows)}, {m.number: m for m in map(read_meter, meters)}

    async def _list(self, request: Any) -> list[Any]:
        return [entry for reply in await self.connection.exchange([request]) for entry in reply.body]

    async def _commit(self, change: Difference) -> None:
        connection = self.connection
        bundle = next(self._bundle_ids)

        def control(kind: int) -> Any:
            return parser.OFPBundleCtrlMsg(connection, bundle, kind, _BUNDLE_FLAGS, [])

        mods = [add_flow(connection, flow) for flow in change.put]
        mods += [delete_flow(connection, key) for key in change.delete]
        additions = [parser.OFPBundleAddMsg(connection, bundle, _BUNDLE_FLAGS, mod, []) for mod in mods]
        try:
            await connection.exchange([control(ofp.OFPBCT_OPEN_REQUEST), *additions])
        except OpenFlowError:
            # A refused addition leaves the bundle open, and a commit would apply the rest without it.
            connection.send_msg(control(ofp.OFPBCT_DISCARD_REQUEST))
            raise
        await connection.exchange([control(ofp.OFPBCT_COMMIT_REQUEST)])
