"""What the editors' forms do to the network file, and what they leave alone."""

import io
import re
from datetime import timedelta

import pytest

from hipwan_controller.service import Controller, Terms
from hipwan_web._app import create_app
from tests.in_process import settings_in
from tests.web.editing import Sheet

FILE = """\
defaults: {link: metered, hubs: east}   # cellular
switches:
  east: {role: hub, link: normal}
  ohio:
    description: |
      Pump hall
      and yard
    management: {network: plant, address: 198.18.0.250/24}
  utah:
networks:
  plant:
    aging: 10min
    isolate_spokes: no
    ports:
      - {switch: [ohio, utah], interface: lan0, trunk: [10 - 20, 30], mac_acl: {default: deny}}
    mac_acl:
      rules:
        - {action: deny, src: 0200.0000.0001}   # lost
        - {action: allow, between: [any, 02-00-00-00-00-02], ethertype: goose}
  office:
    kind: l3
    ports:
      - switch: ohio
        interface: lan1
        gateways: [198.18.1.1/24, "2001:db8:1::1/64"]
        routes: [{to: default, via: 198.18.1.9, preference: 200}]
    ip_acl:
      rules: [{action: allow, between: [[198.18.1.0/24, 198.18.2.0/24], any], protocol: tcp, port: 502}]
firewall:
  rules: [{action: deny, src: ohio, dst: utah}]
lab: {hosts: {}}
"""
ACL = "/networks/plant/mac-acl"
TRUNK = "port lan0 (trunk 10 - 20, 30) on ohio, utah"
FORMS = [
    ("/switches/ohio/edit", None),
    ("/switches/utah/edit", None),
    ("/networks/plant/edit", None),
    ("/networks/plant", f"Edit {TRUNK}"),
    ("/networks/office", "Edit port lan1 on ohio"),
    (ACL, "Edit rule 2"),
    ("/networks/office/ip-acl", "Edit rule 1"),
    ("/firewall", "Edit rule 1"),
    ("/network-file/edit", None),
]


class Console:
    def __init__(self, controller, password):
        self.controller, self.changes = controller, controller.changes
        self.client = create_app(controller).test_client()
        self.open("/login").send(username="admin", password=password)

    def open(self, address, link=None):
        sheet = Sheet.at(self.client, address)
        return sheet.follow(link) if link else sheet

    def read(self, *path):
        return self.changes.read(path).value

    @property
    def text(self):
        return self.changes.export().text

    def rival_sets(self, path, value, **terms):
        self.changes.edit(path, value, author="rival", terms=Terms(**terms))


@pytest.fixture(scope="module")
def logged_in(tmp_path_factory):
    settings = settings_in(tmp_path_factory.mktemp("editors"))
    with Controller(settings) as controller:
        controller.start(web_port=1)
        yield Console(controller, (settings.data / "admin-password").read_text().strip())


@pytest.fixture
def console(logged_in):
    logged_in.changes.apply(FILE.encode(), "file", author="test")
    return logged_in


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_untouched_form_changes_nothing(console, newline):
    console.changes.apply(FILE.replace("\n", newline).encode(), "file", author="test")
    for form in FORMS:
        assert "Nothing to save" in console.open(*form).send(step="save").text, form
    assert console.text == FILE.replace("\n", newline)


@pytest.mark.parametrize(
    ("form", "typed", "old", "new"),
    [
        (FORMS[1], {"keying": "edge"}, "  utah:\n", "  utah: {keying: edge}\n"),
        (("/switches/east/edit", None), {"link": "metered"}, "hub, link: normal", "hub"),
        (FORMS[0], {"management.address": "198.18.0.9/24"}, "0.250/24", "0.9/24"),
        (FORMS[2], {"aging": "1h"}, "10min", "1h"),
        (FORMS[3], {"interface": "lan7"}, "lan0", "lan7"),
        (FORMS[4], {"routes": "default via 198.18.1.8 preference 200"}, "198.18.1.9", "198.18.1.8"),
        (FORMS[5], {"ethertype": "ptp"}, "goose", "ptp"),
        (FORMS[6], {"port": "502, 1000 - 2000"}, "port: 502", "port: [502, 1000-2000]"),
        (FORMS[7], {"action": "allow"}, "deny, src: ohio", "allow, src: ohio"),
    ],
)
def test_save_changes_only_the_text_of_what_was_touched(console, form, typed, old, new):
    plan = console.open(*form).send(**typed)
    assert console.text == FILE
    plan.save()
    assert console.text == FILE.replace(old, new)


