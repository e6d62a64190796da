"""What the stored side hands to the live side and keeps of it, with a stand-in for the live side."""

import sqlite3
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

import pytest

from hipwan_channel import Datapath, DropCounters
from hipwan_controller import _controller
from hipwan_controller._state import AclCounters, AclHits, AclKind, Conditions, Observed, Sighting
from hipwan_controller._store.database import Database
from hipwan_controller._store.hubs import load_broken_paths
from hipwan_controller.intent import parse_intent, read_document
from hipwan_controller.service import Controller, DeniedError
from tests.in_process import settings_in
from tests.serving import Device
from tests.waiting import wait_until

HUBS = b"switches: {east: {role: hub}, west: {role: hub}, ohio}"
BROKEN = frozenset({frozenset({"east", "west"})})
SEEN = Sighting(
    online=True,
    last_seen=datetime(2026, 1, 2, tzinfo=UTC),
    address=ip_address("192.0.2.7"),
    revision=1,
    datapath=Datapath.KERNEL,
    software="1",
    drops=DropCounters(),
)


class StandIn:
    openflow_port = channel_port = 1
    observed = Observed(sightings={}, hubs={}, tunnels=(), alarms=())

    def build(self, _tls, *, on_conditions_change, **_addresses):
        self._announce = on_conditions_change
        return self

    def start(self, desired, conditions):
        self.desired, self.conditions = desired, conditions

    def update(self, desired):
        self.desired = desired

    def observe(self):
        return self.observed

    def ask(self, work, timeout=None):
        pass

    def stop(self):
        pass

    def find(self, **facts):
        self.observed = replace(self.observed, **facts)
        self._announce()


@pytest.fixture
def running(tmp_path, monkeypatch):
    """Starts the controller, with the same folder each time and a new live side."""
    settings = settings_in(tmp_path)
    monkeypatch.setattr(_controller, "_SAVE_INTERVAL", 3600)

    @contextmanager
    def run():
        live = StandIn()
        monkeypatch.setattr(_controller, "Runtime", live.build)
        with Controller(settings) as controller:
            controller.start(web_port=1)
            yield controller, live

    return run


def enrol(controller, name, device):
    controller.enrol(device.request(controller.issue_token(name, timedelta(days=1), author="ops").token))


def test_restart_gives_the_live_side_all_that_it_planned_by(running):
    with running() as (controller, live):
        controller.apply(HUBS, "plant.yaml", author="ops")
        enrol(controller, "west", Device())
        controller.set_drained("east", True, author="ops")
        live.find(sightings={"west": SEEN}, broken_paths=BROKEN)
        before = live.desired

    assert (before.revision, before.homes, before.drained) == (1, {"ohio": ("east", "west")}, {"east"})
    with running() as (_, live):
        assert live.desired == before
        assert live.conditions == Conditions(addresses={"west": SEEN.address}, broken_paths=BROKEN)


def test_path_is_saved_as_soon_as_it_breaks_or_heals(running, tmp_path):
    with running() as (_, live), closing(Database(tmp_path / "hipwan.db")) as database:

        def stored():
            with database.reading() as session:
                return load_broken_paths(session)

        live.find(broken_paths=BROKEN)
        wait_until(lambda: stored() == BROKEN, "the broken path to be saved")
        live.find(broken_paths=frozenset())
        wait_until(lambda: not stored(), "the healed path to be forgotten")


def test_revocation_outlasts_a_restart_and_leaves_no_sighting(running):
    device = Device()
    with running() as (controller, live):
        controller.apply(HUBS, "plant.yaml", author="ops")
        enrol(controller, "ohio", device)
        live.find(sightings={"ohio": SEEN})
    with running() as (controller, live):
        live.find(sightings={"ohio": SEEN})
        controller.revoke("ohio", author="ops")
        assert live.desired.enrolments == {}

    with running() as (controller, live):
        assert (live.desired.enrolments, live.conditions.addresses) == ({}, {})
        assert [switch.name for switch in controller.status().switches if switch.revoked] == ["ohio"]
        with pytest.raises(DeniedError, match="was revoked"):
            enrol(controller, "ohio", device)


def test_database_of_the_first_schema_gets_homes_and_a_secret(running, tmp_path):
    dump = Path(__file__).with_name("stored").joinpath("0001.sql").read_text()
    with closing(sqlite3.connect(tmp_path / "hipwan.db")) as connection:
        # Its certificate is from a CA that the folder does not have.
        connection.executescript(dump + "DELETE FROM enrolments;")
    with running() as (_, live):
        assert (live.desired.revision, live.desired.homes) == (2, {"ohio": ("east",)})
        assert len(live.desired.probe_secret) == 32


def test_routed_intent_is_the_same_after_a_restart(running):
    text = b"""
        switches: {ohio}
        networks:
          office:
            kind: l3
            ip_acl: {rules: [{action: deny, src: [10.0.0.0/8, "::/0"], protocol: udp, port: [7, 9-65535]}]}
            ports:
              - switch: ohio
                interface: lan1
                gateways: [198.18.1.1/24, "2001:db8::1/64"]
                routes: [{to: default, via: 198.18.1.9}, {to: default, via: "fe80::9"}]
    """
    with running() as (controller, _):
        controller.apply(text, "office.yaml", author="ops")
    with running() as (_, live):
        assert live.desired.intent == parse_intent(read_document(text, "office.yaml"))


def test_counters_stand_beside_their_own_rules_and_network(running):
    text = b"""
        switches: {east: {role: hub}, ohio, utah}
        networks:
          plant:
            mac_acl: {default: deny, rules: [{action: allow, ethertype: 0x0806}]}
            ip_acl: {rules: [{action: deny, dst: 198.18.0.1/32, protocol: 6, port: 23}]}
            ports:
              - {switch: ohio, interface: lan0, mac_acl: {rules: [{action: deny, dst: FFFF.FFFF.FFFF}]}}
              - {switch: ohio, interface: lan0, trunk: [7], mac_acl: {}}
          other: {mac_acl: {}, ports: [{switch: utah, interface: lan0}]}
    """
    with running() as (controller, live):
        controller.apply(text, "plant.yaml", author="ops")
        untagged, trunk = live.desired.intent.networks["plant"].ports
        counts = [(None, 1, 10), (None, None, 20), (untagged, 1, 30), (trunk, None, 40)]
        rules = [
            AclHits(network="plant", kind=AclKind.MAC, port=port, rule=rule, hits=n, rechecks=n + 1)
            for port, rule, n in counts
        ]
        rules.append(replace(rules[0], kind=AclKind.IP, hits=50))
        live.acl_counters = lambda: AclCounters(rules=tuple(rules), silent=("east", "ohio", "utah"))
        report = controller.acls("plant")

    assert [[(rule.text, rule.hits, rule.rechecks) for rule in acl.rules] for acl in report.acls] == [
        [("{action: allow, ethertype: arp}", 10, 11), ("default: deny", 20, 21)],
        [("{action: deny, dst: broadcast}", 30, 31), ("default: allow", 0, 0)],
        [("default: allow", 40, 41)],
        [("{action: deny, dst: 198.18.0.1, protocol: tcp, port: 23}", 50, 11), ("default: allow", 0, 0)],
    ]
    assert report.silent == ("east", "ohio")
