"""Changing the intent of a running network."""

import secrets
import socket

import pytest

from tests.lab.one_hub.drifting import await_drift, dismiss_drift
from tests.lab.running import DEMO, PATIENCE
from tests.lab.traffic import Capture, Pings, frame, mac_of, reach, send
from tests.waiting import wait_until

SWITCHES = ("east", "ohio", "idaho", "texas")
SCADA, HMI, HISTORIAN = "198.18.0.2", "198.18.0.3", "198.18.0.4"
ALL_SITES = "      - {switch: [east, ohio, idaho, texas], interface: lan0}\n"


FOREIGN = (
    "priority=999,ip,nw_dst=198.18.0.0/24,actions=normal",
    "table=7,actions=goto_table:9",
    "table=7,priority=9,ip,nw_ttl=1,actions=drop",
    "table=7,priority=8,ip,ip_frag=yes,actions=drop",
)


def with_ports(ports):
    return DEMO.read_text().replace(ALL_SITES, ports)


SPLIT = with_ports("""\
      - {switch: [ohio, idaho], interface: lan0}
  office:
    kind: l2
    ports:
      - {switch: [east, texas], interface: lan0}
""")


@pytest.fixture(autouse=True)
def _restore_the_intent(lab):
    """Neither the controller's changes nor a LAN's are drift."""
    dismiss_drift(lab)
    yield
    lab.apply(DEMO.read_text())
    assert lab.alarms("drift") == []


def learned(lab, switch, host):
    return lab.knows(switch, mac_of(lab, host))


def test_two_networks_on_one_hub_stay_apart(lab):
    lab.apply(SPLIT)
    plant, office = (frame(secrets.token_bytes(16), bytes.fromhex("0200000000dd")) for _ in range(2))
    with Capture(lab, "scada") as scada, Capture(lab, "historian") as historian, Capture(lab, "hmi") as hmi:
        send(lab, "plc", plant)
        send(lab, "hmi", office)
        reach(lab, "plc", SCADA)
        reach(lab, "hmi", HISTORIAN)
    assert (scada.holding(plant), historian.holding(plant), hmi.holding(plant)) == ([plant], [], [])
    assert (historian.holding(office), scada.holding(office)) == ([office], [])


def test_a_hub_takes_from_a_spoke_only_the_networks_of_that_spoke(lab):
    lab.apply(SPLIT)
    (tunnel,) = lab.wiring("texas")["tunnels"]
    (own,) = {gate["domain"] >> 12 for gate in lab.wiring("texas")["gates"]}
    frames = {
        label: frame(secrets.token_bytes(16), bytes.fromhex("0200000000ee")) for label in range(own + 1)
    }
    with Capture(lab, "scada") as scada, Capture(lab, "historian") as historian:
        for label, each in frames.items():
            actions = f"push_vlan:0x8100,set_field:{0x1000 | label}->vlan_vid,output:{tunnel['ofport']}"
            lab.run(
                "texas", "ovs-ofctl", "-OOpenFlow14", "packet-out", "hipwan0", "none", actions, each.hex()
            )
        historian.wait_for(frames[own])
        reach(lab, "plc", SCADA)
    assert not scada.holding(bytes.fromhex("0200000000ee"))


def test_a_change_elsewhere_loses_no_packet_and_reverting_it_restores_every_table(lab):
    for host in (SCADA, HMI):
        reach(lab, "plc", host)
    before = {switch: lab.planned_flows(switch) for switch in SWITCHES}
    with Pings(lab, "plc", SCADA, rate=500) as pings:
        lab.apply(SPLIT)
        assert lab.planned_flows("east") != before["east"]
        lab.apply(DEMO.read_text())
        assert pings.lost() == []
    assert {switch: lab.planned_flows(switch) for switch in SWITCHES} == before


def test_a_port_that_leaves_takes_its_learned_hosts_along_and_no_others(lab):
    for host in (SCADA, HMI):
        reach(lab, "plc", host)
    wait_until(lambda: learned(lab, "east", "hmi") and learned(lab, "east", "scada"), "learning", PATIENCE)
    lab.apply(with_ports(ALL_SITES.replace(", texas", "")))
    assert not learned(lab, "east", "hmi")
    assert learned(lab, "east", "scada")
    assert "lan0" not in lab.run("texas", "ovs-vsctl", "list-ports", "hipwan0")


def test_a_switch_that_leaves_the_intent_is_emptied_and_may_return(lab):
    lab.apply(with_ports(ALL_SITES.replace(", texas", "")).replace("  texas:\n", ""))
    wait_until(lambda: not lab.run("texas", "ovs-vsctl", "list-ports", "hipwan0"), "texas to empty", PATIENCE)
    assert {tunnel["peer"] for tunnel in lab.wiring("east")["tunnels"]} == {"ohio", "idaho"}
    lab.apply(DEMO.read_text())
    reach(lab, "hmi", SCADA)


def test_flows_that_are_not_in_the_plan_are_put_right_on_connect(lab):
    before = lab.planned_flows("ohio")
    lab.kill("controller", "hipwan serve")
    lab.kill("ohio", "hipwan-agent")
    for flow in FOREIGN:
        lab.run("ohio", "ovs-ofctl", "-OOpenFlow14", "add-flow", "hipwan0", flow)
    lab.run("ohio", "ovs-ofctl", "-OOpenFlow14", "mod-flows", "hipwan0", "table=40,actions=drop")
    (lab.lab.disk("ohio") / "data/flows.json").unlink()
    lab.start_controller()
    lab.start_agent("ohio")
    wait_until(lambda: lab.planned_flows("ohio") == before, "the plan to be restored", PATIENCE)


