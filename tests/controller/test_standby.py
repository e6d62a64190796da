"""Two controllers on one real PostgreSQL."""

import json
import re
import select
import shutil
import signal
import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from sqlalchemy import text

from hipwan_channel import CA_PATH, EnrolmentToken
from hipwan_controller._fence import Fence
from hipwan_controller._store import lease as leases
from hipwan_controller._store import postgres as locks
from hipwan_controller._store.database import Database
from hipwan_controller._store.engines import locate, open_engine
from hipwan_controller._store.lease import Lease
from hipwan_controller.service import ConflictError, Controller, Seat, StartError, StoreError, UnknownError
from hipwan_lab._bench.postgres import Relay
from tests.databases import contents, writing
from tests.in_process import settings_in
from tests.serving import Device, Served
from tests.waiting import wait_until
from tests.web.agent import connected

LEASE = 3.0
END_LEADER = "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' AND objid = 1"


@pytest.fixture(autouse=True)
def short_lease(monkeypatch):
    monkeypatch.setattr(leases, "LEASE", LEASE)


class Pair:
    def __init__(self, server, name, folder, stack):
        self.name = name
        self.url = server.url(self.name)
        self.data = folder / "one"
        self._stack = stack

    def seat(self, name, **more):
        """All but the first get its CA."""
        if (folder := self.data.with_name(name)) != self.data and not folder.exists():
            copy_ca(self.data, folder)
        settings = settings_in(
            folder, **{"database": self.url, "advertised": (f"{name}.example.net",)} | more
        )
        seat = self._stack.enter_context(Seat(settings))
        seat.settle(web_port=8443)
        return seat


@pytest.fixture
def pair(postgres, blank, tmp_path):
    with ExitStack() as stack:
        yield Pair(postgres, blank, tmp_path, stack)


def copy_ca(source, target):
    target.mkdir(parents=True)
    for name in ("ca.pem", "ca.key"):
        shutil.copy(source / name, target)


@contextmanager
def leading(seat):
    wait_until(lambda: seat.take_over(0.1), "the lock")
    with Controller(seat.settings, seat) as controller:
        controller.start(web_port=8443)
        yield controller
    seat.step_down()


def apply(controller, switches):
    return controller.apply(f"switches: {{{switches}}}".encode(), "plant.yaml", author="ops").revision


def token(controller):
    return controller.issue_token("ohio", timedelta(1), author="ops").token


def is_hung_up(channel):
    watch = select.poll()
    watch.register(channel._tls, select.POLLRDHUP)
    return bool(watch.poll(0))


def test_of_first_starts_that_race_one_makes_the_schema_and_the_ca(pair, tmp_path):
    together, folders = threading.Barrier(3), [tmp_path / name for name in "abc"]

    def start(folder):
        together.wait()
        try:
            return Seat(settings_in(folder, database=pair.url))
        except StartError as error:
            return str(error)

    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(start, folders))
    [winner] = [each for each in outcomes if isinstance(each, Seat)]
    with winner:
        assert winner.leads
    assert sum("is missing, and this database has a CA; copy ca.pem" in str(each) for each in outcomes) == 2
    assert [folder for folder in folders if (folder / "ca.key").exists()] == [winner.folder.path]


def test_controller_is_refused_with_another_ca_or_without_its_database(pair, tmp_path):
    first = pair.seat("one")
    with Seat(settings_in(tmp_path / "other")):
        pass
    with pytest.raises(StartError, match="is not the one of this database"):
        pair.seat("other")
    with pytest.raises(StartError, match="another controller leads, so this one cannot reset admin"):
        pair.seat("two", reset_admin=True)
    first.__exit__()
    with pytest.raises(StartError, match="is not the one of this database"):
        pair.seat("other")
    with pytest.raises(StartError, match=r"store is postgresql://hipwan@/store.*; give --database"):
        pair.seat("one", database=None)


def test_standby_learns_at_once_that_a_port_is_taken_and_gives_up_under_a_newer_leader(pair):
    pair.seat("one")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(StartError, match="already in use"):
        pair.seat("two", channel_port=taken.getsockname()[1])
    standby = pair.seat("three")
    with writing(pair.url) as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StartError, match="newer release"):
        standby.take_over(30)


