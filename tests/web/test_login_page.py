"""Logging in and out, in a real browser."""

import json
import time

import pyotp
from playwright.sync_api import expect

from tests.browsing import log_in


def test_cookie_is_guarded_opens_no_rest_route_and_dies_with_the_logout(page, shared):
    log_in(page, shared)
    expect(page.get_by_role("heading", name="Overview", exact=True)).to_be_visible()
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
