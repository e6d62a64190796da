"""The pages, in a real browser."""

import json
import time

import pyotp
from playwright.sync_api import expect

from hipwan_channel import PortFault
from tests.browsing import log_in
from tests.serving import Device
from tests.web.agent import online


def test_page_follows_a_switch_from_nothing_to_online_and_back_without_a_reload(page, shared):
    shared.apply("switches: {}")
    log_in(page, shared)
    expect(page.get_by_role("main")).to_contain_text("hipwan apply plant.yaml")
    page.evaluate("window.neverReloaded = true")
    row, device = page.get_by_role("row").filter(has_text="dairy"), Device()

    shared.apply("switches: {dairy: {description: <b>Vats</b>}}")
    expect(row).to_contain_text("hipwan token dairy")
    expect(row).to_contain_text("<b>Vats</b>")

    with online(shared, device, shared.enrol("dairy", device)) as report:
        report(port_faults=(PortFault(interface="lan7", cause="is gone"),))
        expect(page.get_by_role("list", name="Alarms")).to_contain_text("lan7")
        for text in ("Online", str(device.identity.hit), "127.0.0.1"):
            expect(row).to_contain_text(text)
    expect(row).to_contain_text("Offline")
    assert page.evaluate("window.neverReloaded")

    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_page_shows_drained_hubs_active_hubs_and_revoked_switches(page, shared):
    shared.apply("switches: {upper: {role: hub}, lower: {role: hub}, weir}")
    shared.enrol("lower", Device())
    shared.request("PUT", "/api/v1/switches/upper/drain")
    row, device = page.get_by_role("row").filter(has_text="weir"), Device()

    with online(shared, device, shared.enrol("weir", device)) as report:
        report(active_hub="lower")
        log_in(page, shared)
        expect(row).to_contain_text("via lower")
    expect(page.get_by_role("row").filter(has_text="drained")).to_contain_text("upper")
    shared.request("POST", "/api/v1/switches/weir/revoke")
    page.reload()
    expect(row).to_contain_text("Revoked")


def test_page_says_when_the_controller_is_away_and_carries_on_when_it_returns(page, served):
    log_in(page, served)
    expect(page.get_by_role("heading", name="No switches yet")).to_be_visible()
    served.stop()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    served.start().apply("switches: {ohio}")
    expect(page.get_by_role("rowheader")).to_have_text("ohio")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_cookie_is_guarded_opens_no_rest_route_and_dies_with_the_logout(page, shared):
    log_in(page, shared)
    expect(page.get_by_role("heading", name="Switches", exact=True)).to_be_visible()
    [cookie] = page.context.cookies()
    stolen = {"headers": {"Cookie": f"{cookie['name']}={cookie['value']}"}, "anonymous": True}
    assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Lax")
    assert shared.request("GET", "/api/v1/status", **stolen).status == 401
    assert shared.request("POST", "/logout", **stolen).status == 400
    answer = shared.request("GET", "/", **stolen)
    assert answer.status == 200
    assert answer.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")

    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_label("Password")).to_be_visible()
    assert shared.request("GET", "/", **stolen).headers["Location"] == "/login"


def test_login_asks_for_the_code_of_a_user_who_has_one(page, shared):
    password = "seven kettles hum"

    def send(method, path, token=None, **body):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return shared.request(method, f"/api/v1{path}", json.dumps(body), headers=headers).json

    send("POST", "/users", name="tess", role="viewer", password=password)
    token = send("POST", "/api-tokens", name="setup", role="viewer", owner="tess")["token"]
    app = pyotp.TOTP(send("POST", "/me/totp", token, password=password)["secret"])
    used = app.now()
    assert send("PUT", "/me/totp", token, code=used)["totp"]

    log_in(page, shared, password, "tess")
    page.get_by_label("Code").fill(used)
    page.get_by_role("button", name="Log in").click()
    expect(page.get_by_role("alert")).to_contain_text("already used")
    page.get_by_label("Code").fill(app.at(time.time() + 30))
    page.get_by_role("button", name="Log in").click()
    expect(page.get_by_role("button", name="Log out")).to_be_visible()


def test_login_from_another_site_is_refused(shared):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = shared.request("POST", "/login", f"username=admin&password={shared.password}", headers=form)
    assert answer.status == 400


def test_guessing_is_refused_and_then_throttled(page, served):
    for name in ("admin", "nobody", "admin", "admin", "admin"):
        log_in(page, served, "guess", name)
        expect(page.get_by_role("alert")).to_have_text("Wrong user name or password.")
    log_in(page, served)
    expect(page.get_by_role("alert")).to_contain_text("Too many attempts")
