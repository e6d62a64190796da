"""Against a real Open vSwitch."""

import asyncio
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from hipwan_agent._ovs import flows
from hipwan_agent._ovs.bridge import BRIDGE
from hipwan_agent._ovs.listing_cache import ListingCache
from hipwan_agent._ovs.tools import OvsError
from hipwan_channel import LOCAL_COOKIE
from tests.agent.engine_rig import needs_root
from tests.planning.open_vswitch import OpenVswitch
from tests.waiting import wait_until

pytestmark = needs_root


@pytest.fixture
def ovs(monkeypatch):
    with ExitStack() as cleanup:
        directory = cleanup.enter_context(TemporaryDirectory())
        monkeypatch.setenv("OVS_RUNDIR", directory)
        ovs = OpenVswitch(cleanup, Path(directory))
        ovs.vsctl("add-br", BRIDGE, "--", "set", "Bridge", BRIDGE, "datapath_type=dummy", "fail_mode=secure")
        # More than one reply holds.
        many = "".join(f"table=1,reg0={number},actions=drop\n" for number in range(2000))
        ovs.ofctl("add-flows", BRIDGE, "-", stdin=f"{many}priority=5,actions=drop\n")
        yield ovs


def test_flows_are_listed_again_after_any_change_and_not_for_traffic_or_for_other_flows(ovs):
    listings = []

    async def read():
        listings.append(await flows.read_planned())
        return listings[-1]

    cache = ListingCache(read, 0, LOCAL_COOKIE)
    asyncio.run(cache.read())
    ovs.ofctl("add-flow", BRIDGE, f"cookie={LOCAL_COOKIE},table=2,actions=drop")
    ovs.appctl("netdev-dummy/receive", BRIDGE, "00" * 60)
    wait_until(lambda: "n_packets=1" in ovs.ofctl("dump-flows", BRIDGE, "table=0"), "the frame to be counted")
    assert [asyncio.run(cache.read())] == listings

    for command, flow in (
        ("mod-flows", "table=1,reg0=0,actions=resubmit(,2)"),
        ("mod-flows", "table=1,reg0=1999,actions=resubmit(,2)"),
        ("add-flow", "priority=5,cookie=7,actions=drop"),
        ("add-flow", "priority=6,actions=drop"),
        ("del-flows", "table=1,reg0=1000"),
    ):
        before = listings[-1]
        ovs.ofctl(command, BRIDGE, flow)
        assert before != asyncio.run(cache.read()) == asyncio.run(flows.read_planned())


def test_a_bridge_that_has_gone_is_an_error_and_not_the_last_listing(ovs):
    cache = flows.cache_of_planned()
    assert asyncio.run(cache.read())
    ovs.vsctl("del-br", BRIDGE)
    with pytest.raises(OvsError, match="check that Open vSwitch is running"):
        asyncio.run(cache.read())
