"""Accounts, records and replacing a switch, through the commands and REST."""

import json
import re

import pyotp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from hipwan_channel import ENROL_PATH, PortFault, encode
from tests.serving import Device
from tests.waiting import wait_until
from tests.web.agent import online


def succeed(controller, *arguments, **more):
    done = controller.hipwan(*arguments, **more)
    assert done.returncode == 0, done.stderr
    return done.stdout


def actions(controller, query):
    return [
        entry["action"]
        for entry in reversed(controller.request("GET", f"/api/v1/audit?{query}").json["items"])
    ]


def test_user_and_token_from_first_to_last(shared):
    succeed(shared, "user", "add", "olga", "--role", "operator", stdin=b"wet gravel on the roof\r\n")
    made = json.loads(succeed(shared, "api-token", "create", "=ci", "--owner", "olga", "--json"))
    olga = {"HIPWAN_TOKEN": made["token"]}
    assert succeed(shared, "user", "whoami", **olga) == "olga, as viewer\n"
    assert "needs the role admin" in shared.hipwan("user", "list", **olga).stderr

    succeed(shared, "user", "password", stdin=b"wet gravel on the roof\nseven kettles hum\n", **olga)
    secret = succeed(shared, "user", "totp", "enroll", stdin=b"seven kettles hum", **olga).split()[0]
    succeed(shared, "user", "totp", "confirm", pyotp.TOTP(secret).now(), **olga)
    assert re.search("olga +operator +yes +never", succeed(shared, "user", "list"))
    listed = succeed(shared, "api-token", "list")
    assert re.search(rf"{made['id']} +=ci +olga +viewer +20.* 20", listed)
    assert made["token"] not in listed + shared.log

    succeed(shared, "user", "totp", "reset", "olga")
    succeed(shared, "user", "role", "olga", "viewer")
    succeed(shared, "api-token", "revoke", made["id"])
    assert "revoked" in shared.hipwan("status", **olga).stderr
    succeed(shared, "user", "remove", "olga")
    exported = succeed(shared, "audit", "--csv", "--subject", "olga", "--since", "1h")
    assert re.findall(r'"user\.(.*?)"', exported) == [
        "add",
        "password",
        "totp-enroll",
        "totp-reset",
        "role",
        "remove",
    ]
    assert re.search(r"admin +user\.remove +olga", succeed(shared, "audit", "-n", "1"))


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", "/users", '{"name": "Ann Lee", "role": "viewer", "password": "seven kettles hum"}', 400),
        ("POST", "/users", '{"name": "admin", "role": "viewer", "password": "seven kettles hum"}', 409),
        ("POST", "/api-tokens", r'{"name": "\ud800", "role": "viewer"}', 400),
        pytest.param("POST", "/api-tokens", "[" * 50_000, 400, id="deep"),
        ("DELETE", "/users/admin", None, 409),
        ("DELETE", "/users/%00", None, 404),
        ("GET", "/audit?since=0001-01-01T00:00:00%2B23:00", None, 422),
        ("GET", "/alarms?limit=0", None, 422),
    ],
)
def test_bad_request_is_refused(shared, method, path, body, status):
    assert shared.request(method, f"/api/v1{path}", body).json["status"] == status


def test_replacing_bars_the_old_device_admits_the_new_and_warns_of_the_firewall(shared):
    old, plant = Device(), "switches: {mill: {role: hub}, kiln}\n"
    shared.apply(plant + f"firewall: {{rules: [{{action: deny, between: ['{old.identity.hit}', mill]}}]}}")
    shared.enrol("kiln", old)
    done = shared.hipwan("replace", "kiln")
    assert f"firewall rule 1 names the old HIT, {old.identity.hit}" in done.stderr

    new = Device()
    requests = [encode(device.request(done.stdout.strip())) for device in (old, new, new)]
    assert [shared.request("POST", ENROL_PATH, request).status for request in requests] == [403, 200, 200]
    assert shared.switch("kiln")["hit"] == str(new.identity.hit)
    assert actions(shared, "subject=kiln") == [
        f"switch.{verb}" for verb in ("token", "enroll", "replace", "token", "enroll")
    ]
    assert "revoked" in shared.request("GET", "/api/v1/audit?action=switch.refuse").json["items"][0]["detail"]
    assert shared.request("POST", "/api/v1/switches/kilm/replace").status == 404


def test_alarm_shows_in_the_metrics_and_stays_in_the_history(shared):
    shared.apply("switches: {silo}")
    device = Device()

    def metrics():
        families = text_string_to_metric_families(shared.request("GET", "/metrics").body.decode())
        return {
            s.name: s.value for family in families for s in family.samples if s.labels.get("switch") == "silo"
        }

    with online(shared, device, shared.enrol("silo", device)) as report:
        report(port_faults=(PortFault(interface="lan7", cause="is gone"),))
        wait_until(lambda: metrics().get("hipwan_alarms") == 1, "the alarm in the metrics")
        assert metrics()["hipwan_switch_online"] == 1
    cleared = "/api/v1/alarms?switch=silo&kind=port&active=false"
    wait_until(lambda: shared.request("GET", cleared).json["total"], "the alarm to be cleared")
    assert "lan7" in succeed(shared, "alarms", "--switch", "silo", "--cleared")
    assert metrics()["hipwan_switch_online"] == 0
    assert shared.request("GET", "/healthz", anonymous=True).json["healthy"]
