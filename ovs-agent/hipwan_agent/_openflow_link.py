"""Open vSwitch's own connection to the controller. Its database may be on flash, so nothing is set twice."""

from hipwan_agent._ovs import bridge
from hipwan_agent._ovs.database import quoted, transact
from hipwan_channel import BRIDGE_LABEL


async def label(machine: str) -> None:
    """A clone's bridge has the same certificate and datapath ID, and behind a NAT the same address."""
    await transact(["set", "Bridge", bridge.BRIDGE, f"other_config:dp-desc={quoted(BRIDGE_LABEL + machine)}"])


async def follow(target: str, *, metered: bool) -> None:
    """Lead it to the controller that the agent has found."""
    if (await transact(["get-controller", bridge.BRIDGE])).strip() != target:
        await bridge.point_at(target, metered=metered)
    elif metered:
        # It would take minutes to notice that its old connection is dead, or to try again.
        await bridge.reconnect()
