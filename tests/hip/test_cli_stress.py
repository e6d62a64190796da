"""`hipwan-hip stress` on loopback. The tests check what it counts, and never how fast."""

import json
import socket
import subprocess

import pytest

from hipwan_hip._cli.benchmark.figures import percentiles
from tests.hip.command import (
    COMMAND,
    LOOPBACK,
    SERVER,
    assert_fails,
    children_of,
    enter_folder_with_keys,
    has_ended,
    listener,
    objects,
    run,
)
from tests.waiting import wait_until


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    return enter_folder_with_keys(tmp_path, monkeypatch)


def test_own_responder_is_measured():
    (figures,) = objects(run("stress --json --type p256 --count 301 --workers 2"))
    responder, ceiling = figures["responder"], figures["ceiling"]
    assert (figures["succeeded"], figures["failed"], figures["timed_out"]) == (301, 0, False)
    assert (figures["identity"], figures["dh_group"], figures["puzzle_difficulties"]) == ("p256", "P256", [8])
    assert responder["workers"] == 2
    assert [responder["samples"][end]["done"] for end in (0, -1)] == [0, 301]
    assert 0 < responder["rss_mib"]["start"] <= responder["rss_mib"]["peak"]
    assert ceiling["share"] == pytest.approx(figures["per_second"] / 2 / ceiling["per_second"], abs=0.002)
    assert ceiling["share_of_cpu"] == pytest.approx(
        responder["per_cpu_second"] / ceiling["per_second"], abs=0.002
    )
    assert "lifted" in figures["notes"][0]


def test_users_responder_sees_a_stranger_in_each_exchange(folder):
    def strangers():
        events = map(json.loads, (folder / "listener.log").read_text().split("\n")[1:-1])
        return {each["peer"] for each in events if each.get("address") == "127.0.0.1"}

    with listener(folder, f"{LOOPBACK} --puzzle 3 --group p256") as event:
        options = f"--port {event.port} --pid {event.process.pid} --type p256 --count 40"
        result = run(f"stress {options} {SERVER.hit} 127.0.0.1")
        assert result.returncode == 0, result.stderr
        wait_until(lambda: len(strangers()) == 40, "forty HITs in the listener's log")
    assert all(each in result.stdout for each in ("40 of 40", "3 bits", "in 1 worker", "MiB", "--r1-rate"))


def test_every_i1_is_answered_once_the_limit_is_lifted():
    (figures,) = objects(run("stress --json --i1-only --count 500 --concurrency 2"))
    assert (figures["mode"], figures["started"], figures["succeeded"]) == ("i1s", 500, 500)


def test_real_peer_connects_while_the_limit_turns_i1s_away(folder):
    with listener(folder, f"{LOOPBACK} --r1-rate 5") as event:
        options = f"--port {event.port} --i1-only --rate 1000 --timeout 1.5"
        (figures,) = objects(run(f"stress --json {options} {SERVER.hit} 127.0.0.1"))
    assert figures["timed_out"]
    assert 0 < figures["succeeded"] <= 15 < figures["started"] <= 1500
    assert figures["real_peer"]["succeeded"] == figures["real_peer"]["attempts"] > 0
    assert figures["responder"] is None


def test_address_that_does_not_answer_gets_no_load():
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        port = silent.getsockname()[1]
        assert_fails(
            run(f"stress --i1-only --timeout 0.1 --port {port} {SERVER.hit} 127.0.0.1"), "check the HIT"
        )
        silent.setblocking(False)
        silent.recv(2048)
        with pytest.raises(BlockingIOError):
            silent.recv(2048)


def test_failures_are_counted_and_fail_the_command():
    # This responder takes the real peer, whose HIT it sees first, and refuses every other I2.
    script = """
from hipwan_hip import _responder, HipError
from hipwan_hip._cli import main
first = []
def check_identity(peer, policy):
    first.append(peer)
    if peer != first[0]:
        raise HipError("a stranger")
_responder.check_identity = check_identity
main()
"""
    result = run("stress --json --type p256 --count 5", command=[*COMMAND[:2], script])
    figures = json.loads(result.stdout)
    assert (figures["succeeded"], figures["failures"]) == (0, {"the responder reports BLOCKED_BY_POLICY": 5})
    assert result.returncode == 1
    assert "5 of 5 failed" in result.stderr


def test_nothing_outlives_a_killed_run():
    with subprocess.Popen([*COMMAND, "stress", "--i1-only", "--rate", "10", "--timeout", "120"]) as process:
        try:
            started = wait_until(
                lambda: len(found := children_of(process.pid)) == 3 and found, "three processes"
            )
        finally:
            process.kill()
    wait_until(lambda: all(map(has_ended, started)), "their end")


def test_percentiles_are_by_nearest_rank():
    assert percentiles([n / 1000 for n in range(200, 0, -1)]) == {
        "p50": 100,
        "p90": 180,
        "p99": 198,
        "max": 200,
    }


@pytest.mark.parametrize(
    ("arguments", "phrase"),
    [
        (f"stress {SERVER.hit}", "give ADDRESS"),
        (f"stress --workers 2 {SERVER.hit} 127.0.0.1", "--workers"),
        ("stress --timeout nan", "--timeout"),
    ],
    ids=["no address", "workers", "unbounded"],
)
def test_mistake_gets_one_line(arguments, phrase):
    assert_fails(run(arguments), phrase)
