"""A lab whose agents have OpenWrt's libraries, and its controller today's. `make test-openwrt` runs it."""

import subprocess

import pytest

from tests.lab.one_hub import test_ethernet, test_moving, test_restarts, test_routed_ports
from tests.lab.running import DEMO, RunningLab
from tests.packaging.openwrt import PACKAGE

test_tcp = test_ethernet.test_100_megabytes_of_tcp_arrive_intact
test_routing = test_routed_ports.test_the_same_ports_can_be_routed_under_an_ip_acl_and_bridged_again
test_roaming = test_moving.test_a_spoke_rekeys_with_no_loss_and_the_hub_follows_it_to_a_new_address
test_own_keying = test_restarts.test_killing_and_restarting_the_controller_loses_no_ping_and_changes_no_flow
test_restart = test_restarts.test_killing_and_restarting_an_agent_loses_no_ping


@pytest.fixture(scope="module", params=["userspace", pytest.param("kernel", marks=pytest.mark.kernel)])
def running(request):
    with RunningLab(DEMO, request.param) as lab:
        yield lab


@pytest.fixture
def demo(running):
    running.settle()
    return running


def test_the_agents_have_openwrts_libraries(demo):
    (python,) = {line.split()[0] for line in demo.lab.processes("ohio").values() if "hipwan-agent " in line}
    installed = subprocess.check_output([python, "-m", "pip", "freeze"], text=True).split()
    wanted = (PACKAGE.parent / "libraries.txt").read_text().splitlines()[1:]
    assert set(wanted) <= set(installed)