def test_tokens_and_switches_get_every_name_until_it_is_retired(pair, monkeypatch):
    both = ("one.example.net", "two.example.net")
    first = pair.seat("one")
    with leading(first) as controller:
        apply(controller, "ohio")
        second = pair.seat("two")
        wait_until(lambda: controller._core.desired.controllers == both, "the standby's name")
        assert EnrolmentToken.parse(token(controller)).hosts == both
        assert [each.state for each in controller.roster.read().names] == ["leader", "standby"]
        assert b"hipwan_standbys 1.0" in controller.metrics()
        assert second.leader_urls == ["https://one.example.net:8443"]
        with pytest.raises(ConflictError, match="the standby advertises"):
            controller.roster.retire(both[1], author="ops")

    monkeypatch.setattr(Lease, "outlast_predecessor", lambda _: pytest.fail("the leader had said goodbye"))
    with leading(second) as controller:
        assert controller._core.desired.controllers == both
        assert EnrolmentToken.parse(token(controller)).hosts == both[::-1]
        first.__exit__()
        wait_until(lambda: controller.roster.read().names[0].state == "absent", "the first to be missed")
        controller.roster.retire(both[0], author="ops")
        assert (
            controller._core.desired.controllers == EnrolmentToken.parse(token(controller)).hosts == both[1:]
        )
        with pytest.raises(UnknownError):
            controller.roster.retire(both[0], author="ops")


def test_leader_that_never_hears_of_its_fall_has_dropped_its_switches_before_the_other_leads(pair, postgres):
    device, alarms = Device(), []
    with Relay(postgres) as path, leading(pair.seat("one", database=path.url(pair.name))) as old:
        standby, old.alarms._forward = pair.seat("two"), alarms.append
        revision = apply(old, "ohio")
        reply = old.enrol(device.request(token(old)))
        with connected(pair, device, reply) as channel, ThreadPoolExecutor() as pool:
            path.is_cut = True
            stuck = pool.submit(apply, old, "utah")
            postgres.sql(END_LEADER)
            with leading(standby) as new:
                assert is_hung_up(channel)
                path.is_cut = False
                assert isinstance(stuck.exception(60), StoreError)
                assert (new.status().revision, new.status().switches[0].enrolled) == (revision, True)
                assert new.export().revision == revision
    assert "offline" not in [alarm.kind for alarm in alarms]


def test_server_refuses_the_write_of_a_leader_that_still_trusts_its_lease(pair, postgres, monkeypatch):
    monkeypatch.setattr(leases, "LEASE", 600)
    engine = open_engine(locate(pair.url), "test")
    with engine.connect() as session:
        lease = Lease(locks.try_to_lead(session), leases.now())
        with closing(Database(pair.url, lease)) as database:
            with database.writing() as allowed:
                assert allowed.scalar(text("SHOW synchronous_commit")) == "on"
            before = contents(pair.url)
            session.execute(text("SELECT pg_advisory_unlock_all()"))
            with pytest.raises(StoreError, match="no longer leads"), database.writing() as late:
                late.execute(text("DELETE FROM secrets"))
    engine.dispose()
    assert not lease.holds()
    assert contents(pair.url) == before


def test_open_transaction_of_the_last_leader_neither_holds_up_the_next_nor_commits(
    pair, postgres, monkeypatch
):
    old, new = pair.seat("one"), pair.seat("two")
    # As if it were frozen.
    monkeypatch.setattr(old.lease, "_on_end", [])

    def write():
        with old.database.writing() as session:
            session.execute(text("DELETE FROM secrets"))
            postgres.sql(f"{END_LEADER} AND pid = {old.lease.holder[0]}")
            assert new.take_over(30)

    with pytest.raises(StoreError):
        write()
    assert contents(pair.url)["secrets"]


def test_change_whose_confirmation_is_lost_makes_the_leader_read_everything_anew(pair, postgres):
    class Forgetful(Relay):
        writer, is_armed = None, True

        def carry(self, data, to):
            if b"utah" in data and to.family == socket.AF_UNIX:
                self.writer = self._partners[to]
            if self.is_armed and to is self.writer and b"COMMIT\0" in data:
                self.is_armed = False
                raise ConnectionResetError
            to.sendall(data)

    with Forgetful(postgres) as path:
        seat = pair.seat("one", database=path.url(pair.name))
        with leading(seat) as controller:
            with pytest.raises(StoreError, match="may have kept it"):
                apply(controller, "utah")
            assert not seat.leads
        wait_until(lambda: seat.take_over(0.1), "the lock")
        with Controller(seat.settings, seat) as controller:
            assert list(controller.intent.switches) == ["utah"]


