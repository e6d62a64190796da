"""The history of alarms, the webhook and the health check, over a real live loop."""

import hmac
import json
import queue
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from hipwan_controller._monitoring import alarm_history, health
from hipwan_controller._monitoring.outbox import Outbox
from hipwan_controller._monitoring.webhook import Webhook
from hipwan_controller.service import AlarmFilter, Controller, Principal, StartError, UserRole
from tests.in_process import settings_in
from tests.serving import Device
from tests.waiting import wait_until
from tests.web.agent import online


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.heard.put(
            (self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0)))
        )
        self.send_response(self.server.answers.pop(0) if self.server.answers else 204)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_arguments):
        pass


@pytest.fixture
def receiver():
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.heard, server.answers = queue.Queue(), []
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


@contextmanager
def running(folder, intent=b"switches: {ohio}", **more):
    with Controller(settings_in(folder, **more)) as controller:
        controller.start(web_port=1)
        controller.apply(intent, "plant.yaml", author="admin")
        yield controller


def complain(controller, *messages, kind="port"):
    async def work(fleet):
        fleet.alarms.set("ohio", kind, messages)

    controller._core.runtime.ask(work)


def expect_history(controller, expected, **wanted):
    def history():
        page = controller.alarms.page(AlarmFilter(**wanted), limit=100, offset=0)
        return [(alarm.id, alarm.message, alarm.cleared_at is None) for alarm in reversed(page.items)]

    wait_until(lambda: history() == expected, f"the history to be {expected}", timeout=10)


def test_alarms_keep_their_ids_across_a_restart_and_new_ones_get_new_ids(tmp_path):
    with running(tmp_path) as controller:
        controller.enrol(
            Device().request(controller.issue_token("ohio", timedelta(days=1), author="admin").token)
        )
        complain(controller, "lasts", "heals unseen")
        complain(controller, "gone", kind="offline")
        complain(controller, "lasts", "heals unseen", "brief\ud800")
        complain(controller, "lasts", "heals unseen")
    with running(tmp_path) as controller:
        complain(controller, "lasts", "new")
        assert [(a.id, a.message) for a in controller.status().alarms] == [
            (1, "lasts"),
            (3, "gone"),
            (5, "new"),
        ]
        controller._core.runtime._on_loop(lambda fleet: fleet.alarms.clear_unconfirmed())
        expect_history(controller, [(2, "heals unseen", False), (4, "brief ", False)], active=False)
        expect_history(controller, [(3, "gone", True)], kind="offline", switch="ohio")

        controller.apply(b"switches: {}", "plant.yaml", author="admin")
        expect_history(controller, [], active=True)


def test_switch_that_died_while_the_controller_was_stopped_is_missed_after_its_grace(tmp_path, monkeypatch):
    intent = b"switches: {dead, remote: {link: metered}, back, boxed}"
    devices = {name: Device() for name in ("dead", "remote", "back", "boxed")}
    folder = SimpleNamespace(data=tmp_path / "data")

    def offline():
        return sorted(alarm.switch for alarm in controller.status().alarms if alarm.kind == "offline")

    def connect(name):
        return online(folder, devices[name], replace(replies[name], channel_port=controller.channel_port))

    with ExitStack() as agents, running(folder.data, intent) as controller:
        tokens = {name: controller.issue_token(name, timedelta(days=1), author="admin") for name in devices}
        replies = {name: controller.enrol(devices[name].request(tokens[name].token)) for name in devices}
        for name in ("dead", "remote", "back"):
            agents.enter_context(connect(name))
        wait_until(lambda: sum(switch.online for switch in controller.status().switches) == 3, "the agents")

    monkeypatch.setattr(alarm_history, "_RETURN_GRACE", 0.1)
    with running(folder.data, intent) as controller:
        wait_until(lambda: offline() == ["back", "dead"], "two to be missed")
        with connect("back"):
            wait_until(lambda: offline() == ["dead"], "the return to clear its alarm")
            controller._core.runtime._on_loop(lambda fleet: fleet.miss_absent(metered=True))
            assert offline() == ["dead", "remote"]


