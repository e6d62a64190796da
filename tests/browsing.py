"""A real browser, which reaches nothing but loopback."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on PATH; run `make setup`"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def page(browser):
    with browser.new_context(ignore_https_errors=True) as context:
        opened, complaints = context.new_page(), []
        opened.on("pageerror", lambda error: complaints.append(str(error)))
        opened.on("console", lambda line: "Security Policy" in line.text and complaints.append(line.text))
        yield opened
        assert complaints == []


def log_in(page, controller, password=None, name="admin"):
    page.goto(controller.url)
    page.get_by_label("User name").fill(name)
    page.get_by_label("Password").fill(password or controller.password)
    page.get_by_role("button", name="Log in").click()
