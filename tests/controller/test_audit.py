"""The audit log, and its copy for syslog."""

import csv
import io
import json
import socket
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from hipwan_controller import _audit
from hipwan_controller._audit import Audit
from hipwan_controller._monitoring.syslog import Syslog
from hipwan_controller.service import AuditFilter, StartError


def details(audit, limit=100, offset=0, **wanted):
    return [entry.detail for entry in audit.page(AuditFilter(**wanted), limit=limit, offset=offset).items]


def test_entries_are_filtered_and_paged_newest_first(database):
    audit = Audit(database)
    audit.record("ann", "user.add", "bob", "1")
    between = datetime.now(UTC)
    audit.record("bob", "users.other", "ohio", "2")
    audit.record("bob", "user.role", "bob", "3")
    assert details(audit, limit=1, offset=1) == ["2"]
    assert details(audit, action="user") == details(audit, subject="bob") == ["3", "1"]
    assert details(audit, actor="bob") == details(audit, since=between) == ["3", "2"]
    assert details(audit, until=between) == details(audit, action="user.add") == ["1"]


def test_entry_of_an_undone_transaction_is_neither_kept_nor_forwarded(database):
    forwarded = []
    audit = Audit(database, forwarded.append)
    with suppress(KeyError), database.writing() as session:
        audit.record("ann", "user.add", "bob", "undone", session)
        raise KeyError
    audit.record("ann", "user.add", "bob", "done\n\x1b")
    assert details(audit) == [entry.detail for entry in forwarded] == ["done  "]


def test_strangers_are_rationed_and_push_out_only_each_other(database, monkeypatch):
    for name, value in {
        "_KEPT": 2,
        "_KEPT_OF_STRANGERS": 3,
        "_PRUNE_EVERY": 1,
        "_STRANGERS_A_MINUTE": 5,
    }.items():
        monkeypatch.setattr(_audit, name, value)
    audit = Audit(database)
    for number in range(3):
        audit.record("ann", "user.add", "bob", f"ann {number}")
    for number in range(9):
        audit.record_stranger("login.refuse", "", str(number))
    assert details(audit) == ["4", "3", "2", "ann 2", "ann 1"]

    later = _audit.time.monotonic() + 60
    with monkeypatch.context() as patch:
        patch.setattr(_audit.time, "monotonic", lambda: later)
        audit.record_stranger("login.refuse", "", "9")
    assert details(audit, limit=1) == ["(after 4 unrecorded refusals) 9"]


def test_csv_has_every_entry_and_no_formula(database, monkeypatch):
    monkeypatch.setattr(_audit, "_CSV_BATCH", 2)
    audit = Audit(database)
    cells = {"=1+1": "'=1+1", "\t@SUM(1)": "' @SUM(1)", "-2": "'-2", "a;+1": "a;'+1", 'a, "b"': 'a, "b"'}
    for cell in cells:
        audit.record("ann", "intent.apply", cell, cell)
    rows = list(csv.DictReader(io.StringIO("".join(audit.as_csv(AuditFilter())))))
    assert [row["subject"] for row in rows] == [row["detail"] for row in rows] == list(cells.values())


@pytest.mark.parametrize("way", ["udp", "datagram", "stream"])
def test_syslog_gets_each_entry_as_one_line(database, tmp_path_factory, way):
    family = socket.AF_INET if way == "udp" else socket.AF_UNIX
    with socket.socket(family, socket.SOCK_STREAM if way == "stream" else socket.SOCK_DGRAM) as daemon:
        daemon.settimeout(30)
        daemon.bind(("127.0.0.1", 0) if way == "udp" else str(tmp_path_factory.mktemp("s") / "log"))
        if way == "stream":
            daemon.listen()
        syslog = Syslog("{}:{}".format(*daemon.getsockname()) if way == "udp" else daemon.getsockname())
        syslog.outbox.start()
        Audit(database, syslog.announce).record("ann", "user.add", "bob", "two\nlines")
        with daemon.accept()[0] if way == "stream" else daemon as source:
            head, _, fields = source.recv(4096).partition(b": ")
        syslog.outbox.stop()
    assert head.startswith(b"<85>hipwan[")
    assert json.loads(fields).items() >= {"actor": "ann", "detail": "two lines"}.items()


@pytest.mark.parametrize("address", ["", "dev/log", "localhost:log", "localhost:0", "udp://localhost"])
def test_unusable_syslog_address_is_refused(address):
    with pytest.raises(StartError, match="--syslog"):
        Syslog(address)
