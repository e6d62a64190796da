"""The controller and the agents may come and go, and traffic does not notice."""

import re
import secrets
from collections import Counter

import pytest

from tests.lab import wan
from tests.lab.one_hub.drifting import drift_logged
from tests.lab.running import PATIENCE
from tests.lab.traffic import Pings, WanCapture, reach
from tests.waiting import wait_until

SWITCHES = ("east", "ohio", "idaho", "texas")
SCADA = "198.18.0.2"


def spis(lab, switch):
    """The inbound and the outbound SPIs of a switch, or None while its agent is starting."""
    if status := lab.agent_status(switch):
        tunnels = status["tunnels"]
        return {spi for t in tunnels for spi in t["inbound_spis"]}, {t["outbound_spi"] for t in tunnels}
    return None


def await_new_keys(lab, before):
    def replaced():
        now = {switch: spis(lab, switch) for switch in before}
        return all(
            now[switch] and not now[switch][0] & inbound and not now[switch][1] & outbound
            for switch, (inbound, outbound) in before.items()
        )

    wait_until(replaced, "new SAs to replace every old one", PATIENCE)


def watch_flows(lab, switch):
    """Have Open vSwitch log every change to its flows, and return a function that lists them."""
    command = ["stdbuf", "-oL", "ovs-ofctl", "monitor", "hipwan0", "watch:"]
    log = lab.lab.spawn(switch, command, "monitor.log")
    wait_until(lambda: "event=" in log.read_text(), "the flow monitor to start", PATIENCE)

    def changes():
        lab.kill(switch, "ovs-ofctl")
        reports = re.split(r"(?m)^(?=\S)", log.read_text())
        log.unlink()
        later = [line for report in reports if "(xid=0x0)" in report for line in report.splitlines()[1:]]
        # Hosts are learned all the time, and only their deletion would be the controller's doing.
        return [line for line in later if not re.search(r"table=10\d", line) or "reason=delete" in line]

    return changes


@pytest.mark.long
@pytest.mark.timeout(900)
def test_killing_and_restarting_the_controller_loses_no_ping_and_changes_no_flow(demo):
    reach(demo, "plc", SCADA)
    before = {switch: spis(demo, switch) for switch in SWITCHES}
    watchers = [watch_flows(demo, switch) for switch in ("east", "ohio")]
    with Pings(demo, "plc", SCADA, rate=100) as pings:
        pings.wait_for_answers(50)
        demo.kill("controller", "hipwan serve")
        # The agents key their tunnels themselves, and then hand that back.
        await_new_keys(demo, before)
        before = {switch: spis(demo, switch) for switch in SWITCHES}
        logged = len(demo.log("controller", "controller.log"))
        demo.start_controller()
        demo.settle()
        await_new_keys(demo, before)
        assert pings.lost() == []
    assert [changes() for changes in watchers] == [[], []]
    assert "flows set" not in demo.log("controller", "controller.log")[logged:]


def test_hosts_that_have_never_met_talk_without_a_controller(lab):
    lab.command("stop", "controller")
    try:
        lab.run("hmi", "ip", "link", "set", "eth0", "address", "02:00:00:00:00:cc")
        reach(lab, "hmi", SCADA)
    finally:
        lab.command("start", "controller")


@pytest.mark.long
@pytest.mark.timeout(900)
def test_killing_and_restarting_an_agent_loses_no_ping(demo):
    reach(demo, "plc", SCADA)
    logged = drift_logged(demo)
    with Pings(demo, "plc", SCADA, rate=100) as pings:
        before = {switch: spis(demo, switch) for switch in ("east", "ohio")}
        for switch in before:
            demo.kill(switch, "hipwan-agent")
        pings.wait_for_answers(100)
        for switch in before:
            demo.start_agent(switch)
        await_new_keys(demo, before)
        assert pings.lost() == []
    assert drift_logged(demo) == logged


@pytest.mark.parametrize("switch", ["east", "ohio"])
def test_a_switch_that_lost_power_rejoins_with_its_identity(lab, switch):
    hit, logged = lab.switch(switch)["hit"], drift_logged(lab)
    lab.command("stop", switch)
    lab.command("start", switch)
    reach(lab, "plc", SCADA)
    assert (lab.switch(switch)["hit"], drift_logged(lab)) == (hit, logged)


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize("controller", ["running", "away"])
def test_killed_daemons_return_with_no_cleartext_no_reused_key_and_no_talk_of_drift(demo, controller):
    marker, logged = secrets.token_bytes(16), drift_logged(demo)
    engine = "hipwan-esp" if demo.switch("east")["datapath"] == "userspace" else "kernel_holder"
    if controller == "away":
        demo.kill("controller", "hipwan serve")
    try:
        with WanCapture(demo) as capture, Pings(demo, "plc", SCADA, 100, marker * 4) as pings:
            pings.wait_for_answers(10)
            for program in ("ovsdb-server", "ovs-vswitchd", engine):
                for switch in ("east", "ohio"):
                    demo.kill(switch, program)
                pings.wait_for_answers(10)
    finally:
        if controller == "away":
            demo.start_controller()
    assert not capture.holding(marker)
    spis_and_numbers = Counter(packet.payload[:8] for packet in wan.esp(capture, longer_than=8))
    assert set(spis_and_numbers.values()) == {1}
    assert drift_logged(demo) == logged


def test_a_restart_of_the_database_closes_no_port_and_loses_no_ping(lab):
    def link_state():
        return lab.run("ohio", "ovs-vsctl", "--retry", "get", "Interface", "lan0", "link_state")

    reach(lab, "plc", SCADA)
    gates = watch_flows(lab, "ohio")
    with Pings(lab, "plc", SCADA) as pings:
        lab.kill("ohio", "ovsdb-server")
        wait_until(lambda: link_state() == "up\n", "ovs-vswitchd to find the new server", PATIENCE)
        assert pings.lost() == []
    assert gates() == []
