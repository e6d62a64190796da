"""Plans, conditions, the history, probation, and the parts of the intent as resources."""

import json
import re
import socket
import sqlite3
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.serving import Device, Served
from tests.waiting import wait_until

PLANT = """\
# The plant
switches:
  east: {role: hub}
  ohio:   # pumps
  idaho:
  utah:
networks:
  plant:
    ports:
      - {switch: [east, ohio, idaho], interface: lan0}
"""
WIDER = PLANT.replace("idaho]", "idaho, utah]")


@pytest.fixture(scope="module")
def controller(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("changes")) as served:
        served.apply(PLANT)
        for name in ("east", "ohio", "idaho", "utah"):
            served.enrol(name, Device())
        yield served
        assert "Traceback" not in served.log


@pytest.fixture
def revision(controller):
    return controller.apply(PLANT)


def call(controller, method, path, body=None, **headers):
    data = body if body is None or isinstance(body, str) else json.dumps(body)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return controller.request(method, f"/api/v1{path}", data, headers=headers)


def exported(controller):
    return call(controller, "GET", "/intent").body.decode()


def sql(controller, statement):
    with closing(sqlite3.connect(controller.data / "hipwan.db")) as database, database:
        return database.execute(statement).fetchall()


@pytest.mark.parametrize(
    ("text", "findings"),
    [
        (WIDER, ["utah can now reach east, idaho and ohio: the network now includes utah"]),
        (
            PLANT + "    isolate_spokes: true\n",
            ["idaho and ohio can no longer reach each other: this follows from the change to isolate_spokes"],
        ),
        (
            PLANT + "firewall: {rules: [{action: deny, between: [ohio, any]}]}\n",
            ["ohio can no longer reach east and idaho: this follows from the change to the firewall"],
        ),
        (
            PLANT + "    mac_acl: {default: deny}\n",
            ["the MAC ACL changes, which may stop or admit traffic at east, idaho and ohio"],
        ),
        (PLANT + "    topology: mesh\n", []),
    ],
)
def test_plan_says_who_loses_or_gains_whom(controller, revision, text, findings):
    plan = call(controller, "POST", "/plan", text).json
    assert plan["changed"]
    assert [each["message"] for each in plan["reachability"]] == [f"In plant, {each}." for each in findings]


def test_plan_names_the_routes_that_go(controller):
    port = (
        "{switch: ohio, interface: lan1, gateways: 10.0.0.1/24, routes: [{to: 10.9.0.0/16, via: 10.0.0.2}]}"
    )
    controller.apply(PLANT + f"  office: {{kind: l3, ports: [{port}]}}\n")
    ports = [{"switch": "ohio", "interface": "lan1", "gateways": "10.0.0.1/24"}]
    [finding] = call(controller, "PUT", "/networks/office/ports?dry_run=true", ports).json["reachability"]
    assert finding["message"] == "In office, the route to 10.9.0.0/16 at ohio goes."


OFFICE = """\
switches:
  east: {role: hub, endpoint: east.example.net}
  ohio: {management: {network: plant, address: 10.5.0.2/24}}
networks:
  plant:
    ports: [{switch: [east, ohio], interface: lan0}]
  office:
    kind: l3
    ports:
      - {switch: east, interface: lan1, gateways: 10.1.0.1/24}
      - switch: ohio
        interface: lan1
        gateways: [10.0.0.1/24, "fd00::1/64"]
        routes: [{to: 10.9.0.0/16, via: 10.0.0.2}]
        router_advertisements: true
"""


@pytest.mark.parametrize(
    ("old", "new", "effect", "finding"),
    [
        ("10.0.0.1/24", "10.0.0.9/24", "loses", "In office, the hosts that use 10.0.0.1 at ohio lose their"),
        ("via: 10.0.0.2", "via: 10.0.0.3", "may_change", "In office, the route to 10.9.0.0/16 at ohio gets"),
        ("ments: true", "ments: false", "loses", "In office, the hosts that rely on router advertisements"),
        ("10.5.0.2", "10.5.0.3", "loses", "In plant, the management address 10.5.0.2 of ohio goes"),
        ("east.example", "eats.example", "may_change", "the endpoint of east changes"),
    ],
)
def test_plan_does_not_call_a_move_of_address_harmless(controller, old, new, effect, finding):
    controller.apply(OFFICE)
    findings = call(controller, "POST", "/plan", OFFICE.replace(old, new)).json["reachability"]
    assert findings
    assert all(each["effect"] == effect and finding in each["message"] for each in findings), findings


