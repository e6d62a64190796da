"""The editors, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.browsing import log_in
from tests.web.editing import fill, press, review_and_save, save

PLANT = """\
switches: {gate: {role: hub}, kiln, mill}
networks:
  plant:
    ports: [{switch: [kiln, mill], interface: lan0}]
    mac_acl:
      rules:
        - {action: allow, src: "02:00:00:00:00:01"}
        - {action: deny, src: "02:00:00:00:00:02"}
"""


@pytest.fixture
def visit(page, shared):
    shared.apply(PLANT)
    log_in(page, shared)
    expect(page.get_by_role("button", name="Log out")).to_be_visible()
    return lambda path: page.goto(shared.url + path)


def read(controller, part):
    return controller.request("GET", f"/api/v1/{part}").json


def test_operator_goes_from_nothing_to_a_network_without_scripts(browser, shared):
    shared.apply("switches: {}")
    with browser.new_context(ignore_https_errors=True, java_script_enabled=False) as context:
        page = context.new_page()
        log_in(page, shared)
        for name, role in (("gate", "hub"), ("kiln", "spoke")):
            page.goto(f"{shared.url}/new-switch")
            review_and_save(page, name=name, role=role)
            expect(page.get_by_role("main")).to_contain_text("hipwan-agent enroll")
        page.goto(f"{shared.url}/networks")
        press(page, "Add a network")
        review_and_save(page, name="plant", description="<b>Line 1</b>")
        press(page, "Add a port")
        fill(page, switch="gate kiln", interface="lan0")
        press(page, "Review")
        expect(page.get_by_role("region", name="Plan")).to_contain_text("can now reach")
        assert "ports" not in read(shared, "networks/plant")
        fill(page, message="First line")
        save(page)
        expect(page.get_by_role("main")).to_contain_text("<b>Line 1</b>")
    assert read(shared, "networks/plant/ports") == [{"switch": ["gate", "kiln"], "interface": "lan0"}]
    assert read(shared, "switches/kiln") == {}
    assert read(shared, "revisions")["items"][0]["message"] == "First line"


def test_error_is_at_its_field_and_what_was_typed_outlasts_it_and_the_plan(page, visit):
    visit("/networks/plant/new-port")
    page.get_by_text("More settings").click()
    fill(page, switch="gate", interface="eth1", rate_limit="100MB/s")
    press(page, "Review")
    expect(page.get_by_label("Rate limit")).to_be_focused()
    expect(page.get_by_label("Rate limit")).to_have_accessible_description(re.compile("taken for bytes"))
    fill(page, rate_limit="100mbit")
    press(page, "Review")
    fill(page, message="Uplink")
    press(page, "Back")
    expect(page.get_by_label("Interface")).to_have_value("eth1")
    expect(page.get_by_label("Rate limit")).to_have_value("100mbit")
    press(page, "Review")
    expect(page.get_by_label("Why")).to_have_value("Uplink")


def test_rules_are_reordered_by_keyboard_on_a_phone(page, shared, visit):
    page.set_viewport_size({"width": 340, "height": 700})
    visit("/networks/plant/mac-acl")
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    page.get_by_role("link", name="Move rule 2 up").press("Enter")
    expect(page.get_by_role("region", name="Plan")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    page.get_by_label("Why").press("Enter")
    expect(page.locator("#rule-1")).to_contain_text("02:00:00:00:00:02")
    assert [rule["action"] for rule in read(shared, "networks/plant/mac_acl")["rules"]] == ["deny", "allow"]


def test_spreadsheet_larger_than_other_forms_may_be_becomes_rules_that_can_be_searched(page, shared, visit):
    rows = [f"{'Press ' * 10}{n};0200.0001.{n:04X}" for n in range(1000)]
    sheet = "\r\n".join(["Device;MAC", *rows]).encode("utf-16")
    visit("/networks/plant/mac-acl/list")
    page.get_by_label("upload").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": sheet})
    review_and_save(page, default="deny")
    expect(page.get_by_role("navigation", name="Pages")).to_contain_text("of 1002")
    page.get_by_label("Search the rules").fill("0200000103E7")
    press(page, "Search")
    expect(page.locator("tr[id]")).to_have_id("rule-1002")
    assert read(shared, "networks/plant/mac_acl")["default"] == "deny"


def test_fault_in_the_file_leads_to_its_line_and_the_saved_file_can_be_downloaded(page, visit):
    visit("/network-file/edit")
    fill(page, text=PLANT.replace("[kiln,", "[klin,"))
    press(page, "Review")
    expect(page.get_by_role("alert")).to_contain_text('did you mean "kiln"?')
    press(page, "Line 4")
    assert "[klin," in page.locator("#text").evaluate("t => t.value.slice(t.selectionStart, t.selectionEnd)")
    review_and_save(page, text=f"\n# Ovens\n{PLANT}")
    with page.expect_download() as download:
        press(page, "Download")
    assert download.value.path().read_bytes().decode() == f"\n# Ovens\n{PLANT}"


def test_change_on_probation_is_rolled_back_or_confirmed_from_the_banner(page, shared, visit):
    for button, outcome in (("Roll back now", {}), ("Confirm", {"default": "deny"})):
        visit("/firewall")
        press(page, "Deny by default")
        expect(page.get_by_role("region", name="Plan")).to_contain_text("can no longer reach")
        fill(page, confirm_within="10m")
        save(page)
        press(page, button)
        expect(page.get_by_role("heading", name="History")).to_be_visible()
        assert (read(shared, "firewall"), read(shared, "probation")["probation"]) == (outcome, None)

    page.get_by_role("rowheader").first.get_by_role("link").click()
    expect(page.get_by_label("Difference")).to_contain_text("+firewall: {default: deny}")
    page.get_by_role("link", name="Roll back to revision").click()
    expect(page.get_by_role("region", name="Plan")).to_contain_text("can now reach")
    assert read(shared, "firewall") == {"default": "deny"}
    save(page)
    assert read(shared, "firewall") == {}


def test_open_page_says_how_a_probation_ended_and_keeps_what_was_typed(page, shared, visit):
    def try_out(default):
        text = f"{PLANT}firewall: {{default: {default}}}"
        return shared.request("PUT", "/api/v1/intent?confirm_within=1h", text).json["revision"]

    confirmed = try_out("deny")
    visit("/new-network")
    fill(page, name="half-typed")
    with page.expect_popup():
        press(page, "Confirm")
    expect(page.get_by_role("status")).to_have_text(f"Revision {confirmed} is confirmed, and stays.")
    try_out("allow")
    expect(page.get_by_role("main")).to_contain_text("undoes itself")
    shared.request("POST", f"/api/v1/revisions/{confirmed}/rollback")
    expect(page.get_by_role("status")).to_contain_text("has been undone")
    expect(page.get_by_role("button", name="Confirm")).to_be_hidden()
    expect(page.get_by_label("Name", exact=True)).to_have_value("half-typed")


def test_what_was_typed_outlasts_the_login(page, shared, visit):
    visit("/new-network")
    fill(page, name="overnight")
    other = page.context.new_page()
    other.goto(shared.url)
    other.get_by_role("button", name="Log out").click()
    expect(page.get_by_role("alert")).to_contain_text("Your login has ended")
    press(page, "Review")
    log_in(other, shared)
    expect(page.get_by_role("alert")).to_be_hidden()
    review_and_save(page)
    assert read(shared, "networks/overnight") == {}