def test_old_alarms_are_forgotten_unless_still_raised(tmp_path, monkeypatch):
    monkeypatch.setattr(alarm_history, "_KEPT", 2)
    with running(tmp_path) as controller:
        complain(controller, "lasts", kind="loop")
        for number in range(2, 5):
            complain(controller, str(number))
            expect_history(controller, [(number, str(number), True)], active=True, kind="port")
        expect_history(controller, [(1, "lasts", True), (3, "3", False), (4, "4", True)])


def test_webhook_gets_signed_news_in_order_after_a_failure_and_follows_no_redirect(tmp_path, receiver):
    (tmp_path / "secret").write_text("sesame\n")
    receiver.answers += [503, 200, 302]
    with running(tmp_path / "data", webhook=receiver.url, webhook_secret=tmp_path / "secret") as controller:
        for messages in (["<!channel>"], [], ["last"]):
            complain(controller, *messages)
        heard = [receiver.heard.get(timeout=30) for _ in range(4)]
        assert b'hipwan_outbox_lost_total{to="webhook"} 1.0' in controller.metrics()
        assert controller.webhook_delivery().lost == 1

    for path, headers, body in heard:
        assert path == "/hook"
        assert headers["Hipwan-Signature"] == "sha256=" + hmac.new(b"sesame", body, "sha256").hexdigest()
    news = [json.loads(body) for _, _, body in heard]
    assert [(item["event"], item["alarm"]["id"], item["text"]) for item in news] == [
        *[("alarm.raised", 1, "Alarm at ohio: &lt;!channel&gt;")] * 2,
        ("alarm.cleared", 1, "Cleared at ohio: &lt;!channel&gt;"),
        ("alarm.raised", 2, "Alarm at ohio: last"),
    ]


def test_outbox_keeps_the_newest_and_gives_up_on_each_in_the_end():
    tried = []

    def fail(message):
        tried.append(message)
        raise OSError

    outbox = Outbox("webhook", fail, capacity=2, pauses=[0])
    for message in (b"1", b"2", b"3"):
        outbox.put(message)
    outbox.start()
    wait_until(lambda: outbox.lost == 3, "all to be given up")
    outbox.stop()
    assert tried == [b"2", b"2", b"3", b"3"]


@pytest.mark.parametrize(
    "url", ["localhost/hook", "file:///hook", "https://a:b@localhost/", "http://localhost:x/"]
)
def test_unusable_webhook_is_refused(url):
    with pytest.raises(StartError, match="--webhook"):
        Webhook(url, None)


def test_health_notices_a_stuck_loop_and_a_lost_database(tmp_path, monkeypatch):
    monkeypatch.setattr(health, "_FRESH_FOR", 0)
    with running(tmp_path) as controller:
        assert dict(controller.health()) == {"healthy": True, "store": True, "live": True}
        stuck, release = threading.Event(), threading.Event()
        hold = threading.Thread(
            target=controller._core.runtime._on_loop, args=[lambda _: (stuck.set(), release.wait(30))]
        )
        hold.start()
        stuck.wait(30)
        with monkeypatch.context() as patch:
            patch.setattr(health, "_PATIENCE", 0.1)
            assert dict(controller.health()) == {"healthy": False, "store": True, "live": False}
        release.set()
        (tmp_path / "hipwan.db").unlink()
        assert dict(controller.health()) == {"healthy": False, "store": False, "live": True}


def test_removed_admin_does_not_come_back_at_the_next_start(tmp_path):
    admin = Principal(name="admin", role=UserRole.ADMIN)
    with running(tmp_path) as controller:
        controller.users.add("ann", UserRole.ADMIN, "seven kettles hum", by=admin, now=datetime.now(UTC))
        controller.users.remove("admin", by=admin)
    with running(tmp_path) as controller:
        assert [user.name for user in controller.users.page(by=admin, limit=9, offset=0).items] == ["ann"]