@pytest.mark.parametrize("controller", ["running", "away", "without OpenFlow"])
def test_flows_that_are_deleted_or_added_by_hand_are_put_right(lab, controller):
    before = lab.planned_flows("idaho")
    if controller == "away":
        lab.kill("controller", "hipwan serve")
    elif controller == "without OpenFlow":
        lab.run(
            "idaho",
            "nft",
            "table ip wall { chain out { type filter hook output priority 0; tcp dport 6653 drop; }; }",
        )
    try:
        lab.run(
            "idaho", "sh", "-c", f"ovs-ofctl del-flows hipwan0 && ovs-ofctl add-flow hipwan0 {FOREIGN[0]}"
        )
        wait_until(lambda: lab.planned_flows("idaho") == before, "the plan to be restored", PATIENCE)
        reach(lab, "plc", SCADA)
    finally:
        lab.run("idaho", "nft", "flush", "ruleset")
        if controller == "away":
            lab.start_controller()
    await_drift(lab, idaho=["flows were"])
    dismiss_drift(lab)


def test_a_bad_file_is_named_with_its_line_and_changes_nothing(lab, tmp_path):
    text = with_ports(ALL_SITES.replace("ohio", "ohoi"))
    (bad := tmp_path / "plant.yaml").write_text(text)
    line = next(number for number, words in enumerate(text.splitlines(), 1) if "ohoi" in words)
    before = lab.status()["revision"], lab.hipwan("export").stdout, lab.planned_flows("ohio")
    refusal = lab.hipwan("apply", bad, check=False)
    assert refusal.returncode == 1
    assert f'plant.yaml:{line}: switch "ohoi" is not defined; did you mean "ohio"?' in refusal.stderr
    assert (lab.status()["revision"], lab.hipwan("export").stdout, lab.planned_flows("ohio")) == before


def test_the_wan_interface_is_never_bridged(lab):
    lab.apply(with_ports(ALL_SITES + "      - {switch: ohio, interface: wan0}\n"))
    (alarm,) = wait_until(lambda: lab.alarms("port"), "an alarm", PATIENCE)
    assert alarm["switch"] == "ohio"
    assert "wan0 is not in use: it is the WAN" in alarm["message"]
    assert "wan0" not in lab.run("ohio", "ovs-vsctl", "list-ports", "hipwan0")
    assert [port["interface"] for port in lab.wiring("ohio")["ports"]] == ["lan0"]
    reach(lab, "plc", SCADA)


def test_a_late_interface_is_picked_up_and_let_go_again_if_it_turns_out_to_be_a_wan(lab):
    lab.apply(with_ports(ALL_SITES + "      - {switch: idaho, interface: lan1}\n"))
    (alarm,) = wait_until(lambda: lab.alarms("port"), "an alarm", PATIENCE)
    assert "lan1 is not in use: there is no such interface; this switch has lan0" in alarm["message"]
    lab.run("idaho", "ip", "link", "add", "lan1", "type", "veth", "peer", "name", "far")

    def alarm_says(words):
        await_port_alarm(lab, words)
        return "lan1" in lab.run("idaho", "ovs-vsctl", "list-ports", "hipwan0")

    try:
        assert alarm_says("lan1 has no link")
        lab.run("idaho", "ip", "link", "set", "far", "up")
        lab.run("idaho", "ip", "address", "add", "192.0.2.9/29", "dev", "lan1")
        assert alarm_says("lan1 is in use, but it has the address 192.0.2.9")
        # As a modem would, once it has dialled.
        lab.run("idaho", "ip", "route", "add", "default", "via", "192.0.2.10", "metric", "999")
        assert not alarm_says("lan1 is not in use: it is the WAN")
        assert lab.run("idaho", "sysctl", "-n", "net.ipv4.conf.lan1.arp_ignore") == "0\n"
    finally:
        lab.run("idaho", "ip", "link", "delete", "lan1")


def await_port_alarm(lab, words):
    wait_until(lambda: any(words in alarm["message"] for alarm in lab.alarms("port")), words, PATIENCE)


def test_a_renamed_interface_is_reported_and_let_go_and_taken_back_under_its_old_name(lab):
    lab.ip("idaho", "link set lan0 down", "link set lan0 name enp3s0")
    try:
        await_port_alarm(lab, "port lan0 is not in use: it has been renamed to enp3s0")
        assert lab.run("idaho", "sysctl", "-n", "net.ipv4.conf.enp3s0.arp_ignore") == "0\n"
    finally:
        lab.ip("idaho", "link set enp3s0 name lan0")
    reach(lab, "plc", SCADA)
    wait_until(lambda: not lab.alarms("port"), "the alarm to clear", PATIENCE)


def test_an_adapter_that_is_pulled_and_plugged_in_again_at_once_carries_frames(lab):
    plug_in = "link add lan1 type veth peer name far", "link set far up"

    def crosses():
        with lab.socket("idaho", socket.AF_PACKET, socket.SOCK_RAW) as far:
            far.bind(("far", 0))
            far.send(sent)
        return plc.holding(sent)

    try:
        lab.ip("idaho", *plug_in)
        lab.apply(with_ports(ALL_SITES + "      - {switch: idaho, interface: lan1}\n"))
        lab.ip("idaho", "link delete lan1", *plug_in)
        sent = frame(secrets.token_bytes(16), bytes.fromhex("0200000000ab"))
        with Capture(lab, "plc") as plc:
            wait_until(crosses, "a frame from the new adapter", PATIENCE)
        assert lab.run("idaho", "sysctl", "-n", "net.ipv4.conf.lan1.arp_ignore") == "8\n"
    finally:
        lab.run("idaho", "ip", "link", "delete", "lan1")
