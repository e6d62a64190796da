"""The REST interface and the HTTPS server under it."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import pytest

from hipwan_channel import CA_PATH, ENROL_PATH

INTENT = "/api/v1/intent"
TOKENS = "/api/v1/switches/ohio/tokens"
PLANT = "# Café\r\nswitches:\r\n  east: {role: hub}\r\n  ohio:\r\n"


def connect(controller):
    return socket.create_connection(("127.0.0.1", controller.web_port), timeout=60)


def connect_tls(controller):
    return controller.tls.wrap_socket(connect(controller), server_hostname="localhost")


def test_openapi_refers_only_to_schemas_that_it_has(shared):
    answer = shared.request("GET", "/api/v1/openapi.json")
    wanted = set(re.findall(r'"\$ref": ?"(.*?)"', answer.body.decode()))
    assert "#/components/schemas/Status" in wanted
    assert wanted <= {f"#/components/schemas/{name}" for name in answer.json["components"]["schemas"]}


def test_applied_file_comes_back_as_written_and_changes_nothing_again(shared):
    before = shared.apply("switches: {}")
    assert shared.request("PUT", INTENT, PLANT.encode("utf-16")).json == {
        "revision": before + 1,
        "changed": True,
        "warnings": [],
    }

    exported = shared.request("GET", INTENT)
    as_json = shared.request("GET", INTENT, headers={"Accept": "application/json"})
    assert (exported.body.decode(), exported.headers["Hipwan-Revision"]) == (PLANT, str(before + 1))
    assert as_json.json == {"switches": {"east": {"role": "hub"}, "ohio": None}}
    # What curl calls the body unless it is told otherwise.
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    for body in (exported.body, as_json.body):
        assert shared.request("PUT", INTENT, body, headers=form).json == {
            "revision": before + 1,
            "changed": False,
            "warnings": [],
        }


def test_status_shows_the_intent_before_any_switch_has_enrolled(shared):
    revision = shared.apply(PLANT)
    status = shared.status()
    assert status["revision"] == revision
    assert [(tunnel["a"], tunnel["b"]) for tunnel in status["tunnels"]] == [("east", "ohio")]
    assert status["switches"][1] == {
        "name": "ohio",
        "role": "spoke",
        "description": "",
        "hubs": ["east"],
        **dict.fromkeys(["enrolled", "online", "drained", "revoked", "held"], False),
        "active_hub": None,
        **dict.fromkeys(["hit", "last_seen", "address", "revision", "datapath", "version", "drops"]),
    }


def test_bad_file_gets_its_line_and_cause_and_changes_nothing(shared):
    revision = shared.apply(PLANT)
    answer = shared.request("PUT", f"{INTENT}?filename=plant.yaml", b"switches:\n  utah: {rol: hub}")

    message = 'unknown key "rol"; did you mean "role"?'
    assert answer.headers["Content-Type"] == "application/problem+json"
    assert (answer.status, answer.json["detail"]) == (422, f"plant.yaml:2: {message}")
    assert answer.json["problems"] == [
        {"filename": "plant.yaml", "line": 2, "message": message, "path": ["switches", "utah", "rol"]}
    ]
    assert (shared.status()["revision"], shared.request("GET", INTENT).body.decode()) == (revision, PLANT)


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 99\r\n\r\nswitches: {east}\n",
        b"Transfer-Encoding: chunked\r\n\r\n11\r\nswitches: {east}\n\r\n",
        b"Transfer-Encoding: chunked\r\n\r\n99\r\nswitches: {east}\n",
    ],
)
def test_upload_that_breaks_off_changes_nothing(shared, rest):
    revision = shared.apply(PLANT)
    head = (
        f"PUT {INTENT} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {shared.environment['HIPWAN_TOKEN']}\r\n"
    )
    with connect_tls(shared) as connection:
        connection.sendall(head.encode() + rest)
        socket.socket.shutdown(connection, socket.SHUT_WR)
        with suppress(OSError):
            connection.recv(1)
    assert shared.apply(PLANT) == revision


def test_simultaneous_changes_each_get_a_revision_and_the_last_is_in_force(shared):
    before = shared.apply("switches: {}")
    with ThreadPoolExecutor(8) as pool:
        revisions = list(pool.map(shared.apply, [f"switches: {{h: {{role: hub}}, s{n}}}" for n in range(8)]))

    assert sorted(revisions) == list(range(before + 1, before + 9))
    assert [tunnel["b"] for tunnel in shared.status()["tunnels"]] == [f"s{revisions.index(before + 8)}"]


@pytest.mark.parametrize(("body", "days"), [(None, 30), ('{"expires": "48h"}', 2)])
def test_token_lasts_as_long_as_asked(shared, body, days):
    shared.apply(PLANT)
    expiry = datetime.fromisoformat(shared.request("POST", TOKENS, body).json["expires_at"])
    assert abs(expiry - datetime.now(UTC) - timedelta(days=days)) < timedelta(minutes=10)


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "cause"),
    [
        ("POST", "/api/v1/switches/ohoi/tokens", None, 404, 'did you mean "ohio"?'),
        ("POST", TOKENS, json.dumps({"expires": "soon"}), 422, "as in 30d"),
        ("POST", TOKENS, json.dumps({"expires": "99999999d"}), 422, "to 365d"),
        ("POST", TOKENS, json.dumps({"expire": "1h"}), 422, "expire:"),
        ("POST", TOKENS, "{", 422, "Invalid JSON"),
        ("PUT", f"{INTENT}?dryrun=1", "switches: {}", 422, "dryrun"),
        ("PUT", INTENT, None, 422, "the file is empty"),
        pytest.param("PUT", INTENT, "#" * (5 << 20), 422, "larger than 4 MiB", id="large file"),
        pytest.param("POST", ENROL_PATH, "#" * (1 << 20), 413, "too large", id="large enrolment"),
        ("DELETE", INTENT, None, 405, "Not Allowed"),
        ("GET", "/api/v1/nothing", None, 404, "nothing at this address"),
    ],
)
def test_every_refusal_is_a_problem_document(shared, method, path, body, status, cause):
    shared.apply(PLANT)
    answer = shared.request(method, path, body)
    assert answer.headers["Content-Type"] == "application/problem+json"
    assert (answer.status, answer.json["status"]) == (status, status)
    assert cause in answer.json["detail"]


def test_stalled_connections_hold_up_no_one(shared):
    with ExitStack() as stalled:
        # More than the server attends to at once. It makes room by dropping the oldest.
        for _ in range(270):
            stalled.enter_context(connect(shared))
        silent = stalled.enter_context(connect(shared))
        stalled.enter_context(connect(shared)).sendall(b"\x16\x03\x01")
        for _ in range(12):
            stalled.enter_context(connect_tls(shared)).sendall(b"GET / HTTP/1.1\r\nHo")

        assert "revision" in shared.status()
        # The server has not got here by waiting for them to time out: this one can still have its turn.
        with shared.tls.wrap_socket(silent, server_hostname="localhost") as late:
            late.sendall(f"GET {CA_PATH} HTTP/1.0\r\n\r\n".encode())
            assert b" 200 " in late.recv(100)


def test_plain_http_is_told_to_use_https(shared):
    with connect(shared) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
        assert b"https://" in connection.recv(1000)
