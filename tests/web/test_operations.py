"""Revoking a switch, draining a hub, and reading ACLs and warnings."""

import json
import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor

from hipwan_channel import ENROL_PATH, encode
from tests.serving import HIPWAN, Device
from tests.waiting import wait_until
from tests.web.agent import online


def refusal_to_enrol(controller, device, token):
    answer = controller.request("POST", ENROL_PATH, encode(device.request(token)), anonymous=True)
    assert answer.status == 403
    return answer.json["detail"]


def revoke(controller, name):
    return controller.request("POST", f"/api/v1/switches/{name}/revoke")


def drain(controller, name):
    return controller.request("PUT", f"/api/v1/switches/{name}/drain")


def test_revoked_switch_is_cut_off_and_only_a_new_identity_with_a_new_token_gets_its_name(shared):
    revision = shared.apply("switches: {stolen, alias}")
    device, spare = Device(), shared.token("stolen")
    with online(shared, device, shared.enrol("stolen", device)) as report:
        report(revision=revision)
        wait_until(lambda: shared.switch("stolen")["revision"], "the report")
        done = shared.hipwan("revoke", "stolen", "--json")

    assert json.loads(done.stdout) == {"hit": str(device.identity.hit), "voided_tokens": 1, "warnings": []}
    assert revoke(shared, "stolen").json == {"hit": None, "voided_tokens": 0, "warnings": []}
    assert shared.hipwan("status").stdout.splitlines()[-1].split()[:3] == ["stolen", "spoke", "revoked"]
    assert "token was voided" in refusal_to_enrol(shared, Device(), spare)
    for name in ("stolen", "alias"):
        assert "identity was revoked" in refusal_to_enrol(shared, device, shared.token(name))

    shared.enrol("stolen", Device())
    switch = shared.switch("stolen")
    assert (switch["enrolled"], switch["revoked"], switch["revision"]) == (True, False, None)
    assert shared.status()["revision"] == revision


def test_name_that_has_left_the_intent_can_be_revoked_but_a_misspelt_one_cannot(shared):
    shared.apply("switches: {retired}")
    device = Device()
    shared.enrol("retired", device)
    shared.apply("switches: {}")

    assert 'did you mean "retired"?' in revoke(shared, "retird").json["detail"]
    assert revoke(shared, "retired").json["hit"] == str(device.identity.hit)
    assert revoke(shared, "retired").status == 200


def test_revoke_asks_on_a_terminal_unless_told_yes(shared):
    shared.apply("switches: {doubted}")
    shared.enrol("doubted", Device())

    def revoke_and_decline(*options):
        keyboard, terminal = pty.openpty()
        with os.fdopen(keyboard, "wb", buffering=0) as keys, os.fdopen(terminal, "rb") as stdin:
            keys.write(b"n\n")
            command, environment = [HIPWAN, "revoke", "doubted", *options], os.environ | shared.environment
            done = subprocess.run(command, stdin=stdin, env=environment, capture_output=True, timeout=120)
        return done.returncode, shared.switch("doubted")["revoked"]

    assert revoke_and_decline() == (1, False)
    assert revoke_and_decline("--yes") == (0, True)


def test_only_a_hub_that_another_can_stand_in_for_is_drained(shared):
    revision = shared.apply("switches: {port: {role: hub}, starboard: {role: hub}, deck}")
    assert "only a hub can be drained" in drain(shared, "deck").json["detail"]
    assert drain(shared, "port").status == 409

    for hub in ("port", "starboard"):
        shared.enrol(hub, Device())
    assert [drain(shared, "port").json["changed"] for _ in range(2)] == [True, False]
    assert "nowhere to go" in drain(shared, "starboard").json["detail"]

    assert shared.hipwan("drain", "port", "--undo").stdout == "Spokes may use port again.\n"
    assert drain(shared, "starboard").status == 200
    assert json.loads(shared.hipwan("undrain", "starboard", "--json").stdout)["changed"]
    assert not any(switch["drained"] for switch in shared.status()["switches"])
    assert shared.status()["revision"] == revision


def test_drain_waits_for_online_spokes_to_leave_and_names_those_that_stay(shared):
    shared.apply("switches: {old: {role: hub}, new: {role: hub}, farm, asleep}")
    device = Device()
    for name in ("new", "asleep"):
        shared.enrol(name, Device())
    with online(shared, device, shared.enrol("farm", device)) as report, ThreadPoolExecutor() as pool:
        report(active_hub="old")
        wait_until(lambda: shared.switch("farm")["active_hub"] == "old", "the report")
        waiting = pool.submit(shared.hipwan, "drain", "old")
        late = shared.hipwan("drain", "old", "--timeout", "0", "--json")
        rows = {line.split()[0]: line.split() for line in shared.hipwan("status").stdout.splitlines() if line}
        assert not waiting.done()
        report(active_hub="new")
        done = waiting.result()

    assert (late.returncode, json.loads(late.stdout)["staying"]) == (1, ["farm"])
    assert (rows["old"][1:3], rows["farm"][2:4]) == (["hub", "(drained)"], ["online", "old"])
    assert (done.returncode, done.stderr.split(": ")[-1]) == (0, "asleep\n")
    wait_until(lambda: shared.switch("farm")["active_hub"] is None, "the spoke to be offline")


def test_acl_shows_each_rule_and_the_switches_that_did_not_answer(shared):
    shared.apply("""
        switches: {kiln}
        networks:
          plant:
            ip_acl: {default: deny, rules: [{action: allow, dst: 198.18.0.1, protocol: TCP, port: 502}]}
            ports:
              - switch: kiln
                interface: lan0
                vlan: 7
                mac_acl: {rules: [{action: deny, src: 0200.0000.0066}]}
    """)
    shared.enrol("kiln", Device())
    assert shared.hipwan("acl").stdout.splitlines() == [
        "Network plant, port kiln/lan0 (VLAN 7)",
        "  #  HITS  RECHECKS  RULE",
        "  1     0         0  {action: deny, src: 02:00:00:00:00:66}",
        "  -     0         0  default: allow",
        "",
        "Network plant, IP ACL",
        "  #  HITS  RECHECKS  RULE",
        "  1     0         0  {action: allow, dst: 198.18.0.1, protocol: tcp, port: 502}",
        "  -     0         0  default: deny",
        "",
        "Not counted, since they did not answer: kiln",
    ]
    assert [acl["kind"] for acl in json.loads(shared.hipwan("acl", "--json").stdout)["acls"]] == ["mac", "ip"]
    assert 'did you mean "plant"?' in shared.hipwan("acl", "plnt").stderr


def test_apply_warns_of_a_firewall_rule_that_cannot_be_routed_around(shared):
    text = """
        switches: {gate: {role: hub}, barn}
        networks: {plant: {ports: [{switch: [gate, barn], interface: lan0}]}}
    """
    assert shared.request("PUT", "/api/v1/intent", text.encode()).json["warnings"] == []
    text += "    firewall: {rules: [{action: deny, between: [gate, barn]}]}"
    done = shared.hipwan("apply", "-", "--json", stdin=text.encode())

    warnings = json.loads(done.stdout)["warnings"]
    assert any("barn" in warning for warning in warnings)
    assert (done.returncode, done.stderr) == (0, "".join(f"hipwan: warning: {line}\n" for line in warnings))
