"""What a controller does with a switch that has seen more than its store."""

import sqlite3
from contextlib import closing

import pytest

from hipwan_channel import Refusal, Report, Welcome
from hipwan_controller.service import AuditFilter, UnknownError
from tests.channel.calling import PLANT
from tests.waiting import wait_until


def other(number):
    return PLANT.replace("lan0", f"lan{number}")


def plan_of(site, name="east"):
    """What the switch will say of its plan when it next calls."""
    order = site.call(name, machine=name).take_plan()
    return {"machine": name, "basis": order.basis, "wiring_digest": order.wiring.digest()}


@pytest.mark.parametrize(
    ("lost", "revisions_since", "cause"),
    [
        (lambda site: site.apply(other(1)), 0, "a revision 2 that this store has lost"),
        (lambda site: site.apply(other(1)), 1, "another revision 2"),
        (lambda site: site.apply(other(1)), 3, "another revision 2"),
        (lambda site: site.enrol("idaho"), 0, "an enrolment, a revocation or a drain"),
        (lambda site: site.controller.revoke("ohio", author="admin"), 0, "a revocation"),
    ],
    ids=["lower", "caught up", "overtaken", "enrolment", "revocation"],
)
def test_an_older_store_holds_a_switch_until_it_is_released(site, lost, revisions_since, cause):
    backup = site.back_up()
    lost(site)
    plan = plan_of(site)
    site.restart(backup)
    for number in range(revisions_since):
        site.apply(other(2 + number))

    east = site.call("east", **plan)
    assert east.next(Welcome).held
    message = site.await_alarm("held").message
    assert cause in message
    assert "`hipwan release east`" in message
    assert site.switch("east").held

    site.apply(other(9))
    assert site.controller.holds.release("ohio", author="ada") == []
    assert site.controller.holds.release(None, author="ada") == ["east"]
    assert east.take_plan().wiring.ports[0].interface == "lan9"
    assert not site.alarms("held")
    (entry,) = site.controller.audit.page(AuditFilter(action="switch.release"), limit=9, offset=0).items
    assert (entry.actor, entry.subject) == ("ada", "east")


def test_revoking_warns_of_a_held_peer_which_will_not_hear_of_it(site):
    backup = site.back_up()
    site.apply(other(1))
    plan = plan_of(site)
    site.restart(backup)
    east = site.call("east", **plan)
    assert east.next(Welcome).held
    site.await_alarm("held")
    (warning,) = site.controller.revoke("ohio", author="admin").warnings
    assert "`hipwan release east`" in warning


def test_a_switch_that_only_lags_is_not_held_even_once_the_audit_log_has_forgotten(site):
    plan = plan_of(site)
    site.apply(other(1))
    site.enrol("idaho")
    site.restart()
    assert not site.call("east", **plan).next(Welcome).held
    with closing(sqlite3.connect(next(site.data.glob("*.db")))) as database, database:
        assert database.execute("DELETE FROM audit WHERE subject != 'idaho'").rowcount
    site.restart()
    assert site.call("east", **plan).take_plan().wiring.ports[0].interface == "lan1"


def test_an_empty_store_with_the_old_ca_raises_an_alarm_and_holds_a_switch_that_enrols_again(site):
    plan = plan_of(site)
    backup = site.back_up()
    next(backup.glob("*.db")).unlink()
    site.restart(backup)
    assert "restore" in site.call("east", **plan).next(Refusal).reason
    alarm = site.await_alarm("unknown_switch")
    assert (alarm.switch, "lost its enrolment" in alarm.message) == ("east", True)

    site.apply(other(1))
    assert site.alarms("unknown_switch") == [alarm]
    site.enrol("east")
    assert site.call("east", **plan).next(Welcome).held
    site.await_alarm("held")


def test_a_switch_that_the_older_intent_lacks_is_held_too(site):
    site.apply(PLANT.replace(" ohio: {},", "").replace(" ohio,", ""))
    backup = site.back_up()
    site.apply(PLANT)
    plan = plan_of(site, "ohio")
    site.restart(backup)
    site.call("ohio", **plan)
    assert site.await_alarm("held").switch == "ohio"
    assert site.controller.holds.release("ohio", author="ada") == ["ohio"]


def test_a_revoked_switch_that_keeps_calling_is_no_sign_of_a_lost_store(site):
    site.controller.revoke("ohio", author="admin")
    assert "revoked" in site.call("ohio").next(Refusal).reason
    assert not site.alarms("unknown_switch")


def test_an_agent_of_the_first_release_is_held_by_its_revision_and_stays_so_when_it_restarts(site):
    first = site.call("east")
    first.send(Report(revision=2))
    alarm = site.await_alarm("held")
    first.close()
    site.apply(other(1))
    site.call("east").send(Report())
    wait_until(lambda: site.switch("east").revision is None, "the report")
    assert site.alarms("held") == [alarm]


def test_releasing_a_misspelt_switch_is_refused(site):
    with pytest.raises(UnknownError, match='did you mean "ohio"'):
        site.controller.holds.release("ohoi", author="ada")
