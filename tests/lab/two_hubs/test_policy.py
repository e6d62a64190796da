"""MAC ACLs, limits, the firewall and revocation, on running traffic."""

import json
import secrets
import time

import pytest

from hipwan_controller._pipeline.tables import Table
from tests.lab import wan
from tests.lab.running import PATIENCE
from tests.lab.traffic import (
    Capture,
    Pings,
    Stream,
    WanCapture,
    delivered,
    frame,
    mac_of,
    reach,
    send,
    unique,
)
from tests.waiting import wait_until

SCADA, HISTORIAN = "198.18.0.2", "198.18.0.4"
INTRUDER = bytes.fromhex("020000000066")


def hits(lab):
    """Of each rule of the network's own ACL, and last of its default."""
    (acl,) = json.loads(lab.hipwan("acl", "plant", "--json").stdout)["acls"]
    return [(rule["hits"], rule["rechecks"]) for rule in acl["rules"]]


def test_an_allowed_pair_works_under_default_deny_and_nobody_else_does(plant):
    plc, scada, historian = (mac_of(plant, host) for host in ("plc", "scada", "historian"))
    plant.change(
        mac_acl={"default": "deny", "rules": [{"action": "allow", "between": [plc.hex(":"), scada.hex(":")]}]}
    )
    for host in ("plc", "scada"):
        plant.run(host, "ip", "neighbour", "flush", "all")
    reach(plant, "plc", SCADA)
    attempts = (unique(INTRUDER, scada), unique(plc), unique(historian, scada))
    assert delivered(plant, "plc", "scada", *attempts, then=unique(plc, scada)) == [False] * 3


def test_a_switch_that_waives_the_acl_gains_nothing_and_hits_are_counted(plant):
    plc = mac_of(plant, "plc")
    plant.change(mac_acl={"rules": [{"action": "deny", "src": "02:00:00:00:00:60/44"}]})
    assert delivered(plant, "plc", "scada", *[unique(INTRUDER)] * 3, then=unique(plc)) == [False] * 3
    wait_until(lambda: hits(plant)[0] == (3, 0), "three hits", PATIENCE)

    plant.kill("ohio", "hipwan-agent")
    try:
        plant.run("ohio", "ovs-ofctl", "-OOpenFlow14", "del-flows", "hipwan0", f"table={Table.ACL:d}")

        def caught_further_on():
            assert delivered(plant, "plc", "scada", unique(INTRUDER), then=unique(plc)) == [False]
            return hits(plant)[0][1]

        wait_until(caught_further_on, "a recheck to stop the frame", PATIENCE)
    finally:
        plant.start_agent("ohio")


def test_editing_an_acl_stops_running_traffic_and_no_other_and_reverting_restores_the_tables(plant):
    switches = ("east", "west", "ohio", "idaho")
    before = [plant.planned_flows(switch) for switch in switches]
    reach(plant, "plc", SCADA)
    with Pings(plant, "plc", SCADA, rate=200) as pings, Capture(plant, "historian") as historian:
        with Stream(plant, "plc", source=INTRUDER) as denied, Stream(plant, "plc") as allowed:
            denied.wait_until_at(historian)
            plant.change(mac_acl={"rules": [{"action": "deny", "src": INTRUDER.hex(":")}]})

            def stopped():
                seen = len(denied.numbers(historian))
                allowed.wait_until_at(historian)
                return len(denied.numbers(historian)) == seen

            wait_until(stopped, "the denied stream to stop", PATIENCE)
            plant.change(networks={"office": {"ports": [{"switch": ["ohio", "idaho"], "interface": "lan1"}]}})
            denied.wait_until_at(historian)
        plant.change()
        assert pings.lost() == []
    assert [plant.planned_flows(switch) for switch in switches] == before

    logged = len(plant.log("controller", "controller.log"))
    plant.change(description="The pump hall", switches={"ohio": {"description": "By the river"}})
    assert "flows set" not in plant.log("controller", "controller.log")[logged:]


def with_limits(lab, **limits):
    lab.change(ports=[{"switch": "ohio", "interface": "lan1", **limits}])


def test_a_port_learns_no_more_macs_than_its_limit_and_says_so(plant):
    macs = [b"\x02" + secrets.token_bytes(5) for _ in range(4)]
    with_limits(plant, mac_limit=2)
    plant.run("camera", "sysctl", "-w", "net.ipv6.conf.eth0.disable_ipv6=1")
    arrived = delivered(plant, "camera", "scada", *map(unique, macs), then=unique(macs[0]))
    assert arrived[0]
    assert arrived[2:] == [False, False]
    (alarm,) = wait_until(lambda: plant.alarms("mac_limit"), "an alarm", PATIENCE)
    assert (alarm["switch"], "lan1" in alarm["message"]) == ("ohio", True)


@pytest.mark.parametrize(
    ("limit", "most_at_once", "a_second"),
    [({"broadcast_limit": 20}, 20, 20), ({"rate_limit": "120kbit"}, 100, 11)],
)
def test_a_limit_drops_what_exceeds_it(plant, limit, most_at_once, a_second):
    with_limits(plant, **limit)
    camera, marker = mac_of(plant, "camera"), secrets.token_bytes(1386)
    with Capture(plant, "plc") as plc:
        started = time.monotonic()
        for _ in range(10):
            send(plant, "camera", *[frame(marker, camera)] * 50)
        with Stream(plant, "camera", mac_of(plant, "plc")) as behind:
            behind.wait_until_at(plc)
        allowance = most_at_once + a_second * (time.monotonic() - started + 1)
    assert 0 < len(plc.holding(marker)) <= allowance


def test_a_mac_that_keeps_moving_raises_an_alarm(plant):
    with Stream(plant, "plc", source=INTRUDER, rate=5), Stream(plant, "scada", source=INTRUDER, rate=5):
        alarms = wait_until(lambda: plant.alarms("mac_flap"), "an alarm", PATIENCE)
    assert INTRUDER.hex(":") in alarms[0]["message"]


def test_a_denied_pair_gets_no_exchange_and_traffic_goes_round(plant):
    plant.change(firewall={"rules": [{"action": "deny", "between": [plant.switch("ohio")["hit"], "east"]}]})
    plant.kill("ohio", "hipwan-agent")
    with WanCapture(plant) as capture:
        plant.start_agent("ohio")
        plant.settle()
        reach(plant, "plc", HISTORIAN)
    assert plant.switch("ohio")["hubs"] == ["west"]
    pair = {plant.address("ohio"), plant.address("east")}
    assert not [packet for packet in wan.packets(capture) if {packet.source, packet.destination} == pair]

    plant.change(firewall={"rules": [{"action": "deny", "between": ["ohio", "any"]}]})
    (alarm,) = plant.alarms("unreachable")
    assert "ohio is cut off, because the firewall" in alarm["message"]
