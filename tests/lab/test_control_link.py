"""Clones, wrong clocks, lost stores and changes of leader. They do lasting harm, so have their own lab."""

import json
import shutil
import time
from pathlib import Path

import pytest

from hipwan_lab import _rest
from hipwan_lab._moves import move
from tests.lab.running import PATIENCE, RunningLab
from tests.lab.traffic import Pings, reach
from tests.waiting import wait_until

SITES = """
switches:
  east: {role: hub, endpoint: east.example.net, keying: edge}
  ohio: {description: first}
  spare:
networks:
  plant:
    ports: [{switch: [east, ohio], interface: lan0}]
lab:
  hosts:
    plc: {switch: ohio, interface: lan0, address: 198.18.0.1/24}
    historian: {switch: east, interface: lan0, address: 198.18.0.4/24}
  nat: {home: [ohio, spare]}
  wan: {ip: both}
"""
WITH_ACL = SITES.replace("lab:", '    mac_acl: {rules: [{action: deny, src: "02:00:00:00:00:66"}]}\nlab:')
HISTORIAN = "198.18.0.4"


@pytest.fixture(scope="module")
def own_lab(tmp_path_factory):
    (file := tmp_path_factory.mktemp("lab") / "sites.yaml").write_text(SITES)
    with RunningLab(file) as lab:
        lab.stop("spare")
        yield lab
        # Checked here, so that the time it takes passes while other tests run.
        wait_until(
            lambda: not lab.alarms("clone"), "the alarm about a clone that has gone to clear", PATIENCE
        )


@pytest.fixture
def lab(own_lab):
    await_service(own_lab)
    return own_lab


def await_service(lab):
    def runs():
        status = lab.status()
        switches = (s for s in status["switches"] if s["name"] != "spare")
        return all(s["online"] and s["revision"] == status["revision"] for s in switches)

    wait_until(lambda: runs() and lab.tunnel("east", "ohio") == "up", "both switches in service", PATIENCE)


def await_agent(lab, switch, what, condition):
    return wait_until(lambda: (now := lab.agent_status(switch)) and condition(now), what, PATIENCE)


def await_connection(lab, switch, since):
    log = "connected to the controller"
    wait_until(lambda: log in lab.log(switch, "agent.log")[since:], f"{switch} to connect", PATIENCE)
    await_agent(lab, switch, "a commit", lambda now: now["revision"] == lab.status()["revision"])


def openflow(lab, switch):
    """Where Open vSwitch is connected, if it is."""
    listing = lab.run(switch, "ss", "-Htn", "state", "established", "dport = :6653")
    return tuple(listing.split()[2:])


def rekey(lab, switch):
    path = f"switches/{switch}/rekey"
    wait_until(lambda: lab.ask("POST", path)["rekeyed"], "new keys", PATIENCE)


def restart_controller(lab, meanwhile=lambda: None):
    lab.kill("controller", "hipwan serve")
    meanwhile()
    lab.start_controller()


def copy_ohio_to_spare(lab):
    shutil.rmtree(lab.lab.disk("spare") / "data")
    shutil.copytree(lab.lab.disk("ohio") / "data", lab.lab.disk("spare") / "data")
    shutil.copy(lab.lab.disk("ohio") / "conf.db", lab.lab.disk("spare"))


