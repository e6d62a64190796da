"""`listen --workers`: several processes behind one port, which end together."""

import os
import signal
from pathlib import Path

import pytest

from tests.hip.command import (
    LOOPBACK,
    HandPeer,
    assert_fails,
    children_of,
    enter_folder_with_keys,
    has_ended,
    listener,
    objects,
    run,
)
from tests.waiting import wait_until

TWO = f"{LOOPBACK} --workers 2"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    return enter_folder_with_keys(tmp_path, monkeypatch)


def workers_of(event):
    return wait_until(lambda: len(found := children_of(event.process.pid)) == 2 and found, "two workers")


def has_written(pid):
    return "wchar: 0\n" not in Path(f"/proc/{pid}/io").read_text()


def test_each_worker_takes_whole_exchanges_and_the_port_is_theirs_alone(folder):
    with listener(folder, f"{TWO} --group p256 --puzzle 0") as event:
        peers = [HandPeer(event.port) for _ in range(30)]
        for peer in peers:
            peer.establish()
        assert {event("established", nth)["peer"] for nth in range(1, 31)} == {
            str(each.hit) for each in peers
        }
        assert all(map(has_written, workers_of(event)))
        second = run(
            f"listen --key server.pem --address 127.0.0.1 --port {event.port} --workers 2 --timeout 5"
        )
        assert_fails(second, "in use")


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [(os.killpg, signal.SIGINT, 0), (os.kill, signal.SIGTERM, 0), (os.kill, signal.SIGKILL, -signal.SIGKILL)],
    ids=["ctrl-c", "terminated", "killed"],
)
def test_workers_end_with_their_parent(folder, send, number, status):
    with listener(folder, f"{TWO} --timeout 120", status=status) as event:
        workers = workers_of(event)
        send(event.process.pid, number)
        event.process.wait(30)
        wait_until(lambda: all(map(has_ended, workers)), "the workers' end")
    assert (folder / "listener.err").read_text() == ""


def test_workers_end_in_time():
    (listening,) = objects(run(f"listen --key server.pem --json {TWO} --timeout 0.05"))
    assert listening["workers"] == 2


def test_loss_of_a_worker_ends_the_listener(folder):
    with listener(folder, TWO, status=1) as event:
        lost, other = workers_of(event)
        os.kill(lost, signal.SIGKILL)
        event.process.wait(30)
    assert has_ended(other)
    (line,) = (folder / "listener.err").read_text().splitlines()
    assert f"(process {lost}) ended with signal 9" in line
