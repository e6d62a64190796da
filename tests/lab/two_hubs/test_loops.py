"""Where two ports of a network share a LAN, one forwards."""

import pytest

from hipwan_channel import PROBE_ETHERTYPE
from tests.lab.running import PATIENCE
from tests.lab.traffic import Capture, Stream, mac_of, reach, send, unique
from tests.waiting import wait_until

pytestmark = pytest.mark.timeout(900)

SHARED = {"switch": ["ohio", "idaho"], "interface": "lan2"}
HISTORIAN = "198.18.0.4"


def await_blocked(lab, *switches):
    def blocked():
        return {name for name in ("ohio", "idaho") if (lab.agent_status(name) or {}).get("blocked")}

    wait_until(
        lambda: blocked() == set(switches), f"the ports of {switches} to be the blocked ones", PATIENCE
    )


def assert_broadcasts_arrive_once(lab):
    with Capture(lab, "robot") as robot, Capture(lab, "historian") as historian:
        with Stream(lab, "historian") as inwards, Stream(lab, "robot") as outwards:
            inwards.wait_until_at(robot)
            outwards.wait_until_at(historian)
    for stream, there, home in ((inwards, robot, historian), (outwards, historian, robot)):
        assert len(stream.numbers(there)) == len(set(stream.numbers(there)))
        assert stream.numbers(home) == []


def test_a_stray_cable_is_blocked_and_named(plant):
    plant.change(ports=[SHARED])
    (alarm,) = wait_until(lambda: plant.alarms("loop"), "an alarm", PATIENCE)
    assert "ohio/lan2" in alarm["message"]
    assert "idaho/lan2" in alarm["message"]
    assert_broadcasts_arrive_once(plant)
    plant.command("unplug", "ohio/lan2", "idaho/lan2")
    try:
        await_blocked(plant)
        wait_until(lambda: not plant.alarms("loop"), "the alarm to clear", PATIENCE)
    finally:
        plant.command("plug", "ohio/lan2", "idaho/lan2")
    wait_until(lambda: plant.alarms("loop"), "the alarm to return", PATIENCE)
    assert_broadcasts_arrive_once(plant)


@pytest.mark.parametrize(("fault", "repair"), [(("unplug", "ohio/lan2"), "plug"), (("cut", "ohio"), "heal")])
def test_a_redundant_port_takes_over_and_gives_way_again_without_a_controller(plant, fault, repair):
    plant.change(ports=[SHARED | {"redundancy_group": "hall"}])
    await_blocked(plant, "idaho")
    reach(plant, "robot", HISTORIAN)
    assert plant.alarms("loop") == []
    silent = bytes.fromhex("020000000051")
    send(plant, "robot", unique(silent))
    with (
        plant.without_controller(),
        Capture(plant, "robot") as robot,
        Stream(plant, "historian", silent) as calls,
    ):
        calls.wait_until_at(robot)
        plant.command(*fault)
        try:
            wait_until(lambda: not plant.agent_status("idaho")["blocked"], "the takeover", PATIENCE)
            calls.wait_until_at(robot)
            reach(plant, "robot", HISTORIAN)
        finally:
            plant.command(repair, fault[1])
        await_blocked(plant, "idaho")
        calls.wait_until_at(robot)
        reach(plant, "robot", HISTORIAN)
    assert len(calls.numbers(robot)) == len(set(calls.numbers(robot)))


def test_a_port_whose_agent_is_dead_still_holds_its_neighbour_back(plant):
    plant.change(ports=[SHARED | {"redundancy_group": "hall"}])
    await_blocked(plant, "idaho")
    plant.kill("ohio", "hipwan-agent")
    try:
        with Capture(plant, "robot") as robot:
            wait_until(lambda: len(probes(robot)) > 30, "many rounds of probes and echoes", PATIENCE)
        assert plant.agent_status("idaho")["blocked"]
        assert_broadcasts_arrive_once(plant)
    finally:
        plant.start_agent("ohio")


def probes(capture):
    return [each for each in list(capture.frames) if each[12:14] == PROBE_ETHERTYPE.to_bytes(2)]


def test_forged_replayed_and_reflected_probes_block_nothing(plant):
    with Capture(plant, "scada") as scada:
        recorded = wait_until(lambda: len(probes(scada)) >= 2 and probes(scada), "probes", PATIENCE)
    forged = [each[:-1] + bytes([each[-1] ^ 1]) for each in recorded]
    with Capture(plant, "plc") as plc, Capture(plant, "historian") as historian:
        with Stream(plant, "plc", mac_of(plant, "historian")) as stream:

            def attacked_for_long():
                own = probes(plc)[-2:]
                send(plant, "plc", *recorded, *forged, *own)
                return (
                    len(
                        {each for each in probes(plc) if each[14:] not in {x[14:] for x in recorded + forged}}
                    )
                    > 16
                )

            wait_until(attacked_for_long, "many rounds of probes", PATIENCE)
            stream.wait_until_at(historian)
    assert stream.numbers(historian) == list(range(max(stream.numbers(historian)) + 1))
    assert len({each[6:12] for each in probes(historian)}) == 1
    assert plant.alarms("loop") == []
