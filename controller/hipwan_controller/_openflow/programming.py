"""Making a switch's flows match its plan, by difference."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any

from os_ken.ofproto import ofproto_v1_4 as ofp
from os_ken.ofproto import ofproto_v1_4_parser as parser

from hipwan_controller._openflow.connection import OpenFlowConnection, OpenFlowError
from hipwan_controller._openflow.translation import add_flow, delete_flow, read_flow
from hipwan_controller._pipeline.flows import LEARNED_COOKIE, Flow, FlowKey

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
    """The flows of the switch at the other end of one connection, apart from those that it has learned."""

    def __init__(self, connection: OpenFlowConnection) -> None:
        self.connection = connection
        self._installed: Mapping[FlowKey, Flow] | None = None
        self._bundle_ids = count(1)

    async def program(self, flows: Iterable[Flow]) -> None:
        """Change all that differs at one stroke, or raise OpenFlowError and change nothing."""
        installed = await self._read() if self._installed is None else self._installed
        wanted = {flow.key: flow for flow in flows}
        change = difference(installed, wanted)
        self._installed = None
        if change.put or change.delete:
            await self._commit(change)
            switch = self.connection.switch
            _log.info("%s: %d flows set, %d deleted", switch, len(change.put), len(change.delete))
        self._installed = wanted

    async def _read(self) -> dict[FlowKey, Flow]:
        request = parser.OFPFlowStatsRequest(self.connection, cookie=0, cookie_mask=LEARNED_COOKIE)
        replies = await self.connection.exchange([request])
        flows = (read_flow(stats) for reply in replies for stats in reply.body)
        return {flow.key: flow for flow in flows}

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
