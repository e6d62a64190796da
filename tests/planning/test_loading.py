"""Compiled programs, loaded into a real Open vSwitch over OpenFlow."""

from itertools import product

import pytest

from tests.planning.intents import (
    EVERY_FEATURE,
    EVERY_IP_RULE,
    EVERY_ROUTED_FEATURE,
    EVERY_SERVICE,
    planner_of,
)
from tests.planning.open_vswitch import BRIDGE

CHANGES = {"BundleAddition", "OFPMeterMod"}


INTENTS = {
    "bridged": EVERY_FEATURE,
    "routed": EVERY_ROUTED_FEATURE,
    "ip_acl": EVERY_IP_RULE,
    "tokens": EVERY_SERVICE,
}


def program_of(switch, datapath, intent="bridged"):
    return planner_of(INTENTS[intent], drained=["north"]).plan(switch, datapath).program


def dump(ovs):
    return sorted(ovs.ofctl("--no-stats", "dump-flows", BRIDGE).splitlines())


@pytest.mark.parametrize(
    ("switch", "intent"), [("north", "bridged"), ("utah", "bridged"), *product(["east", "ohio"], INTENTS)]
)
def test_switch_takes_its_program_and_a_new_connection_finds_nothing_to_change(ovs, switch, intent, datapath):
    program = program_of(switch, datapath, intent)
    assert ovs.program(program) & CHANGES
    assert len(dump(ovs)) == len(program.flows)
    assert ovs.ofctl("dump-meters", BRIDGE).count("meter=") == len(program.meters)
    assert not ovs.program(program) & CHANGES


@pytest.mark.parametrize(("switch", "intent"), list(product(["east", "ohio"], INTENTS)))
def test_flows_restored_from_a_dump_need_no_change(ovs, switch, intent, datapath):
    program = program_of(switch, datapath, intent)
    ovs.program(program)
    saved = dump(ovs)
    ovs.ofctl("del-flows", BRIDGE)
    ovs.ofctl("--bundle", "add-flows", BRIDGE, "-", stdin="\n".join(saved))
    assert dump(ovs) == saved
    assert not ovs.program(program) & CHANGES


def test_applying_and_reverting_leaves_identical_tables(ovs, datapath):
    program = program_of("ohio", datapath)
    ovs.program(program)
    before = dump(ovs), sorted(ovs.ofctl("dump-meters", BRIDGE).splitlines()[1:])
    assert ovs.program(program_of("north", datapath), program) >= CHANGES
    assert (dump(ovs), sorted(ovs.ofctl("dump-meters", BRIDGE).splitlines()[1:])) == before