def test_plan_counts_for_the_switches_concerned_and_stores_nothing(controller, revision):
    tables = [f"SELECT * FROM {name}" for name in ("numbers", "revisions", "documents", "audit")]
    before = [sql(controller, query) for query in tables]
    plan = call(controller, "POST", "/plan", WIDER + "    topology: mesh\n").json
    utah = next(switch for switch in plan["switches"] if switch["name"] == "utah")
    assert (utah["tunnels"]["added"], utah["ports"]["added"], utah["flows"]["added"] > 0) == (2, 1, True)
    assert [each["name"] for each in call(controller, "POST", "/plan", WIDER).json["switches"]] == [
        "east",
        "utah",
    ]
    assert [sql(controller, query) for query in tables] == before


def test_detailed_exitcode_is_2_for_changes_alone(controller, revision):
    def plan(text, *more):
        return controller.hipwan("plan", "-", "--detailed-exitcode", *more, stdin=text.encode())

    changes = plan(WIDER)
    assert "Add port lan0 to network plant on utah." in changes.stdout
    runs = (changes, plan(PLANT + "# more\n"), plan("nonsense"), plan(WIDER, "--typo"))
    assert [run.returncode for run in runs] == [2, 0, 1, 1]


@pytest.mark.parametrize("accept", ["application/yaml", "application/json"])
def test_export_then_apply_changes_not_even_a_comment(controller, revision, accept):
    read = call(controller, "GET", "/intent", Accept=accept)
    again = call(controller, "PUT", "/intent", read.body.decode())
    assert (again.json["changed"], again.headers["ETag"]) == (False, read.headers["ETag"])
    assert exported(controller) == PLANT


def test_stale_writer_is_refused_even_after_a_mere_rewording(controller, revision):
    etag = call(controller, "GET", "/switches/ohio").headers["ETag"]
    assert call(controller, "PUT", "/intent", PLANT + "# mine\n", If_Match=etag).json["revision"] == revision
    assert call(controller, "DELETE", "/switches/utah", If_Match=etag).status == 412
    assert call(controller, "PUT", f"/intent?if_revision={revision - 1}", WIDER).status == 412
    assert exported(controller) == PLANT + "# mine\n"


def test_history_tells_who_and_why_and_rollback_needs_no_parser(controller, revision):
    controller.hipwan("apply", "-", "-m", "Utah opens", "--if-revision", revision, stdin=WIDER.encode())
    listing = controller.hipwan("history", "--limit", "1").stdout
    assert re.match(rf"{revision + 1} .* admin.*  Utah opens\n    Add port lan0 to network plant", listing)
    assert "+      - {switch: [east, ohio, idaho, utah]" in controller.hipwan("history", revision + 1).stdout

    sql(controller, f"UPDATE documents SET text = 'no longer: [valid' WHERE revision = {revision}")
    assert "utah can no longer reach" in controller.hipwan("rollback", revision, "--dry-run").stdout
    assert controller.hipwan("rollback", revision).stdout == f"Applied as revision {revision + 2}.\n"
    assert exported(controller) == "no longer: [valid"
    assert controller.apply(PLANT) == revision + 2
    actions = sql(controller, "SELECT action FROM audit ORDER BY id DESC LIMIT 3")
    assert actions == [("intent.reword",), ("intent.rollback",), ("intent.apply",)]


def test_probation_refuses_other_changes_until_confirmed_or_rolled_back(controller, revision):
    assert (
        f"`hipwan confirm {revision + 1}`"
        in controller.hipwan("apply", "-", "--confirm-within", "10m", stdin=WIDER.encode()).stderr
    )
    assert call(controller, "GET", "/revisions").json["items"][0]["confirm_by"]
    assert call(controller, "PUT", "/switches/iowa", {}).status == 409
    assert call(controller, "PUT", "/intent", WIDER).json["probation"]["falls_back_to"] == revision
    assert controller.hipwan("confirm").stdout == f"Confirmed revision {revision + 1}.\n"

    assert call(controller, "PUT", "/switches/iowa?confirm_within=1h", {}).status == 200
    assert call(controller, "POST", f"/revisions/{revision}/rollback").json["changed"]
    assert call(controller, "GET", "/probation").json == {"probation": None}


def test_unconfirmed_revision_is_undone_after_a_restart(controller, revision):
    assert call(controller, "PUT", "/intent?confirm_within=1h", WIDER).status == 200
    controller.stop()
    sql(controller, "UPDATE probations SET deadline = '2001-01-01 00:00:00.000000'")
    controller.start()
    wait_until(lambda: controller.status()["revision"] == revision + 2, "the revert")
    assert exported(controller) == PLANT
    assert "too late" in call(controller, "POST", "/confirm").json["detail"]


