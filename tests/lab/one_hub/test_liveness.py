"""What the controller says of switches and tunnels is what is so."""

import json
from ipaddress import IPv6Address

from hipwan_channel import HEARTBEAT_INTERVAL, SILENCE_LIMIT
from hipwan_lab import _rest
from tests.lab import wan
from tests.lab.running import DEMO, PATIENCE
from tests.lab.traffic import reach
from tests.waiting import wait_until


def offline_because(lab, switch):
    wait_until(lambda: not lab.switch(switch)["online"], f"{switch} to show as offline", PATIENCE)
    (alarm,) = lab.alarms("offline")
    assert alarm["switch"] == switch
    return alarm["message"]


def test_the_limits_are_those_that_the_manual_promises():
    assert HEARTBEAT_INTERVAL == 5
    assert 2 * HEARTBEAT_INTERVAL < SILENCE_LIMIT < 15


def test_a_closed_connection_is_offline_without_waiting_for_silence(lab):
    lab.kill("ohio", "hipwan-agent")
    assert "silent" not in offline_because(lab, "ohio")
    assert lab.tunnel("east", "ohio") == "up"
    lab.start_agent("ohio")


def cut_in_mid_bundle(lab):
    """Give ohio a long ACL, and let only the first part of the bundle that brings it across the WAN."""
    rules = ", ".join(f'{{action: deny, src: "02:00:00:01:{n >> 8:02x}:{n & 255:02x}"}}' for n in range(400))
    port = f"idaho, texas], interface: lan0}}\n      - {{switch: ohio, mac_acl: {{rules: [{rules}]}}"
    rule = f"ip daddr {lab.address('ohio')} tcp sport 6653 quota over 40000 bytes drop"
    lab.run("wan", "nft", f"table ip part {{ chain c {{ type filter hook forward priority 0; {rule}; }}; }}")
    lab.run("ohio", "ovs-appctl", "vlog/set", "vconn:file:dbg")
    logged = len(lab.log("ohio", "ovs-vswitchd.log"))

    def received():
        lines = lab.log("ohio", "ovs-vswitchd.log")[logged:].splitlines()
        return [line for line in lines if "ssl:" in line and "received: OFPT_BUNDLE_" in line]

    try:
        _rest.call(lab.lab, "PUT", "intent", DEMO.read_text().replace("ohio, idaho, texas]", port).encode())
        wait_until(lambda: len(received()) > 10, "the first flows of the bundle", PATIENCE)
        lab.command("cut", "ohio")
    finally:
        lab.run("ohio", "ovs-appctl", "vlog/set", "vconn:file:info")
        lab.run("wan", "nft", "delete table ip part")
    assert len(received()) < 400


def test_a_switch_cut_off_in_mid_bundle_keeps_its_old_flows_and_is_offline_and_an_idle_one_is_not(lab):
    first_seen, old = lab.switch("idaho")["last_seen"], lab.planned_flows("ohio")
    logged = len(lab.log("controller", "controller.log"))
    try:
        cut_in_mid_bundle(lab)
        assert lab.planned_flows("ohio") == old
        assert "silent" in offline_because(lab, "ohio")
        assert lab.tunnel("east", "ohio") == "down"
        assert lab.switch("idaho")["last_seen"] > first_seen
        assert "idaho" not in lab.log("controller", "controller.log")[logged:]
        assert lab.planned_flows("ohio") == old
        lab.command("heal", "ohio")
        lab.settle()
        assert (
            len({flow.partition("02:00:00:01:")[2][:5] for flow in lab.planned_flows("ohio")} - {""}) == 400
        )
    finally:
        lab.command("heal", "ohio")
        lab.apply(DEMO.read_text())
    lab.settle()
    assert lab.alarms("offline") == []


def test_a_blocked_tunnel_raises_an_alarm_that_says_what_to_open(lab):
    lab.command("cut", "texas", "east")
    try:
        (alarm,) = wait_until(lambda: lab.alarms("tunnel"), "an alarm", PATIENCE)
        assert alarm["switch"] == "texas"
        assert "UDP reaches east.example.net:10500" in alarm["message"]
        assert (lab.tunnel("east", "texas"), lab.tunnel("east", "ohio")) == ("down", "up")
        assert lab.switch("texas")["online"]
    finally:
        lab.command("heal", "texas", "east")
    reach(lab, "hmi", "198.18.0.2")
    wait_until(lambda: not lab.alarms("tunnel"), "the alarm to clear", PATIENCE)


def test_a_flood_of_hip_in_a_spokes_name_is_throttled_and_does_not_keep_it_out(lab):
    hits = (IPv6Address(lab.switch(name)["hit"]).packed for name in ("idaho", "east"))
    i1 = bytes(4) + bytes.fromhex("3b05012100000000") + b"".join(hits) + bytes.fromhex("01ff000108000000")
    before = lab.agent_status("idaho")["tunnels"][0]["outbound_spi"]
    lab.kill("idaho", "hipwan-agent")
    lab.start_agent("idaho")

    def keyed_anew():
        for _ in range(30):
            wan.inject(lab, "203.0.113.1", lab.address("east"), 10500, i1)
        status = lab.agent_status("idaho")
        return (
            lab.switch("east")["drops"]["throttled"]
            and status
            and status["tunnels"][0]["outbound_spi"] != before
        )

    wait_until(keyed_anew, "a base exchange in spite of the flood", PATIENCE)


def test_a_switch_tells_of_itself(lab):
    def status():
        return json.loads(lab.run("ohio", "hipwan-agent", "status", "--json"))

    wait_until(lambda: status()["tunnels"][0]["up"], "the agent to see its tunnel", PATIENCE)
    assert status()["hit"] == lab.switch("ohio")["hit"]
    assert "east: up" in lab.run("ohio", "hipwan-agent", "status")
    assert json.loads(lab.run("ohio", "hipwan-agent", "doctor", "--json"))["ready"] is True