@pytest.mark.parametrize(
    ("form", "typed", "blamed"),
    [
        (("/new-switch",), {"name": "ohio"}, "name"),
        (("/new-switch",), {"name": "a/b"}, "name"),
        (("/new-network",), {"name": "plant"}, "name"),
        (("/new-network",), {"name": " "}, "name"),
        (FORMS[1], {"management.network": "plant"}, "management.address"),
        (FORMS[3], {"switch": "ohio, utha"}, "switch"),
        (FORMS[3], {"vlan": "7"}, "vlan"),
        (FORMS[4], {"routes": "default"}, "routes"),
        (FORMS[4], {"routes": "default via 198.18.7.7"}, "routes"),
        (FORMS[5], {"dst": "02:00"}, "dst"),
        (FORMS[5], {"position": "3"}, "position"),
        (FORMS[6], {"protocol": ""}, "port"),
        (FORMS[6], {"src": ","}, "src"),
        ((f"{ACL}/list",), {"macs": "02:00:00:00:00:07\r\n2.00E+11"}, "macs"),
        (("/networks/plant/block",), {"mac": "any"}, "mac"),
    ],
)
def test_fault_is_shown_at_its_field_beside_what_was_typed(console, form, typed, blamed):
    refused = console.open(*form).send(**typed, step="save")
    assert (refused.status, refused.invalid) == (422, {blamed})
    assert typed.items() <= refused.fields.items()
    assert console.text == FILE


def test_fault_of_a_route_names_the_line_that_it_was_typed_on(console):
    refused = console.open(*FORMS[4]).send(routes="default via 198.18.1.9\n\n198.19.0.0/16 via 198.18.7.7")
    assert re.findall(r">Line (\d+)<", refused.text) == ["3"]


def test_hits_stand_beside_their_rules_and_add_up_over_the_switches_of_a_port(console, monkeypatch):
    report = console.controller.acls("plant")
    for place, acl in enumerate(report.acls, 1):
        for number, rule in enumerate(acl.rules, 1):
            rule.hits = place * 10 + number
    monkeypatch.setattr(console.controller, "acls", lambda _network: report)
    port = console.open("/networks/plant").links[f"Edit {TRUNK}"]
    for address, hits in ((ACL, ["11", "12", "13"]), (f"{port}/mac-acl", [str(21 + 31)])):
        assert re.findall(r'"Hits">(\d+)', console.open(address).text) == hits


def test_nonsense_in_any_field_is_no_failure_of_the_controller(console):
    for form in [*FORMS, ("/new-switch",), ("/networks/office/new-port",), (f"{ACL}/list",)]:
        sheet = console.open(*form)
        for name in [name for name in sheet.fields if f"was.{name}" in sheet.fields]:
            for text in ("", "<<", "\0\u2028: [\N{SUPERSCRIPT TWO}"):
                sheet.send(**{name: text})
    for address in (
        f"/history/{'9' * 5000}",
        f"/history/{2**70}/rollback",
        "/firewall/default",
        f"{ACL}/rules/x",
    ):
        assert console.open(address).status in (400, 404)
    assert console.text == FILE


@pytest.mark.parametrize("at_the_plan", [False, True])
def test_conflict_saves_nothing_and_then_lays_what_was_typed_over_the_other_change(console, at_the_plan):
    sheet = console.open("/switches/utah/edit")
    sheet.fields |= {"description": "Mine", "hold_down": "9s"}
    sheet = sheet.send() if at_the_plan else sheet
    console.rival_sets(("switches", "utah"), {"keying": "edge", "hold_down": "7s"})
    refused = sheet.send(step="save")
    assert (refused.status, refused.invalid) == (409, {"hold_down"})
    assert "by rival" in refused.text
    assert console.read("switches", "utah") == {"keying": "edge", "hold_down": "7s"}
    refused.send().save()
    assert console.read("switches", "utah") == {"keying": "edge", "hold_down": "9s", "description": "Mine"}


def test_open_page_never_comes_to_mean_another_rule(console):
    path = ("networks", "plant", "mac_acl", "rules")
    first, second = console.read(*path)
    form, removal = console.open(ACL, "Edit rule 1"), console.open(ACL, "Remove rule 1")
    console.rival_sets(path, [second, first])
    again = removal.send(step="save")
    assert (again.status, console.read(*path)) == (409, [second, first])
    again.save()
    assert console.read(*path) == [second]
    orphan = form.send(ethertype="arp", step="save")
    assert (orphan.status, console.read(*path)) == (409, [second])
    orphan.send().save()
    assert console.read(*path) == [second, first | {"ethertype": "arp"}]


def test_form_of_a_network_that_is_gone_hands_back_what_was_typed(console):
    form = console.open("/networks/office/new-port")
    console.rival_sets(("networks", "office"), None)
    refused = form.send(gateways="198.18.77.1/24")
    assert (refused.status, "198.18.77.1/24" in refused.text) == (409, True)