def test_apply_whose_answer_is_lost_says_that_it_may_have_been_made(controller):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(controller.data / "server.pem")
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(30)
        url = f"https://127.0.0.1:{listener.getsockname()[1]}"
        applying = pool.submit(controller.hipwan, "apply", "-", stdin=PLANT.encode(), HIPWAN_URL=url)
        with tls.wrap_socket(listener.accept()[0], server_side=True) as peer, peer.makefile("rb") as request:
            assert any(b"interface" in line for line in request)
    assert "may have been carried out" in applying.result().stderr
    refused = controller.hipwan("apply", "-", stdin=PLANT.encode(), HIPWAN_URL=url)
    assert "`hipwan serve` is running" in refused.stderr


def test_parts_take_json_numbers_and_booleans_and_keep_comments(controller, revision):
    ports = [{"switch": "ohio", "interface": "lan0", "vlan": 20}]
    assert call(controller, "PUT", "/networks/cameras", {"isolate_spokes": True, "ports": ports}).json[
        "changed"
    ]
    assert exported(controller).startswith(PLANT + "  cameras:\n")
    assert call(controller, "GET", "/networks/cameras/ports").json == [ports[0] | {"vlan": "20"}]
    page = call(controller, "GET", "/networks?limit=1").json
    assert ([item["name"] for item in page["items"]], page["total"]) == (["cameras"], 2)
    assert call(controller, "DELETE", "/networks/cameras").json["revision"] == revision + 2
    assert exported(controller) == PLANT


def test_problem_is_placed_within_the_part_or_outside_it(controller, revision):
    bad = call(controller, "PUT", "/networks/plant/mac_acl", {"rules": [{"action": "deny", "src": "zz"}]})
    assert (bad.status, bad.json["problems"][0]["relative_path"]) == (422, ["rules", 0, "src"])
    [in_use] = call(controller, "DELETE", "/switches/ohio").json["problems"]
    assert (in_use["path"][:3], in_use["relative_path"]) == (["networks", "plant", "ports"], None)


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("PUT", "/networks/plnat/ports", [], 404),
        ("GET", "/networks/plant/ip_acl", None, 404),
        ("DELETE", "/switches/iowa", None, 404),
        ("PUT", "/switches/%3C%3C", {}, 422),
        ("PUT", "/firewall", "", 422),
        ("PUT", "/firewall?message=%1B", {}, 400),
        ("PUT", "/firewall?confirm_within=0s", {}, 400),
        ("GET", f"/revisions/{10**30}", None, 404),
    ],
)
def test_bad_request_is_refused(controller, revision, method, path, body, status):
    assert call(controller, method, path, body).status == status


def test_openapi_describes_bodies_by_the_schema_of_the_file(controller):
    answer = call(controller, "GET", "/openapi.json")
    schemas = answer.json["components"]["schemas"]
    assert set(re.findall(r'#/components/schemas/([^"]+)', answer.body.decode())) <= set(schemas)
    assert {"type": "integer"} in schemas["PortEntry"]["properties"]["mac_limit"]["anyOf"]


@pytest.mark.parametrize(
    ("method", "path", "body", "cause"),
    [
        ("POST", "/switches/utah/revoke?dry_run=true", None, '"dry_run"; this route takes none'),
        ("POST", "/switches/utah/replace?dry_run=true", None, '"dry_run"; this route takes none'),
        ("POST", "/switches/utah/revoke", {"dry_run": True}, "takes no body"),
        ("POST", "/revisions/0/rollback", {"dry_run": True}, "takes no body"),
        ("DELETE", "/networks/plant/ports", [{"switch": "ohio"}], "takes no body"),
        ("DELETE", "/networks/plant?dry-run=true", None, 'did you mean "dry_run"?'),
        ("DELETE", "/networks/plant?dry_run=false&dry_run=true", None, '"dry_run" is given twice'),
        ("POST", "/api-tokens", '{"name": "a", "role": "viewer", "role": "admin"}', '"role" is given twice'),
        ("POST", "/switches/utah/tokens", '{"expires": "1h", "expires": "9d"}', '"expires" is given twice'),
        ("GET", "/intent?revision=0", None, '"revision"; this route takes none'),
    ],
)
def test_option_that_would_not_be_heeded_stops_the_request(controller, revision, method, path, body, cause):
    before = sql(controller, "SELECT * FROM audit")
    answer = call(controller, method, path, body)
    assert (answer.status, cause in answer.json.get("detail", "")) == (422, True), answer.body
    assert sql(controller, "SELECT * FROM audit") == before


def test_empty_object_counts_as_no_body(controller, revision):
    assert call(controller, "POST", "/confirm", {}).json == {"revision": revision, "changed": False}
