"""Revisions, numbers and the schema."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta
from ipaddress import IPv6Address, ip_address
from pathlib import Path

import pyotp
import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import select
from sqlalchemy import text as sql

from hipwan_channel import Datapath, DropCounters
from hipwan_controller._accounts.api_tokens import ApiTokens
from hipwan_controller._accounts.logins import Logins
from hipwan_controller._audit import Audit
from hipwan_controller._enrolling import load_enrolments, load_revoked
from hipwan_controller._state import KeyBook, Numbering, Sighting
from hipwan_controller._store import controllers, facts, hubs, numbering
from hipwan_controller._store.client_keys import load_key_book
from hipwan_controller._store.database import Database
from hipwan_controller._store.revisions import Applied, load_document, load_intent, record
from hipwan_controller._store.secrets import load_probe_secret
from hipwan_controller._store.sightings import load_sightings, save_sightings
from hipwan_controller._store.tables import AlarmRow, DocumentRow, ProbationRow, RevisionRow, Row
from hipwan_controller.intent import (
    HubEndpoint,
    Intent,
    IntentError,
    Network,
    Port,
    Role,
    Switch,
    parse_intent,
    read_document,
)
from hipwan_controller.service import AuditFilter, DeniedError, StartError, UserRole
from tests.databases import contents, copy_store, writing
from tests.waiting import wait_until

NOW = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
# Each is a dump of what a release stored. They are never edited: a new schema adds one.
FROZEN = sorted(Path(__file__).with_name("stored").glob("*.sql"))


def apply(database, text, author="admin"):
    document = read_document(text.encode(), "plant.yaml")
    with database.writing() as session:
        return record(session, document, parse_intent(document), author=author, now=NOW)


def read(database, loader):
    with database.reading() as session:
        return loader(session)


def numbers_after(database, *switches):
    apply(database, f"switches: {{{', '.join(switches)}}}")
    return read(database, numbering.load_numbering).switches


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


@pytest.fixture
def thawed(tmp_path, empty_store):
    """Opens a sample, on each kind of database."""

    def thaw(sample):
        run_sql(tmp_path / "sample.db", sample.read_text())
        copy_store(tmp_path / "sample.db", empty_store)
        return closing(Database(empty_store))

    return thaw


def test_new_store_is_at_revision_zero_and_exports_a_file_that_says_so(database):
    assert read(database, load_intent) == (0, Intent())
    assert apply(database, read(database, load_document).text) == Applied(revision=0, changed=False)


def test_each_change_is_a_numbered_revision_with_its_author(database):
    for author, text in (("ops", "switches: {a}"), ("ci", "switches: {b}"), ("ops", "switches: {a}")):
        assert apply(database, text, author).changed
    with database.reading() as session:
        history = session.execute(
            select(RevisionRow.number, RevisionRow.author, RevisionRow.created_at)
        ).all()
    assert history[1:] == [(1, "ops", NOW), (2, "ci", NOW), (3, "ops", NOW)]


def test_new_wording_is_kept_but_makes_no_revision(database):
    text = "switches: {%s}\nnetworks: {n: {ports: [{switch: [%s], interface: lan0}]}}\n"
    apply(database, text % ("a: {role: hub}, b", "a, b"))
    reworded = "# Ask before editing\r\n" + text % ("b: {role: spoke}, a: {role: hub}", "b, a")

    assert apply(database, reworded) == Applied(revision=1, changed=False)
    assert read(database, load_document).text == reworded


def test_numbers_stay_with_their_owners_and_freed_ones_rest(database):
    assert numbers_after(database, "m", "x") == {"m": 1, "x": 2}
    assert numbers_after(database, "a", "m") == {"m": 1, "a": 3}
    assert numbers_after(database) == {}
    assert numbers_after(database, "x") == {"x": 4}


def test_numbers_wrap_round_past_those_in_use(database, monkeypatch):
    monkeypatch.setattr(numbering, "MAX_SWITCH_NUMBER", 4)
    numbers_after(database, "a", "b", "c")
    assert numbers_after(database, "a", "c", "d", "e") == {"a": 1, "c": 3, "d": 4, "e": 2}


def test_port_keeps_its_number_when_it_moves_to_another_network(database):
    text = "switches: {a: {role: hub}, b}\nnetworks: {%s: {ports: [%s]}}"
    apply(database, text % ("old", "{switch: [a, b], interface: lan1}"))
    apply(database, text % ("new", "{switch: a, interface: lan0}, {switch: a, interface: lan1}"))
    assert read(database, numbering.load_numbering) == Numbering(
        switches={"a": 1, "b": 2}, networks={"new": 2}, ports={("a", "lan1"): 1, ("a", "lan0"): 2}
    )


def test_ports_that_share_an_interface_share_its_number(database):
    network = "{ports: [{switch: a, interface: lan0, vlan: %d}]}"
    apply(database, f"switches: {{a}}\nnetworks: {{one: {network % 1}, two: {network % 2}}}")
    assert read(database, numbering.load_numbering).ports == {("a", "lan0"): 1}


def test_spoke_keeps_its_hubs_when_others_come_and_go(database):
    text = "switches: {east: {role: hub}, west: {role: hub}, %s}"
    apply(database, text % "m, x")
    assert read(database, hubs.load_homes) == {"m": ("east", "west"), "x": ("west", "east")}
    apply(database, text % "x")
    assert read(database, hubs.load_homes) == {"x": ("west", "east")}


def test_drain_is_forgotten_only_when_its_hub_stops_being_one(database):
    apply(database, "defaults: {role: hub}\nswitches: {kept, demoted, removed}")
    with database.writing() as session:
        for hub in ("kept", "demoted", "removed"):
            hubs.add_drain(session, hub, author="admin", now=NOW)
    apply(database, "switches: {kept: {role: hub}, demoted}")
    assert read(database, hubs.load_drained) == {"kept"}


def test_change_that_fails_half_way_leaves_nothing(database, monkeypatch):
    monkeypatch.setattr(numbering, "MAX_NETWORK_NUMBER", 1)
    apply(database, "switches: {a}")
    loaders = (load_intent, load_document, numbering.load_numbering)
    before = [read(database, loader) for loader in loaders]

    with pytest.raises(IntentError, match=r"plant\.yaml:2: there can be at most 1 networks"):
        apply(database, "switches: {b}\nnetworks: {one, two}")
    assert [read(database, loader) for loader in loaders] == before


def test_switch_that_reports_nonsense_does_not_keep_sightings_from_being_saved(database):
    seen = {"last_seen": NOW, "address": ip_address("192.0.2.7"), "datapath": Datapath.KERNEL}
    seen["drops"] = DropCounters(replayed=2)
    with database.writing() as session:
        save_sightings(session, {"a": Sighting(online=True, revision=2**70, software="1\ud800\0", **seen)})
    assert read(database, load_sightings) == {
        "a": Sighting(online=False, revision=None, software="1", **seen)
    }


def test_migrations_build_the_schema_that_the_models_describe(database):
    with database.reading() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Row.metadata) == []


def test_text_with_nul_is_stored_and_found(database):
    document = read_document(b"switches: {a}", "plant\0.yaml")
    with database.writing() as session:
        record(session, document, parse_intent(document), author="ops", now=NOW)
        assert session.scalars(select(DocumentRow.revision).filter_by(filename="plant\0.yaml")).all() == [1]


def test_writers_take_turns(database):
    together = threading.Barrier(4)

    def change(number):
        together.wait()
        return apply(database, f"switches: {{s{number}}}").revision

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(change, range(4))) == [1, 2, 3, 4]


def test_reader_sees_one_moment(database, tmp_path):
    with ThreadPoolExecutor() as pool, database.reading() as session:
        before = load_intent(session)
        change = pool.submit(apply, database, "switches: {a}")
        # In SQLite the writer waits for the reader.
        wait_until(lambda: change.done() or (tmp_path / "store.db-journal").exists(), "the writer")
        assert load_intent(session) == before
    assert change.result().revision == 1


def test_database_of_a_newer_release_is_refused_untouched(database, store):
    with database.writing() as session:
        session.execute(sql("UPDATE alembic_version SET version_num = '9999'"))
    before = contents(store)
    with pytest.raises(StartError, match="newer release"):
        Database(store)
    assert contents(store) == before


def test_migration_that_fails_is_undone_whole(empty_store):
    with writing(empty_store) as connection:
        connection.execute(sql("CREATE TABLE users (of_another_program TEXT)"))
    with pytest.raises(StartError, match=r"users.? already exists"):
        Database(empty_store)
    assert contents(empty_store) == {"users": []}


@pytest.mark.parametrize(
    ("url", "cause"),
    [("plant.db", "not a database URL"), ("sqlite://", "in memory"), ("sqlite:///{file}", "not a database")],
)
def test_unusable_database_is_refused_with_its_cause(tmp_path, url, cause):
    file = tmp_path / "notes"
    file.write_text("not SQLite\n" * 100)
    with pytest.raises(StartError, match=cause):
        Database(url.format(file=file))


def test_what_the_first_schema_stored_still_means_the_same(thawed):
    with thawed(FROZEN[0]) as database:
        endpoint = HubEndpoint(host="east.example.net", port=10501)
        ports = (Port(switch="east", interface="lan0"), Port(switch="ohio", interface="lan0"))
        assert read(database, load_intent) == (
            2,
            Intent(
                switches={
                    "east": Switch(name="east", role=Role.HUB, endpoint=endpoint),
                    "ohio": Switch(name="ohio", hubs=("east",), description="Pump hall"),
                },
                networks={"plant": Network(name="plant", ports=ports, description="Controls")},
            ),
        )
        assert read(database, numbering.load_numbering) == Numbering(
            switches={"east": 1, "ohio": 3},
            networks={"plant": 1},
            ports={("east", "lan0"): 1, ("ohio", "lan0"): 1},
        )
        ohio = read(database, load_enrolments)["ohio"]
        assert ohio.identity.hit == IPv6Address("2001:22:98f9:c42a:b61b:d315:3792:3020")
        assert ohio.datapath_id == 0xB61BD31537923020
        assert ohio.certificate_sha256.hex().startswith("bb4bcbba4244e98b")
        seen = read(database, load_sightings)["ohio"]
        assert (seen.last_seen, str(seen.address), seen.drops.replayed) == (NOW, "192.0.2.7", 2)

        assert apply(database, read(database, load_document).text) == Applied(revision=2, changed=False)
        assert numbers_after(database, "east", "utah") == {"east": 1, "utah": 4}


def test_what_the_second_schema_stored_still_means_the_same(thawed):
    with thawed(FROZEN[1]) as database:
        assert apply(database, read(database, load_document).text) == Applied(revision=3, changed=False)
        assert read(database, hubs.load_homes) == {"ohio": ("east", "west"), "idaho": ("west", "east")}
        assert read(database, hubs.load_drained) == {"west"}
        assert read(database, hubs.load_broken_paths) == {frozenset({"east", "west"})}
        assert read(database, load_probe_secret) == bytes(range(32))
        assert read(database, load_revoked) == {"ohio"}


@pytest.mark.parametrize("sample", FROZEN[:2], ids=lambda path: path.stem)
def test_user_and_token_from_before_roles_are_admin_for_ever(thawed, sample):
    with thawed(sample) as database:
        audit, later = Audit(database), NOW + timedelta(days=9999)
        assert ApiTokens(database, audit).bearer_of("sample token", later).role is UserRole.ADMIN
        login = Logins(database, audit).log_in("admin", "sample password", address="192.0.2.1", now=later)
        assert login.role is UserRole.ADMIN


def test_what_the_third_schema_stored_still_means_the_same(thawed):
    with thawed(FROZEN[2]) as database:
        audit, here = Audit(database), {"address": "192.0.2.1", "now": NOW}
        [entry] = audit.page(AuditFilter(), limit=9, offset=0).items
        assert (entry.at, entry.actor, entry.action, entry.subject) == (NOW, "admin", "user.add", "olga")

        tokens, logins = ApiTokens(database, audit), Logins(database, audit)
        assert tokens.bearer_of("olga's token", NOW).role is UserRole.VIEWER
        assert tokens.bearer_of("olga's token", NOW + timedelta(days=1)) is None
        challenge, app = logins.log_in("olga", "sample password", **here).secret, pyotp.TOTP("A" * 32)
        with pytest.raises(DeniedError, match="already used"):
            logins.answer(challenge, app.at(NOW), **here)
        assert logins.answer(challenge, app.at(NOW + timedelta(seconds=30)), **here).role is UserRole.OPERATOR

        with database.reading() as session:
            assert session.get(RevisionRow, 3).message == "Add idaho"
            assert session.get(ProbationRow, 3).falls_back_to == 2
            assert session.get(AlarmRow, 7).cleared_at == NOW + timedelta(hours=1)


def test_what_the_fourth_schema_stored_still_means_the_same(thawed):
    with thawed(FROZEN[3]) as database, database.writing() as session:
        assert controllers.load_names(session) == ("one.example.net", "2001:db8::2")
        found = controllers.load_controllers(session, shared=False).names[1]
        assert (found.url, found.channel_port) == ("https://[2001:db8::2]:8443", 6654)
        assert facts.load_authority(session) == bytes(range(32))
        assert facts.mark_led(session)


def test_what_the_fifth_schema_stored_still_means_the_same(thawed):
    with thawed(FROZEN[4]) as database:
        book = KeyBook(secret=bytes(range(32)), users={"admin": 1, "olga": 2}, revoked=frozenset({0x2DEF}))
        assert read(database, load_key_book) == book
        (service,) = read(database, load_intent)[1].tokens.services.values()
        assert (service.gateway, service.ports, service.users) == ("east", (range(22, 23),), ("olga",))
        assert not apply(database, read(database, load_document).text).changed
