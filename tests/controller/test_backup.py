"""Backups, and what a controller keeps when it is killed or its disk is full."""

import ctypes
import json
import os
import shutil
import signal
import sqlite3
import stat
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from http.client import HTTPException
from itertools import count
from pathlib import Path
from zipfile import ZipFile

import pytest

from hipwan_channel import EnrolmentToken
from hipwan_controller._store.database import Database
from hipwan_controller.service import BackupError, Controller, Seat, Terms, back_up, restore
from tests.databases import contents
from tests.in_process import settings_in
from tests.serving import Device, Served
from tests.waiting import wait_until

STORED = Path(__file__).with_name("stored")
CLONE_NEWNS = 0x20000


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A backup of a controller that has stopped, with its folder `data` beside it."""
    folder = tmp_path_factory.mktemp("saved")
    with Controller(settings_in(folder / "data", advertised=("old.example.net",))) as controller:
        controller.start(web_port=8443)
        controller.apply("switches: {ohio, utah}  # Größe".encode(), "plant.yaml", author="ops")
        for name in ("utah", "ohio"):
            controller.enrol(Device().request(controller.issue_token(name, timedelta(1), author="ops").token))
        controller.revoke("utah", author="ops")
    back_up(folder / "data", None, folder / "backup")
    return folder / "backup"


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()} if folder.exists() else {}


def rewritten(source, target, member, change):
    with ZipFile(source) as old, ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    return target


def test_every_row_and_key_survives_the_way_to_either_database_and_back(saved, empty_store, tmp_path):
    original = saved.with_name("data")
    facts = restore(saved, tmp_path / "there", empty_store)
    assert (facts.revision, facts.enrolled, facts.names) == (1, 1, ("old.example.net",))
    assert contents(empty_store) == contents(original / "hipwan.db")

    with pytest.raises(BackupError, match="give --database"):
        back_up(tmp_path / "there", None, tmp_path / "again")
    back_up(tmp_path / "there", empty_store, tmp_path / "again")
    restore(tmp_path / "again", back := tmp_path / "back", None)
    assert contents(back / "hipwan.db") == contents(original / "hipwan.db")
    assert files_in(back) | {"hipwan.db": b""} == files_in(original) | {"hipwan.db": b""}
    secret = [tmp_path / "again", *(file for file in back.iterdir() if file.name != "ca.pem")]
    assert {stat.S_IMODE(file.stat().st_mode) for file in secret} == {0o600}


def test_restored_controller_carries_on_and_is_saved_whole_while_it_changes(saved, empty_store, tmp_path):
    restore(saved, tmp_path / "new", empty_store)
    settings = settings_in(tmp_path / "new", database=empty_store, advertised=("new.example.net",))
    with Controller(settings) as controller, ThreadPoolExecutor() as pool:
        controller.start(web_port=8443)
        api_token = (tmp_path / "new/admin.env").read_text().split("HIPWAN_TOKEN=")[1].split()[0]
        assert controller.api_tokens.bearer_of(api_token, datetime.now(UTC)).name == "admin"
        assert [(s.enrolled, s.revoked) for s in controller.status().switches] == [
            (True, False),
            (False, True),
        ]
        token = controller.issue_token("utah", timedelta(1), author="ops").token
        assert EnrolmentToken.parse(token).hosts[0] == "new.example.net"
        controller.enrol(Device().request(token))

        saving = pool.submit(back_up, tmp_path / "new", empty_store, tmp_path / "live")
        for number in count():
            controller.apply(f"switches: {{s{number}}}".encode(), "plant.yaml", author="ops")
            if saving.done():
                break
    revision = saving.result().revision
    restore(tmp_path / "live", tmp_path / "copy", None)
    rows = contents(tmp_path / "copy/hipwan.db")
    applies = [row for row in rows["audit"] if "intent.apply" in row]
    assert len(rows["revisions"]) == len(rows["documents"]) == len(applies) + 1 == revision + 1


@pytest.mark.parametrize("sample", sorted(STORED.glob("*.sql")), ids=lambda path: path.stem)
def test_backup_leaves_an_older_schema_alone_and_restoring_migrates_it(
    saved, sample, postgres, blank, tmp_path
):
    restore(saved, old := tmp_path / "old", None, keys_only=True)
    with closing(sqlite3.connect(old / "hipwan.db")) as connection:
        # They are of a CA that the folder does not have.
        connection.executescript(sample.read_text() + "DELETE FROM enrolments;")
        with suppress(sqlite3.OperationalError), connection:
            connection.execute("DELETE FROM facts")
    before = files_in(old)
    back_up(old, None, tmp_path / "backup")
    assert files_in(old) == before

    restore(tmp_path / "backup", tmp_path / "new", url := postgres.url(blank))
    Database(old / "hipwan.db").close()
    assert contents(url) | {"secrets": []} == contents(old / "hipwan.db") | {"secrets": [], "probations": []}


def test_revision_that_was_confirmed_after_the_backup_is_not_undone_by_a_restore(tmp_path):
    with Controller(settings_in(tmp_path / "old")) as controller:
        controller.start(web_port=8443)
        terms = Terms(confirm_within=timedelta(hours=1))
        assert controller.changes.apply(b"switches: {ohio}", "plant", author="ops", terms=terms).probation
        back_up(tmp_path / "old", None, tmp_path / "backup")
    restore(tmp_path / "backup", tmp_path / "new", None)
    with Controller(settings_in(tmp_path / "new")) as controller:
        assert (controller.export().revision, controller.changes.probation()) == (1, None)


def test_backup_does_not_replace_the_database_that_it_saves(saved, tmp_path):
    restore(saved, tmp_path / "data", url := f"sqlite:///{tmp_path}/elsewhere.db")
    with pytest.raises(BackupError, match="cannot hold a backup"):
        back_up(tmp_path / "data", url, tmp_path / "elsewhere.db", overwrite=True)


def test_restore_overwrites_nothing(saved, empty_store, tmp_path):
    with Seat(settings_in(other := tmp_path / "other", database=empty_store)):
        with pytest.raises(BackupError, match="another controller is running"):
            restore(saved, other, None)
        with pytest.raises(BackupError, match=r"a controller is running on|is not empty"):
            restore(saved, tmp_path / "new", empty_store)
    before = files_in(other), contents(empty_store)
    with pytest.raises(BackupError, match="holds another controller's CA"):
        restore(saved, other, None, keys_only=True)
    with pytest.raises(BackupError, match=r"a controller is running on|is not empty"):
        restore(saved, tmp_path / "new", empty_store)
    assert (files_in(other), contents(empty_store)) == before
    assert files_in(tmp_path / "new") == {}


def test_missing_archive_is_named(tmp_path):
    with pytest.raises(BackupError, match=r"there is no file .*none"):
        restore(tmp_path / "none", tmp_path / "new", None)


def test_damage_anywhere_is_refused_or_harmless(saved, tmp_path):
    whole, refused = saved.read_bytes(), 0
    flips = (whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in range(0, len(whole), 97))
    for number, damaged in enumerate([b"", b"switches: {}", whole[:-30], whole[100:], *flips]):
        (tmp_path / "backup").write_bytes(damaged)
        try:
            restore(tmp_path / "backup", folder := tmp_path / str(number), None, keys_only=True)
        except BackupError as error:
            refused += "is damaged" in str(error)
            assert not folder.exists()
        else:
            with ZipFile(saved) as good, ZipFile(tmp_path / "backup") as taken:
                assert all(taken.read(name) == good.read(name) for name in good.namelist())
    assert refused > number / 2


@pytest.mark.parametrize(
    ("member", "change", "cause"),
    [
        ("hipwan-backup.json", lambda old: json.dumps(json.loads(old) | {"format": 2}), "newer release"),
        ("hipwan-backup.json", lambda old: json.dumps(json.loads(old) | {"store_schema": "9999"}), "newer"),
        ("tables/audit.jsonl", lambda old: old.partition(b"\n")[2], "is damaged"),
        ("tables/users.jsonl", lambda _: b"[]\n", "is damaged"),
        ("files/ca.key", lambda _: b"", "is damaged"),
    ],
)
def test_newer_or_incomplete_archive_leaves_nothing_behind(saved, tmp_path, member, change, cause):
    with pytest.raises(BackupError, match=cause):
        restore(rewritten(saved, tmp_path / "backup", member, change), tmp_path / "new", None)
    assert not any(files_in(tmp_path / "new").values())
    assert restore(saved, tmp_path / "new", None).revision == 1


def test_backup_is_refused_where_it_would_destroy_something_or_be_of_no_use(saved, tmp_path):
    shutil.copytree(saved.with_name("data"), data := tmp_path / "data")
    with Seat(settings_in(tmp_path / "other")):
        pass
    (target := tmp_path / "backup").write_text("yesterday's")
    for arguments, overwrite, cause in (
        ((data, None, target), False, "exists; choose another name"),
        ((data, None, data / "hipwan.db"), True, "cannot hold a backup"),
        ((data, None, tmp_path / "none/backup"), False, "there is no folder"),
        ((tmp_path / "none", None, target), True, r"there is no .*ca\.key"),
        ((data, f"sqlite:///{tmp_path}/none.db", target), True, r"there is no .*none\.db"),
        ((data, f"sqlite:///{tmp_path}/other/hipwan.db", target), True, "is not that of"),
    ):
        with pytest.raises(BackupError, match=cause):
            back_up(*arguments, overwrite=overwrite)
    assert target.read_text() == "yesterday's"
    assert back_up(data, None, target, overwrite=True).revision == 1
    assert sorted(file.name for file in tmp_path.iterdir()) == ["backup", "data", "other"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_root_restores_for_the_owner_of_the_folder(saved, tmp_path):
    os.chown(tmp_path, 4321, 4322)
    restore(saved, tmp_path, None)
    assert {(file.stat().st_uid, file.stat().st_gid) for file in tmp_path.iterdir()} == {(4321, 4322)}


def test_controller_killed_in_the_middle_of_a_write_has_all_that_it_acknowledged(tmp_path):
    acknowledged, texts = {}, (f"switches: {{s{number}}}" for number in count())

    def keep_changing():
        with suppress(OSError, HTTPException):
            for text in texts:
                acknowledged[served.apply(text)] = text

    def is_frozen_in_a_write():
        served.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, served.process.pid, os.WSTOPPED)
        if (served.data / "hipwan.db-journal").exists():
            return True
        served.process.send_signal(signal.SIGCONT)
        return False

    with Served(tmp_path) as served:
        (changer := threading.Thread(target=keep_changing)).start()
        try:
            wait_until(
                lambda: len(acknowledged) > 2 and is_frozen_in_a_write(), "a write to be under way", 120
            )
        finally:
            served.stop(signal.SIGKILL)
            changer.join()
    with Controller(settings_in(served.data)) as controller:
        assert {number: controller.changes.revision(number).text for number in acknowledged} == acknowledged
        latest = controller.export()
        assert latest.revision - max(acknowledged) in (0, 1)
        [switch] = controller.intent.switches
        assert (latest.text, [*controller._core.desired.numbering.switches]) == (
            f"switches: {{{switch}}}",
            [switch],
        )


@pytest.mark.skipif(os.geteuid() != 0, reason="a mount needs root")
def test_full_disk_refuses_changes_loses_none_and_stops_nothing_else(tmp_path):
    def on_a_small_disk():
        # Only this thread and its children get the namespace.
        assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        (disk := tmp_path / "data").mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk], check=True)
        (disk / "reserve").write_bytes(bytes(1 << 20))
        with Served(tmp_path) as served:
            for number in count():
                text = f"switches: {{s{number}}}\n" + f"# {'x' * 99}\n" * 1000
                if (answer := served.request("PUT", "/api/v1/intent", text)).status != 200:
                    break
                kept = answer.json["revision"], text
            assert (answer.status, "disk is full" in answer.json["detail"]) == (503, True)
            with suppress(OSError):
                (disk / "rest").write_bytes(bytes(2 << 20))
            assert served.request("GET", "/healthz").json["store"] is False
            assert served.status()["revision"] == kept[0]
            with pytest.raises(BackupError, match=r"full|No space"):
                back_up(disk, None, disk / "backup")
            assert back_up(disk, None, tmp_path / "backup").revision == kept[0]

            served.stop(signal.SIGKILL)
            served.start()
            assert (
                served.status()["revision"],
                served.request("GET", "/api/v1/intent").body.decode(),
            ) == kept
            (disk / "reserve").unlink()
            assert served.apply("switches: {ohio}") == kept[0] + 1
            assert "Traceback" not in served.log

    with ThreadPoolExecutor(1) as pool:
        pool.submit(on_a_small_disk).result()
