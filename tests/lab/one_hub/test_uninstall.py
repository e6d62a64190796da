"""Taking the agent off a switch that is in service."""

import json
import secrets

import pytest

from hipwan_lab._error import LabError
from tests.lab.traffic import Pings, WanCapture, reach

HMI = "198.18.0.3"


@pytest.mark.long
@pytest.mark.timeout(900)
def test_uninstalling_leaks_nothing_leaves_nothing_and_lets_the_switch_return(demo):
    marker, hit = secrets.token_bytes(16), demo.switch("texas")["hit"]
    links = set(demo.run("texas", "ls", "/sys/class/net").split())
    with pytest.raises(LabError, match="an agent is already running"):
        demo.run("texas", "hipwan-agent", "uninstall")
    demo.kill("texas", "hipwan-agent")
    try:
        with WanCapture(demo) as capture, Pings(demo, "hmi", "198.18.0.1", 200, marker * 4) as pings:
            pings.wait_for_answers(10)
            assert json.loads(demo.run("texas", "hipwan-agent", "uninstall", "--json"))["identity_kept"]
        assert not capture.holding(marker)
        left = set(demo.run("texas", "ls", "/sys/class/net").split())
        assert left == {name for name in links if not name.startswith(("hipwan", "ovs-", "vxlan_sys"))}
        assert demo.run("texas", "sh", "-c", "ovs-vsctl list-br; ovs-vsctl get-ssl; ss -Hlun") == ""
        assert demo.run("texas", "ovs-vsctl", "get", "Open_vSwitch", ".", "other_config") == "{}\n"
        assert demo.run("texas", "sysctl", "-n", "net.ipv4.conf.lan0.arp_ignore") == "0\n"
    finally:
        demo.start_agent("texas")
    reach(demo, "plc", HMI)
    assert demo.switch("texas")["hit"] == hit
