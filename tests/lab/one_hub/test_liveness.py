"""What the controller says of switches and tunnels is what is so."""

import json
from ipaddress import IPv6Address

from hipwan_channel import HEARTBEAT_INTERVAL, SILENCE_LIMIT
from tests.lab import wan
from tests.lab.running import PATIENCE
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


def test_a_silent_switch_is_offline_and_an_idle_one_is_not(lab):
    first_seen = lab.switch("idaho")["last_seen"]
    logged = len(lab.log("controller", "controller.log"))
    lab.command("cut", "ohio")
    try:
        assert "silent" in offline_because(lab, "ohio")
        assert lab.tunnel("east", "ohio") == "down"
        assert lab.switch("idaho")["last_seen"] > first_seen
        assert "idaho" not in lab.log("controller", "controller.log")[logged:]
    finally:
        lab.command("heal", "ohio")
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
