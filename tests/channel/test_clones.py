"""Which of two callers with one switch's keys is served. The lab has the same with real switches."""

from ipaddress import ip_address

import pytest

from hipwan_channel import SETTLED_MS, AskHosts, Claim, Hosts, Refusal, Report, TunnelReport, Welcome
from hipwan_controller._live import agent, alarms, clones
from tests.waiting import wait_until

FIRST, SECOND = "192.0.2.1", "192.0.2.2"
BARRED = Claim(barred=True, doubted=True)


def seated(site, name="ohio", **fields):
    caller = site.call(name, FIRST, **{"machine": "first", **fields})
    caller.next(Welcome)
    return caller


def answer_roll_call(caller):
    caller.send(Hosts(serial=caller.next(AskHosts).serial, hosts=(), total=0))


def is_at(site, address):
    return site.switch("ohio").online and site.switch("ohio").address == ip_address(address)


@pytest.mark.parametrize("machines", [("first", "second"), ("first", None), (None, "second"), (None, None)])
def test_a_clone_of_any_release_is_refused_and_its_alarm_clears_when_it_stops_calling(
    site, monkeypatch, machines
):
    monkeypatch.setattr(alarms, "_CALLER_GONE_AFTER", 0.1)
    monkeypatch.setattr(agent, "_ROLL_CALL_PATIENCE", 60)
    first, second = seated(site, machine=machines[0]), site.call("ohio", SECOND, machine=machines[1])
    answer_roll_call(first)
    assert second.next(Refusal).verdict == "clone"
    assert is_at(site, FIRST)
    wait_until(lambda: site.controller.alarms.kinds() == ["clone"], "the alarm to be on record")
    wait_until(lambda: not site.alarms("clone"), "the alarm to clear")


def test_the_same_machine_displaces_its_last_connection_unasked(site, monkeypatch):
    monkeypatch.setattr(agent, "_ROLL_CALL_PATIENCE", 600)
    seated(site)
    site.call("ohio", SECOND, machine="first").next(Welcome)
    assert is_at(site, SECOND)


def test_a_rebooted_machine_is_let_in_when_the_question_ends_the_old_connection(site):
    first, second = seated(site), site.call("ohio", SECOND, machine="second")
    first.next(AskHosts)
    first.close()
    second.next(Welcome)
    assert not site.alarms("clone")


def test_a_busy_switch_keeps_its_place_and_nobody_is_accused(site, monkeypatch):
    monkeypatch.setattr(agent, "_ROLL_CALL_PATIENCE", 0.1)
    seated(site)
    assert site.call("ohio", SECOND, machine="second").next(Refusal).verdict == "contested"
    assert is_at(site, FIRST)
    assert not site.alarms("clone")


@pytest.mark.parametrize(
    ("holder", "caller", "stays"),
    [
        pytest.param(Claim(), Claim(served_ms=10**6), SECOND, id="the clone called first"),
        pytest.param(Claim(served_ms=10**6, doubted=True), Claim(), SECOND, id="the switch rebooted"),
        pytest.param(Claim(), Claim(served_ms=10**6, doubted=True), FIRST, id="the stand-in came back"),
        pytest.param(Claim(served_ms=SETTLED_MS), Claim(served_ms=10**10), FIRST, id="long replaced"),
    ],
)
def test_the_better_claim_wins_whoever_calls_first(site, holder, caller, stays):
    first, second = seated(site, claim=holder), site.call("ohio", SECOND, machine="second", claim=caller)
    answer_roll_call(first)
    assert (second if stays == FIRST else first).next(Refusal).verdict == "clone"
    assert is_at(site, stays)
    assert f"at {SECOND if stays == FIRST else FIRST} behind 127.0.0.1" in site.await_alarm("clone").message


def test_a_known_clone_stands_in_only_for_a_switch_that_has_been_away_and_carries_nothing(site, monkeypatch):
    def answer():
        return site.call("ohio", SECOND, machine="second", claim=BARRED).read()["type"]

    def hub_sees(alive):
        hub.send(
            Report(revision=int(alive), tunnels=(TunnelReport(peer=site.switch("ohio").hit, alive=alive),))
        )
        wait_until(lambda: site.switch("east").revision == int(alive), "the hub's report")

    hub, first = seated(site, "east"), seated(site)
    assert answer() == "Refusal"
    first.close()
    wait_until(lambda: not site.switch("ohio").online, "the switch to go")
    assert answer() == "Refusal"
    monkeypatch.setattr(clones, "_VACANCY", 0)
    hub_sees(alive=True)
    assert answer() == "Refusal"
    hub.close()
    wait_until(lambda: not site.switch("east").online, "the only witness to go")
    assert answer() == "Refusal"
    hub = seated(site, "east")
    hub_sees(alive=False)
    assert answer() == "Welcome"


def test_a_machine_without_keys_does_not_displace_a_switch_that_forwards_without_its_agent(site, monkeypatch):
    def call(**fields):
        return site.call("ohio", SECOND, **{"machine": "second", **fields})

    hub = seated(site, "east")
    hub.send(Report(revision=1, tunnels=(TunnelReport(peer=site.switch("ohio").hit, alive=True),)))
    wait_until(lambda: site.switch("east").revision == 1, "the hub's report")
    assert call().next(Refusal).verdict == "contested"
    assert not site.alarms("clone")
    monkeypatch.setattr(clones, "_STALE_FOR", 0)
    assert call().next(Refusal).verdict == "clone"
    assert site.await_alarm("clone")
    call(machine="rebooted and keyed", claim=Claim(has_keys=True)).next(Welcome)


def test_a_caller_that_is_revoked_while_it_waits_is_not_served(site):
    first, second = seated(site), site.call("ohio", SECOND, machine="second")
    first.next(AskHosts)
    site.controller.revoke("ohio", author="admin")
    assert "revoked" in second.next(Refusal).reason