def test_only_a_new_plan_is_written_to_flash_and_a_new_leader_costs_no_flow(lab):
    def written():
        return {file.name: file.stat().st_mtime_ns for file in (lab.lab.disk("ohio") / "data").iterdir()}

    def after(action):
        since = len(lab.log("ohio", "agent.log"))
        action()
        await_connection(lab, "ohio", since)
        return written()

    def restart_agent():
        lab.kill("ohio", "hipwan-agent")
        (lab.lab.disk("ohio") / "run/status.json").unlink()
        lab.start_agent("ohio")

    def silence_old_address():
        rule = f"ip daddr {lab.address('controller')} drop"
        lab.run(
            "wan", "nft", f"table ip gone {{ chain c {{ type filter hook forward priority 0; {rule}; }}; }}"
        )

    before, flows = written(), lab.planned_flows("ohio")
    assert after(restart_agent) == before
    assert after(lambda: move(lab.lab, "ohio")) == before
    assert not lab.alarms("clone")
    reach(lab, "plc", HISTORIAN)
    with Pings(lab, "plc", HISTORIAN, rate=50) as pings:
        rekey(lab, "ohio")
        logged = len(lab.log("controller", "controller.log"))
        try:
            assert after(lambda: restart_controller(lab, silence_old_address)) == before
            lab.apply(SITES.replace("first", "second"))
            assert openflow(lab, "ohio")[1].startswith("[")
        finally:
            lab.run("wan", "nft", "delete table ip gone")
        assert pings.lost() == []
    assert "flows set" not in lab.log("controller", "controller.log")[logged:]
    assert (written(), lab.planned_flows("ohio")) == (before, flows)

    lab.apply(WITH_ACL)
    assert {name for name, at in written().items() if at != before[name]} == {"basis.json", "flows.json"}


def test_an_older_store_changes_no_switch_until_it_is_released_or_has_caught_up(lab, tmp_path):
    def restore():
        shutil.rmtree(data)
        shutil.copytree(tmp_path / "backup", data)

    def held():
        return sorted(alarm["switch"] for alarm in lab.alarms("held"))

    lab.apply(SITES)
    data, old_flows = lab.lab.disk("controller") / "data", lab.planned_flows("ohio")
    shutil.copytree(data, tmp_path / "backup")
    lab.apply(WITH_ACL)
    flows = {switch: lab.planned_flows(switch) for switch in ("east", "ohio")}
    assert flows["ohio"] != old_flows

    with Pings(lab, "plc", HISTORIAN, rate=50) as pings:
        restart_controller(lab, restore)
        wait_until(lambda: held() == ["east", "ohio"], "both switches to be held", PATIENCE)
        # The store now has as many revisions as the switches have seen.
        _rest.call(lab.lab, "PUT", "intent", SITES.replace("first", "third").encode())
        rekey(lab, "ohio")
        assert lab.agent_status("ohio")["keying"] == "edge"
        assert " held " in lab.hipwan("status").stdout
        assert {switch: lab.planned_flows(switch) for switch in flows} == flows

        assert json.loads(lab.hipwan("release", "ohio", "--json").stdout) == {"released": ["ohio"]}
        wait_until(lambda: lab.planned_flows("ohio") == old_flows, "the store's plan", PATIENCE)
        assert (held(), lab.planned_flows("east")) == (["east"], flows["east"])

        lab.apply(WITH_ACL)
        assert held() == []
        assert pings.lost() == []
    await_agent(lab, "ohio", "the controller to key", lambda now: now["keying"] == "controller")
    basis = json.loads((lab.lab.disk("east") / "data/basis.json").read_text())
    assert basis["revision"] == lab.status()["revision"]


def test_an_empty_store_changes_no_switch_and_takes_it_back_with_a_new_token(lab):
    def lose_store():
        for name in ("hipwan.db", "admin.env"):
            (lab.lab.disk("controller") / "data" / name).unlink()

    def refused():
        alarms = _rest.call(lab.lab, "GET", "alarms?kind=unknown_switch&active=true")["items"]
        return sorted(alarm["switch"] for alarm in alarms) == ["east", "ohio"]

    flows = lab.planned_flows("ohio")
    with Pings(lab, "plc", HISTORIAN, rate=50) as pings:
        restart_controller(lab, lose_store)
        wait_until(refused, "an alarm about each switch", PATIENCE)
        _rest.call(lab.lab, "PUT", "intent", SITES.encode())
        for switch in ("east", "ohio"):
            token = _rest.call(lab.lab, "POST", f"switches/{switch}/tokens")["token"]
            lab.run(switch, "hipwan-agent", "enroll", token)
        wait_until(lambda: len(lab.alarms("held")) == 2, "both switches to be held", PATIENCE)
        assert lab.planned_flows("ohio") == flows
        assert pings.lost() == []
    assert lab.hipwan("release", "--all").stdout == "Released east, ohio.\n"
    await_service(lab)
    reach(lab, "plc", HISTORIAN)


