"""`hipwan serve` as a process: its first start, its restarts, and its refusals to start."""

import os
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from hipwan_channel import DropCounters, EnrolmentToken
from tests.serving import Device, Served
from tests.waiting import wait_until
from tests.web.agent import online


def refusal(command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    return done.stderr.splitlines()[-1]


def test_first_start_leaves_credentials_for_the_owner_alone(shared):
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in shared.data.iterdir()}
    assert {name for name, mode in modes.items() if mode != 0o600} <= {"ca.pem", "hipwan.db-journal"}
    assert list(shared.environment) == ["HIPWAN_URL", "HIPWAN_TOKEN", "HIPWAN_CA"]
    assert str(shared.data / "admin-password") in shared.log
    assert str(shared.data / "admin.env") in shared.log


def test_no_secret_is_stored_or_logged(shared):
    shared.apply("switches: {ohio}")
    enrolment_secret = EnrolmentToken.parse(shared.token("ohio")).secret
    kept = (shared.data / "hipwan.db").read_bytes() + shared.log.encode()
    for secret in (shared.password, shared.environment["HIPWAN_TOKEN"], enrolment_secret):
        assert secret.encode() not in kept


def test_restart_keeps_intent_credentials_enrolments_and_last_sightings(tmp_path):
    folder = tmp_path / "it's 100% a folder?"
    folder.mkdir()
    controller, device = Served(folder), Device()
    controller.start("--advertise", "old.example.net")
    try:
        controller.apply("switches: {ohio}")
        reply = controller.enrol("ohio", device)
        with online(controller, device, reply) as report:
            report(revision=1, drops=DropCounters(replayed=3, spoofed=4))
            wait_until(lambda: controller.switch("ohio")["drops"]["replayed"], "the report")
            before, token = controller.switch("ohio"), controller.environment["HIPWAN_TOKEN"]
            with socket.create_connection(("127.0.0.1", controller.web_port)):
                assert controller.stop() == 0

        controller.web_port = 0
        controller.start("--advertise", "New.example.net")
        assert controller.switch("ohio") == before | {"online": False}
        assert before["drops"]["spoofed"] == 4
        assert (before["address"], before["version"]) == ("127.0.0.1", "9.8.7")
        assert controller.environment["HIPWAN_TOKEN"] == token
        assert controller.hipwan("status").returncode == 0
        for name in ("new.example.net", "localhost"):
            plain = socket.create_connection(("127.0.0.1", controller.web_port))
            controller.tls.wrap_socket(plain, server_hostname=name).close()
        with online(controller, device, reply):
            assert controller.switch("ohio")["online"]
    finally:
        controller.stop()

    (controller.data / "ca.key").unlink()
    assert "ca.key is missing" in refusal(controller.command())
    assert "Traceback" not in controller.log


def test_killed_controller_has_what_it_acknowledged_and_admin_can_be_reset(served):
    old_token, old_password = served.environment["HIPWAN_TOKEN"], served.password
    revision = served.apply("switches: {ohio}")
    served.stop(signal.SIGKILL)
    (served.data / "admin.env").unlink()

    served.start("--reset-admin")
    assert served.status()["revision"] == revision
    assert served.password != old_password
    assert "does not accept HIPWAN_TOKEN" in served.hipwan("status", HIPWAN_TOKEN=old_token).stderr


def test_signal_ends_the_controller_whichever_thread_receives_it(served):
    pid = served.process.pid
    # Linux offers a signal first to the thread whose ID it was sent to.
    lasting_thread = min(
        int(task.name) for task in Path(f"/proc/{pid}/task").iterdir() if int(task.name) != pid
    )
    os.kill(lasting_thread, signal.SIGTERM)
    assert served.process.wait(timeout=60) == 0


def test_second_controller_on_one_folder_is_refused(shared):
    assert "another controller is running" in refusal(Served(shared.data.parent).command())


@pytest.mark.parametrize("port", ["web_port", "channel_port"])
def test_port_in_use_is_named(shared, tmp_path, port):
    second = Served(tmp_path)
    setattr(second, port, getattr(shared, port))
    line = refusal(second.command())
    assert "Address already in use" in line
    assert str(getattr(shared, port)) in line


@pytest.mark.parametrize(
    "option", [("--advertise", "host:8443"), ("--advertise", "0.0.0.0"), ("--web-listen", "127.0.0.1:99999")]
)
def test_bad_address_is_refused_before_anything_is_made(tmp_path, option):
    controller = Served(tmp_path)
    assert option[0] in refusal(controller.command(*option))
    assert not controller.data.exists()


def test_missing_extra_is_named(tmp_path):
    script = "import sys, hipwan_cli; sys.modules['sqlalchemy'] = None; hipwan_cli.main()"
    line = refusal([sys.executable, "-c", script, *Served(tmp_path).command()[1:]])
    assert "pip install '.[controller]'" in line
