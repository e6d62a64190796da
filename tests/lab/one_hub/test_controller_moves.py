"""The controller dies or moves under traffic. The second machine is the node `wan`."""

import json
import shutil
import signal
import threading
from contextlib import contextmanager, suppress
from http.client import HTTPException
from itertools import count

from hipwan_lab import _power, _rest
from hipwan_lab._bench.postgres import Postgres
from hipwan_lab._error import LabError
from hipwan_lab._layout import GATEWAY_NUMBER, WAN, WEB_PORT, address_on
from tests.lab.running import DEMO, PATIENCE
from tests.lab.traffic import Pings, reach
from tests.waiting import wait_until

SCADA = "198.18.0.2"
SECOND = str(address_on(WAN, GATEWAY_NUMBER, 4))


class Machine:
    def __init__(self, lab, node, address):
        self.data = lab.lab.disk(node) / "data"
        self._lab, self._node, self._address = lab, node, address
        self._credentials = lab.lab.credentials(WEB_PORT) | {"HIPWAN_CA": str(self.data / "ca.pem")}

    def hipwan(self, *words):
        return json.loads(self._lab.run(self._node, "hipwan", *words, "--data", self.data, "--json"))

    def serve(self, *options):
        command = ["hipwan", "serve", f"--data={self.data}", f"--advertise={self._address}", *options]
        self._lab.lab.spawn(self._node, command, "controller.log")

    def end(self):
        _power.end_program(self._lab.lab, self._node, "hipwan serve", signal.SIGKILL)

    def call(self, method, path, body=None):
        with self._lab.inside(self._node):
            return _rest.request(self._credentials, method, path, body)

    def await_fleet(self):
        """Return the status, once this controller leads and every switch follows it."""

        def followed():
            with suppress(OSError, LabError):
                status = self.call("GET", "status")
                if all(s["online"] and s["revision"] == status["revision"] for s in status["switches"]):
                    return status
            return None

        return wait_until(followed, f"every switch to follow the controller in {self._node}", PATIENCE)


@contextmanager
def changing(machine):
    """Yield the changes that it has acknowledged, by revision, and keep making more until it is gone."""
    acknowledged, stopping = {}, threading.Event()

    def keep_changing():
        with suppress(OSError, HTTPException):
            for number in count():
                text = DEMO.read_text().replace("role: hub", f"role: hub, description: change {number}")
                acknowledged[machine.call("PUT", "intent", text.encode())["revision"]] = text
                if stopping.wait(0.02):
                    return

    (changer := threading.Thread(target=keep_changing)).start()
    try:
        yield acknowledged
    finally:
        stopping.set()
        changer.join()


def test_killed_leader_and_a_restore_on_an_empty_machine_lose_no_packet_change_or_enrolment(lab):
    first, second = Machine(lab, "controller", lab.address("controller")), Machine(lab, WAN, SECOND)
    backup = lab.lab.disk(WAN) / "backup"
    reach(lab, "plc", SCADA)
    hits = {switch["name"]: switch["hit"] for switch in lab.status()["switches"]}
    enrolments = first.call("GET", "audit?action=switch.enroll")

    with Postgres("fsync=off") as postgres, Pings(lab, "plc", SCADA, rate=100) as pings:
        database = f"--database={postgres.url('postgres')}"
        assert first.hipwan("backup", backup)["enrolled"] == len(hits)
        first.end()
        second.hipwan("restore", backup, database)
        try:
            first.serve(database)
            first.await_fleet()
            second.serve(database)
            for switch in hits:
                data = lab.lab.disk(switch) / "data"
                wait_until(
                    lambda d=data: SECOND in known_in(d), f"{switch} to learn of the standby", PATIENCE
                )

            with changing(first) as acknowledged:
                wait_until(lambda: len(acknowledged) >= 5, "some changes", PATIENCE)
                first.end()
            assert second.await_fleet()["revision"] >= max(acknowledged)
            assert {n: second.call("GET", f"revisions/{n}")["text"] for n in acknowledged} == acknowledged
            second.call("PUT", "intent", DEMO.read_bytes())
            revision = second.await_fleet()["revision"]
        finally:
            second.hipwan("backup", backup, database, "--overwrite")
            second.end()
            first.end()
            for machine in (first, second):
                shutil.rmtree(machine.data)
            first.hipwan("restore", backup)
            lab.start_controller()
        lab.settle()
        assert pings.lost() == []

    status = lab.status()
    assert ({s["name"]: s["hit"] for s in status["switches"]}, status["revision"]) == (hits, revision)
    assert first.call("GET", "audit?action=switch.enroll") == enrolments
    assert "Traceback" not in lab.log(WAN, "controller.log")


def known_in(data):
    with suppress(FileNotFoundError):
        return (data / "controllers.json").read_text()
    return ""