def test_save_waits_for_the_revision_on_probation_and_keeps_its_own_time_to_confirm(console):
    plan = console.open("/switches/utah/edit").send(keying="edge")
    console.rival_sets(("firewall",), None, confirm_within=timedelta(hours=1))
    refused = plan.send(step="save", confirm_within="10m").send().send(step="save")
    console.changes.confirm(author="rival")
    assert (refused.status, console.read("switches", "utah")) == (409, None)
    refused.save()
    assert console.changes.confirm(author="test").changed
    assert console.read("switches", "utah") == {"keying": "edge"}


def test_what_an_empty_field_shows_may_also_be_typed(console):
    for form in FORMS:
        sheet = console.open(*form)
        shown = re.findall(r'placeholder="([^"]+)"[^>]* name="([^"]+)"', sheet.text)
        typed = {name: text for text, name in shown if sheet.fields.get(name) == ""}
        assert "Nothing to save" in sheet.send(**typed).text, typed
    console.open(*FORMS[3]).send(rate_limit="1mbit").save()
    console.open(*FORMS[3]).send(rate_limit="none").save()
    assert console.text == FILE


def test_blocked_mac_comes_first_and_only_once(console):
    plan = console.open("/networks/plant/block?mac=0200.0000.00AA")
    assert console.text == FILE
    plan.save()
    assert "Nothing to save" in console.open("/networks/plant/block?mac=02-00-00-00-00-aa").text
    first, *rest = console.read("networks", "plant", "mac_acl", "rules")
    assert (first, len(rest)) == ({"action": "deny", "between": ["02:00:00:00:00:aa", "any"]}, 2)


@pytest.mark.parametrize(
    ("place", "sources"),
    [
        ("last", ["0200.0000.0001", None, "02:00:00:00:00:09"]),
        ("first", ["02:00:00:00:00:09", "02:00:00:00:00:01", None]),
        ("alone", ["02:00:00:00:00:09", "02:00:00:00:00:01"]),
    ],
)
def test_list_goes_where_it_is_put_and_repeats_no_rule(console, place, sources):
    console.open(f"{ACL}/list").send(macs="020000000009\n020000000001", action="deny", place=place).save()
    assert [rule.get("src") for rule in console.read("networks", "plant", "mac_acl", "rules")] == sources


@pytest.mark.parametrize(("place", "lines"), [("last", ["2"]), ("first", [])])
def test_list_warns_of_a_mac_that_an_earlier_rule_decides_the_other_way(console, place, lines):
    plan = console.open(f"{ACL}/list").send(macs="020000000009\n020000000001", action="allow", place=place)
    assert re.findall(r"Line (\d+): rule 1 comes first", plan.text) == lines


def test_port_has_a_mac_acl_of_its_own(console):
    address = console.open("/networks/office").links["MAC ACL of lan1 on ohio: none"]
    console.open(f"{address}/new-rule").send(dst="multicast").save()
    rules = console.read("networks", "office", "ports", 0, "mac_acl", "rules")
    assert rules == [{"action": "deny", "dst": "multicast"}]


def test_two_ports_join_a_redundancy_group_together_and_leave_it_together(console):
    path = ("networks", "plant", "ports")
    before = console.read(*path)
    console.open(*FORMS[3]).send(switch="ohio").save()
    partner = (
        console.open("/networks/plant").links["Edit port lan0 (trunk 10 - 20, 30) on ohio"].split("/")[-1]
    )
    form = console.open("/networks/plant/new-port")
    form.send(switch="utah", interface="eth2", redundancy_group="hall", partner=partner).save()
    assert [port["redundancy_group"] for port in console.read(*path)] == ["hall", "hall"]
    console.open("/networks/plant", "Remove port eth2 on utah").save()
    assert console.read(*path) == [before[0] | {"switch": "ohio"}]


def test_removal_takes_along_what_cannot_stand_alone_or_says_what_is_in_the_way(console):
    assert "there is no hub" in console.open("/switches/east/remove").text
    console.open("/networks/plant/remove").save()
    assert "management" not in console.read("switches", "ohio")
    console.changes.apply(FILE.encode(), "file", author="test")
    plan = console.open("/switches/ohio/remove")
    assert "can no longer reach each other: the network no longer includes ohio" in plan.text
    plan.save()
    assert "ohio" not in console.text
    assert console.read("networks", "plant", "ports", 0, "switch") == ["utah"]
    assert "# lost" in console.text


def test_only_an_operator_may_send_a_large_form_and_only_where_one_is_needed(console):
    large = f"# {'x' * 600_000}\n{FILE}"
    assert console.open("/switches/utah/edit").send(description=large).status == 413
    for form in (FORMS[6], ("/networks/office/ip-acl/new-rule",)):
        assert console.open(*form).send(src="198.18.1.2, " * 6000, step="back").status == 200
    stranger = console.client.application.test_client()
    assert stranger.post("/network-file/edit", data={"text": large}).status_code == 413
    upload = {"upload.text": (io.BytesIO(large.encode("utf-16")), "plant.yaml")}
    console.open("/network-file/edit").send(**upload).save()
    assert console.text == large
