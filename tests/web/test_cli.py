"""The commands that talk to a running controller."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from hipwan_channel import EnrolmentToken, PortFault
from hipwan_controller._pki import Authority
from tests.serving import Device
from tests.waiting import wait_until
from tests.web.agent import online

PLANT = "# Café\nswitches:\n  east: {role: hub}\n  ohio:\n"


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def failure(done):
    assert (done.returncode != 0, done.stdout) == (True, "")
    [line] = done.stderr.splitlines()
    return line


def test_export_gives_back_what_was_applied_in_any_locale(shared, tmp_path):
    revision = shared.apply("switches: {}") + 1
    file = tmp_path / "plant.yaml"
    file.write_text(PLANT, encoding="utf-8")

    assert shared.hipwan("apply", file).stdout == f"Applied as revision {revision}.\n"
    assert shared.hipwan("export", PYTHONIOENCODING="ascii").stdout == PLANT
    again = shared.hipwan("apply", "-", "--json", stdin=shared.hipwan("export", "--json").stdout.encode())
    assert json.loads(again.stdout) == {"revision": revision, "changed": False, "warnings": []}


def test_bad_file_is_reported_by_its_own_name(shared, tmp_path):
    file = tmp_path / "a & b.yaml"
    file.write_text("switches:\n  ohio: {rol: hub}\n")

    assert failure(shared.hipwan("apply", file)) == f'{file}:2: unknown key "rol"; did you mean "role"?'
    assert json.loads(shared.hipwan("apply", file, "--json").stdout)["problems"][0]["line"] == 2


def test_token_is_alone_on_standard_output(shared):
    shared.apply(PLANT)
    [word] = shared.hipwan("token", "ohio", "--expires", "2h").stdout.split()
    assert EnrolmentToken.parse(word).web_port == shared.web_port


def test_wait_ends_when_enrolled_switches_catch_up_or_names_those_that_lag(shared):
    text = b"switches: {quick, slow, away, unenrolled}"
    revision = shared.apply(text.decode())
    devices = {name: Device() for name in ("quick", "slow", "away")}
    quick, slow, _ = (online(shared, device, shared.enrol(name, device)) for name, device in devices.items())

    with quick as quick_reports, slow as slow_reports, ThreadPoolExecutor() as pool:
        quick_reports(revision=revision)
        slow_reports(revision=revision - 1)
        wait_until(
            lambda: sum(s["revision"] is not None for s in shared.status()["switches"]) == 2, "reports"
        )
        late = shared.hipwan("apply", "-", "--wait", "--timeout", "0", "--json", stdin=text)
        assert late.returncode == 1
        assert json.loads(late.stdout)["lagging"] == ["away", "slow"]
        assert f"away (offline), slow (at revision {revision - 1})" in late.stderr

        waiting = pool.submit(shared.hipwan, "apply", "-", "--wait", stdin=text.replace(b"away, ", b""))
        wait_until(lambda: shared.status()["revision"] == revision + 1, "the apply")
        quick_reports(revision=revision + 1)
        slow_reports(revision=revision + 1)
        assert "Every enrolled switch runs it (2)" in waiting.result().stdout

        newer = shared.hipwan("apply", "-", "--wait", "--timeout", "1", stdin=text)
        assert newer.stderr.startswith(f"0 of 3 switches run revision {revision + 2}.\n")


def test_status_shows_switches_broken_tunnels_and_alarms(shared):
    shared.apply("switches: {core: {role: hub}, mill}")
    device = Device()
    with online(shared, device, shared.enrol("mill", device)) as report:
        report(port_faults=(PortFault(interface="lan7", cause="is gone\x1b[2J"),))
        wait_until(lambda: "lan7" in str(shared.status()["alarms"]), "the alarm")
        text = shared.hipwan("status").stdout
        as_json = json.loads(shared.hipwan("status", "--json").stdout)

    rows = {line.split()[0]: line.split() for line in text.splitlines() if line}
    assert "1 of 2 switches online, 0 of 1 tunnels up" in text
    assert rows["core"][1:4] == ["hub", "not", "enrolled"]
    assert {"online", "127.0.0.1", str(device.identity.hit)} <= set(rows["mill"])
    assert "tunnel core - mill: down" in text
    assert "is gone [2J" in text
    assert [switch["online"] for switch in as_json["switches"]] == [False, True]


def test_loopback_is_never_reached_through_a_proxy(shared, closed_port):
    proxy = f"http://127.0.0.1:{closed_port}"
    assert shared.hipwan("status", https_proxy=proxy, no_proxy="", NO_PROXY="").returncode == 0


def test_controller_of_another_ca_is_not_trusted(shared, tmp_path):
    other = tmp_path / "ca.pem"
    other.write_bytes(Authority.generate().certificate.public_bytes(Encoding.PEM))
    assert "set HIPWAN_CA" in failure(shared.hipwan("status", HIPWAN_CA=str(other)))


@pytest.mark.parametrize(
    ("arguments", "environment", "cause"),
    [
        (["status"], {"HIPWAN_URL": ""}, "HIPWAN_URL is not set; run `. DATA/admin.env`"),
        (["status"], {"HIPWAN_URL": "http://127.0.0.1:{port}"}, "write it as https://HOST:PORT"),
        (["status"], {"HIPWAN_URL": "https://127.0.0.1:{port}"}, "Connection refused; check HIPWAN_URL"),
        (["status"], {"HIPWAN_CA": "missing.pem"}, "cannot use HIPWAN_CA, missing.pem"),
        (["apply", "missing.yaml"], {}, "cannot read missing.yaml: No such file"),
        (["token", "../x"], {}, "cannot be the name of a switch"),
        (["token"], {}, "See `hipwan token --help`"),
    ],
)
def test_failure_is_one_line_with_cause_and_remedy(shared, closed_port, arguments, environment, cause):
    environment = {name: value.format(port=closed_port) for name, value in environment.items()}
    assert cause in failure(shared.hipwan(*arguments, **environment))


def test_commands_load_nothing_of_the_controller():
    script = "import sys, hipwan_cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"hipwan_controller", "hipwan_web", "pydantic", "pyroute2"} & set(loaded.stdout.split())
