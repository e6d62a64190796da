"""Which differences in the flows are an alarm, against a real Open vSwitch."""

import asyncio
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest

from hipwan_agent import _drift, _saved_flows
from hipwan_agent._home import Home
from hipwan_agent._ovs import flows
from hipwan_agent._ovs.bridge import BRIDGE
from hipwan_channel import Datapath
from tests.agent.engine_rig import needs_root
from tests.planning.open_vswitch import OpenVswitch

pytestmark = needs_root

TARGET = "ssl:192.0.2.1:6653"
PLAN = "cookie=1,table=1,actions=drop\ncookie=2,table=2,actions=drop\n"
CHANGE = "cookie=3,table=3,actions=drop"


class Bench:
    def __init__(self, ovs, folder):
        self.ovs, self.ahead = ovs, 0
        self.log = _drift.DriftLog(folder)
        self.keeper = _saved_flows.SavedFlows(Home(folder, folder), Datapath.USERSPACE, self.log)
        self.keeper.set_controller(SimpleNamespace(send=lambda _message: None))

    def commit(self):
        asyncio.run(self.keeper.save(TARGET))

    def look(self):
        asyncio.run(self.keeper.tend(metered=False))
        return [complaint.message for complaint in self.log.complaints()]


@pytest.fixture
def bench(monkeypatch):
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(TemporaryDirectory()))
        monkeypatch.setenv("OVS_RUNDIR", str(folder))
        ovs = OpenVswitch(cleanup, folder)
        ovs.vsctl("add-br", BRIDGE, "--", "set", "Bridge", BRIDGE, "datapath_type=dummy", "fail_mode=secure")
        ovs.vsctl("set-controller", BRIDGE, TARGET)
        ovs.ofctl("add-flows", BRIDGE, "-", stdin=PLAN)
        bench = Bench(ovs, folder)
        for module in (_drift, _saved_flows):
            monkeypatch.setattr(
                module, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + bench.ahead)
            )
        bench.commit()
        yield bench


def test_a_change_whose_commit_is_late_or_lost_is_no_alarm(bench):
    bench.ovs.ofctl("add-flow", BRIDGE, CHANGE)
    assert bench.look() == []
    bench.commit()
    saved = asyncio.run(flows.read_listing())

    bench.ovs.ofctl("del-flows", BRIDGE, "table=1")
    assert bench.look() == []
    bench.keeper.set_controller(None)
    bench.ahead += 60
    assert (bench.look(), bench.look()) == ([], [])
    assert asyncio.run(flows.read_listing()) == saved


def test_with_the_controller_long_gone_any_change_is_undone_and_an_alarm_for_ten_minutes(bench):
    saved = asyncio.run(flows.read_listing())
    bench.keeper.set_controller(None)
    bench.ahead += 60
    assert bench.look() == []
    bench.ovs.ofctl("add-flow", BRIDGE, CHANGE)
    bench.ovs.ofctl("add-meter", BRIDGE, "meter=9,pktps,band=type=drop,rate=1")
    about_flows, about_meters = bench.look()
    assert "in table 3 (0 missing, 1 not in the plan, such as `cookie=0x3, table=3" in about_flows
    assert about_meters.startswith("meter 9 was changed")
    assert asyncio.run(flows.read_listing()) == saved

    bench.ahead += 590
    assert len(bench.look()) == 2
    bench.ahead += 11
    assert bench.look() == []


def test_a_flow_added_just_before_a_commit_does_not_become_part_of_the_plan(bench):
    bench.ovs.ofctl("add-flow", BRIDGE, "table=4,actions=drop")
    bench.commit()
    (alarm,) = bench.look()
    assert "table 4" in alarm


def test_a_restore_leaves_alone_what_the_flows_have_learned(bench):
    learning = "cookie=4,table=0,actions=learn(table=9,cookie=0x8000000000000001,delete_learned,eth_src)"
    bench.ovs.ofctl("add-flow", BRIDGE, learning)
    bench.commit()
    saved = asyncio.run(flows.read_listing())
    bench.ovs.ofctl("add-flow", BRIDGE, "cookie=0x8000000000000001,table=9,actions=drop")
    bench.ovs.ofctl("add-flow", BRIDGE, CHANGE)
    bench.ovs.ofctl("mod-flows", BRIDGE, "table=1,actions=resubmit(,2)")
    bench.keeper.set_controller(None)
    bench.look()
    assert asyncio.run(flows.read_listing()) == saved
    assert asyncio.run(flows.read_counted(9))