def test_nothing_is_sent_once_the_lease_is_out_even_before_any_thread_has_noticed():
    lease = SimpleNamespace(holds=lambda: True, on_end=lambda _: None)
    with closing(Fence(lease)) as fence:
        listener = fence.guard(socket.create_server(("127.0.0.1", 0)))
        with socket.create_connection(listener.getsockname()) as switch:
            ours, _ = listener.accept()
            ours.send(b"in time")
            lease.holds = lambda: False
            for send in (lambda: ours.send(b"late"), lambda: ours.sendmsg([b"late"])):
                with pytest.raises(ConnectionAbortedError):
                    send()
            assert switch.recv(99) == b"in time"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://nobody:hush-hush@/x?host={folder}", "password authentication failed"),
        ("postgres://nobody@/x?host={folder}&password=hush-hush", "password authentication failed"),
        ("postgresql://hipwan:hush-hush@/x?host={folder}", 'database "x" does not exist'),
        ("postgresql://hipwan:hush-hush@/x?host={folder}/none", "No such file"),
        ("postgresql://nobody:pa@hush-hush@/x?host={folder}", "write that as %40"),
        ("postgresql:///x?host={folder}&password=pa@hush-hush", "%40|does not exist|authentication"),
        ("postgresql://nobody:hush-hush/x", "not a database URL"),
        ("postgresql+asyncpg://nobody:hush-hush@/x?host={folder}", "driver"),
    ],
)
def test_unusable_url_is_refused_with_its_cause_and_without_its_password(postgres, tmp_path, url, cause):
    settings = settings_in(tmp_path, database=url.format(folder=postgres.folder))
    with pytest.raises(StartError, match=cause) as refusal:
        Seat(settings)
    assert "hush" not in f"{refusal.value} {settings}"


def test_missing_driver_is_named(pair, monkeypatch):
    for driver in ("psycopg", "psycopg2"):
        monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(StartError, match=r"python3-psycopg.*\[postgres\]"):
        pair.seat("one")


class Hasty(Served):
    def command(self, *options):
        script = f"from hipwan_controller._store import lease; lease.LEASE = {LEASE}; import hipwan_cli as c"
        return [sys.executable, "-c", f"{script}; c.main()", *super().command(*options)[1:]]

    def health(self):
        return self.request("GET", "/healthz", anonymous=True)

    def log_in(self):
        """Return the cookie."""
        page = self.request("GET", "/login", anonymous=True)
        csrf = re.search(r'name="csrf_token" value="(.*?)"', page.body.decode())[1]
        headers = {
            "Cookie": page.headers["Set-Cookie"].partition(";")[0],
            "Content-Type": "application/x-www-form-urlencoded",
            "Referer": f"{self.url}/login",
        }
        form = urlencode({"csrf_token": csrf, "username": "admin", "password": self.password})
        return self.request("POST", "/login", form, headers=headers).headers["Set-Cookie"].partition(";")[0]


def test_pair_outlasts_a_frozen_leader_and_a_crash_of_the_database(postgres, blank, tmp_path, monkeypatch):
    postgres.sql("CREATE ROLE plant LOGIN PASSWORD 'hush-hush'")
    monkeypatch.setenv("HIPWAN_DATABASE", postgres.url(blank, "plant:hush-hush"))
    one, two, device = Hasty(tmp_path), Hasty(tmp_path / "two"), Device()
    with ExitStack() as stack:
        stack.enter_context(one)
        copy_ca(one.data, two.data)
        shutil.copy(one.data / "admin.env", two.data)
        stack.enter_context(two)
        cookie = one.log_in()

        assert two.environment["HIPWAN_URL"] == two.url
        waiting = {"healthy": False, "store": True, "live": False, "standby": True, "leader": [one.url]}
        assert (two.health().status, two.health().json) == (503, waiting)
        for path in (CA_PATH, "/api/v1/status", "/"):
            answer = two.request("GET", path)
            assert (answer.status, f"ask the leader, at {one.url}" in answer.body.decode()) == (503, True)
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", two.channel_port))
        assert json.loads(two.hipwan("apply", "-", "--json", stdin=b"switches: {ohio}").stdout)["changed"]

        with connected(one, device, one.enrol("ohio", device)) as channel:
            one.process.send_signal(signal.SIGSTOP)
            stack.callback(one.process.send_signal, signal.SIGCONT)
            shown = two.hipwan("controllers", HIPWAN_URL=f"{two.url}, {one.url}")
            assert "leader" in shown.stdout, shown.stderr
            assert two.switch("ohio")["enrolled"]
            assert two.request("GET", "/", headers={"Cookie": cookie}, anonymous=True).status == 200
            assert two.apply("switches: {ohio, utah}") == 2
            one.process.send_signal(signal.SIGCONT)
            wait_until(lambda: is_hung_up(channel), "the old leader to hang up")
        wait_until(lambda: one.health().json["leader"] == [two.url], "the old leader to stand by")

        postgres.stop()
        try:
            wait_until(lambda: not any(c.health().json["store"] for c in (one, two)), "both to stand by")
        finally:
            postgres.start()
        [leader] = wait_until(lambda: [c for c in (one, two) if c.health().status == 200], "a leader", 90)
        assert leader.status()["revision"] == 2
        assert [one.stop(), two.stop()] == [0, 0]
    assert not re.search("Traceback|hush", one.log + two.log + (one.data / "database").read_text())
