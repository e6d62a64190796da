"""The pages for users, API tokens, one's account, the audit log, alarms and the API, in a real browser."""

import csv
import json
import os
import subprocess
import time

import pyotp
from playwright.sync_api import expect

from hipwan_channel import PortFault
from tests.browsing import log_in
from tests.serving import Device
from tests.web.agent import online

OLD, NEW = "wet gravel on the roof", "seven kettles hum"


def add_user(controller, name, role):
    user = json.dumps({"name": name, "role": role, "password": OLD})
    assert controller.request("POST", "/api/v1/users", user).status == 201


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def agree(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name).click()


def follow(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()


def fault(page, label):
    """What is said at a field that is marked as wrong."""
    field = page.get_by_label(label, exact=True)
    expect(field).to_have_attribute("aria-invalid", "true")
    return page.locator(f"#{field.get_attribute('aria-describedby')}").inner_text()


def cookie_of(page):
    [cookie] = page.context.cookies()
    return {"Cookie": f"{cookie['name']}={cookie['value']}"}


def fits_a_phone(page):
    page.set_viewport_size({"width": 340, "height": 700})
    return page.evaluate("document.documentElement.scrollWidth") <= 340


def test_admin_adds_a_user_changes_role_and_password_and_removes_them(page, shared):
    log_in(page, shared)
    follow(page, "Users")
    follow(page, "Add user")
    page.get_by_label("Name", exact=True).fill("Night.Shift")
    page.get_by_label("Password").fill("password1234")
    page.get_by_role("radio", name="operator").check()
    press(page, "Add user")
    assert "usual word" in fault(page, "Password")
    page.get_by_label("Password").fill(OLD)
    press(page, "Add user")
    expect(page.get_by_role("row", name="night.shift")).to_contain_text("operator")

    follow(page, "night.shift")
    page.get_by_role("radio", name="viewer").check()
    press(page, "Change role")
    expect(page.get_by_role("status")).to_have_text("night.shift has the role viewer.")
    page.get_by_label("New password").fill(NEW)
    press(page, "Set password")
    expect(page.get_by_role("status")).to_contain_text("new password")
    assert fits_a_phone(page)
    press(page, "Remove user")
    agree(page, "Remove user")
    expect(page.get_by_role("status")).to_contain_text("Removed night.shift")
    entries = shared.request("GET", "/api/v1/audit?subject=night.shift").json["items"]
    assert [e["action"] for e in entries] == ["user.remove", "user.password", "user.role", "user.add"]

    page.goto(f"{shared.url}/users/admin")
    press(page, "Remove user")
    agree(page, "Remove user")
    expect(page.get_by_role("main")).to_contain_text("is the last admin")
    expect(page.get_by_role("navigation", name="Main")).to_be_visible()
    follow(page, "Go back")
    expect(page).to_have_url(f"{shared.url}/users/admin")


def test_token_is_shown_once_runs_the_example_of_the_reference_and_ends_when_revoked(page, shared):
    add_user(shared, "scraper", "viewer")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    log_in(page, shared)
    follow(page, "API tokens")
    follow(page, "Create token")
    page.get_by_label("Name", exact=True).fill("<i>graphs</i>")
    page.get_by_label("Owner").select_option("scraper")
    page.get_by_label("Expires").select_option("In 7 days")
    page.get_by_role("radio", name="operator").check()
    press(page, "Create token")
    expect(page.get_by_role("group", name="Role")).to_contain_text("higher role than its owner")
    page.get_by_role("radio", name="viewer").check()
    press(page, "Create token")
    page.get_by_role("button", name="Copy").first.click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    token = page.evaluate("navigator.clipboard.readText()")

    follow(page, "API reference")
    page.get_by_text("Read whose token this is").click()
    example = page.locator("details[open]").get_by_label("Example").inner_text()
    environment = os.environ | shared.environment | {"HIPWAN_TOKEN": token, "no_proxy": "*"}

    def call():
        return json.loads(subprocess.run(["sh", "-c", example], env=environment, capture_output=True).stdout)

    assert call()["name"] == "scraper"
    assert fits_a_phone(page)
    with page.expect_download() as download:
        follow(page, "Download openapi.json")
    assert json.loads(download.value.path().read_text()) == shared.request("GET", "/api/v1/openapi.json").json

    follow(page, "API tokens")
    row = page.get_by_role("row", name="<i>graphs</i>")
    expect(row).to_contain_text("in 6 d")
    assert token not in page.content()
    row.get_by_role("button", name="Revoke").click()
    agree(page, "Revoke")
    expect(row).to_have_count(0)
    assert call()["status"] == 401


def test_viewer_changes_their_password_which_ends_their_other_logins(page, shared):
    add_user(shared, "watcher", "viewer")
    log_in(page, shared, OLD, "watcher")
    follow(page, "watcher")
    elsewhere = cookie_of(page)
    page.context.clear_cookies()
    log_in(page, shared, OLD, "watcher")
    follow(page, "watcher")

    def change(present, again):
        for label, text in (
            ("Present password", present),
            ("New password", NEW),
            ("New password again", again),
        ):
            page.get_by_label(label, exact=True).fill(text)
        press(page, "Change password")

    change(OLD, "seven kettles hun")
    assert "differs" in fault(page, "New password again")
    change("a guess", NEW)
    assert "is wrong" in fault(page, "Present password")
    assert shared.request("GET", "/", headers=elsewhere).status == 200
    change(OLD, NEW)
    expect(page.get_by_role("status")).to_contain_text("password is changed")
    assert shared.request("GET", "/", headers=elsewhere).status == 302


def test_codes_are_turned_on_and_off_and_the_login_leads_to_the_page_that_was_asked_for(page, shared):
    add_user(shared, "careful", "viewer")
    log_in(page, shared, OLD, "careful")
    follow(page, "careful")
    page.get_by_label("Your password").fill(OLD)
    press(page, "Set up codes")
    app = pyotp.TOTP(page.get_by_label("The secret", exact=True).inner_text())
    picture = page.get_by_role("img", name="QR code").inner_html()
    page.get_by_label("Code that").fill("12345")
    press(page, "Turn codes on")
    assert "code is wrong" in fault(page, "Code that the app shows")
    assert page.get_by_role("img", name="QR code").inner_html() == picture
    page.get_by_label("Code that").fill(app.now())
    press(page, "Turn codes on")
    expect(page.get_by_role("status")).to_contain_text("Codes are on")

    press(page, "Log out")
    page.goto(asked := f"{shared.url}/account?from=a+bookmark")
    page.get_by_label("User name").fill("careful")
    page.get_by_label("Password").fill(OLD)
    press(page, "Log in")
    page.get_by_label("Code").fill(app.at(time.time() + 30))
    press(page, "Log in")
    expect(page).to_have_url(asked)
    page.get_by_label("Your password").fill(NEW)
    press(page, "Turn codes off")
    assert "is wrong" in fault(page, "Your password")
    page.get_by_label("Your password").fill(OLD)
    press(page, "Turn codes off")
    expect(page.get_by_role("button", name="Set up codes")).to_be_visible()


def test_audit_log_is_filtered_and_its_download_runs_no_formula(page, shared):
    token = json.dumps({"name": "x;=1+1", "role": "viewer"})
    made = shared.request("POST", "/api/v1/api-tokens", token).json
    log_in(page, shared)
    follow(page, "Audit log")
    page.get_by_label("Action").fill("api-token")
    page.get_by_label("From").fill("2020-01-31T08:00")
    press(page, "Filter")
    expect(page.get_by_role("row", name="login.begin")).to_have_count(0)
    follow(page, made["id"])
    expect(page.get_by_role("row")).to_have_count(2)
    with page.expect_download() as download:
        follow(page, "Download CSV")
    [entry] = csv.DictReader(download.value.path().read_text().splitlines())
    assert entry["detail"].startswith('"x;\'=1+1" of admin')
    assert fits_a_phone(page)

    page.goto(f"{shared.url}/audit?until=teatime")
    assert "date and time" in fault(page, "Until (UTC)")


def test_alarm_comes_and_goes_without_a_reload_and_stays_in_the_history(page, shared):
    shared.apply("switches: {boiler}")
    log_in(page, shared)
    follow(page, "Alarms")
    expect(page.get_by_role("main")).to_contain_text("hipwan serve --webhook")
    page.get_by_role("searchbox", name="Switch").fill("boiler")
    press(page, "Filter")
    expect(page.get_by_role("heading", name="No alarm matches")).to_be_visible()
    row, device = page.get_by_role("row", name="lan7"), Device()

    with online(shared, device, shared.enrol("boiler", device)) as report:
        report(port_faults=(PortFault(interface="lan7", cause="<b>is gone</b>"),))
        expect(row).to_contain_text("<b>is gone</b>")
    expect(row).to_have_count(0)
    page.get_by_role("navigation", name="Alarms").get_by_role("link", name="History").click()
    expect(row).to_contain_text("Cleared")
    assert fits_a_phone(page)
    page.get_by_label("Kind").select_option("offline")
    press(page, "Filter")
    expect(row).to_have_count(0)
    expect(page.get_by_role("row", name="offline")).to_contain_text("Raised")