def test_a_clone_behind_the_same_nat_displaces_nothing_and_the_same_image_replaces_a_dead_switch(lab):
    def is_at(node):
        ohio = lab.switch("ohio")
        return ohio["online"] and ohio["address"] in map(str, lab.lab.layout.node(node).addresses)

    lab.apply(WITH_ACL)
    copy_ohio_to_spare(lab)
    reach(lab, "plc", HISTORIAN)
    connection, logged = openflow(lab, "ohio"), len(lab.log("ohio", "agent.log"))
    with Pings(lab, "plc", HISTORIAN, rate=50) as pings:
        lab.start("spare")
        (alarm,) = wait_until(lambda: lab.alarms("clone"), "an alarm", PATIENCE)
        assert alarm["switch"] == "ohio"
        await_agent(lab, "spare", "a refusal", lambda now: "another machine" in now["controller_trouble"])
        wait_until(lambda: openflow(lab, "spare"), "the clone's Open vSwitch to call", PATIENCE)
        stale = lab.planned_flows("spare")
        lab.apply(SITES)
        assert lab.planned_flows("spare") == stale != lab.planned_flows("ohio")
        assert pings.lost() == []
    assert is_at("ohio")
    assert connection == openflow(lab, "ohio") != ()
    assert "no controller" not in lab.log("ohio", "agent.log")[logged:]
    assert lab.agent_status("spare")["tunnels"][0]["outbound_spi"] is None

    lab.stop("spare", "ohio")
    refusals = lab.log("spare", "agent.log").count("refused")
    lab.start("spare")
    try:
        wait_until(lambda: is_at("spare"), "the replacement to be let in", PATIENCE)
        await_service(lab)
        assert lab.planned_flows("spare") != stale
        assert lab.log("spare", "agent.log").count("refused") == refusals
    finally:
        lab.stop("spare")
        lab.start("ohio")
    wait_until(lambda: is_at("ohio"), "the switch to return", PATIENCE)


def test_a_hub_whose_clock_says_1970_and_then_jumps_connects_and_keys(lab, tmp_path, monkeypatch):
    def set_clock(seconds_since_1970):
        (draft := tmp_path / "draft").write_text(f"{seconds_since_1970 - time.time():+.0f}")
        draft.replace(tmp_path / "clock")

    def reconnect_and_rekey(year):
        since, before = len(lab.log("east", "agent.log")), openflow(lab, "east")
        move(lab.lab, "east")
        lab.run("east", "ovs-appctl", "bridge/reconnect")
        await_connection(lab, "east", since)
        wait_until(lambda: openflow(lab, "east") not in (before, ()), "Open vSwitch to connect", PATIENCE)
        lab.apply(WITH_ACL if year % 2 else SITES)
        rekey(lab, "ohio")
        reach(lab, "plc", HISTORIAN)
        assert lab.log("east", "agent.log").splitlines()[-1].startswith(f"{year}-")

    set_clock(1)
    lab.stop("east")
    with monkeypatch.context() as patch:
        patch.setenv("LD_PRELOAD", str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))))
        patch.setenv("FAKETIME_TIMESTAMP_FILE", str(tmp_path / "clock"))
        patch.setenv("TZ", "UTC")
        for flag in ("FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"):
            patch.setenv(flag, "1")
        since = len(lab.log("east", "agent.log"))
        lab.start("east")
    await_connection(lab, "east", since)
    reach(lab, "plc", HISTORIAN)
    assert lab.log("east", "agent.log").splitlines()[-1].startswith("1970-")
    assert "1970-01-01" in next(
        x for x in lab.log("east", "ovs-vswitchd.log").splitlines()[::-1] if "ssl:" in x
    )

    for year in (2071, 1980):
        set_clock((year - 1969.5) * 365.25 * 86400)
        reconnect_and_rekey(year)
