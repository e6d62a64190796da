"""From an empty controller to a running network, and through a day's work on it, by the pages alone."""

import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from hipwan_lab._building import build
from hipwan_lab._drawing import draw
from hipwan_lab._scenario import read_scenario
from tests.browsing import browser, log_in, page
from tests.lab.running import PATIENCE, RunningLab
from tests.lab.traffic import Pings, reach
from tests.waiting import wait_until

__all__ = ["browser", "page"]

PLC_MAC, PLC, HMI, SCADA = "02:00:00:00:00:01", "198.18.0.1", "198.18.0.2", "198.18.0.3"
HARDWARE = f"""
switches: {{east, ohio}}
lab:
  hosts:
    plc:   {{switch: ohio, interface: lan0, address: {PLC}/24, mac: "{PLC_MAC}"}}
    hmi:   {{switch: ohio, interface: lan0, address: {HMI}/24}}
    scada: {{switch: east, interface: lan0, address: {SCADA}/24}}
"""
SLOWLY = {"timeout": PATIENCE * 1000}


class UnconfiguredLab(RunningLab):
    """Its devices are cabled and powered, and its controller has heard of none."""

    def __enter__(self):
        scenario = read_scenario(HARDWARE.encode(), "hardware.yaml")
        layout = draw(scenario.intent, scenario.lab, "userspace")
        self.lab = build(self.folder, layout, "empty.yaml", b"switches: {}")
        return self


@pytest.fixture
def lab():
    with UnconfiguredLab(None) as running:
        yield running


def follow(scope, name):
    scope.get_by_role("link", name=name, exact=True).first.click()


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def search(page, text):
    page.get_by_label("Find a host").fill(text)
    page.keyboard.press("Enter")


def save(page, planned, why=""):
    expect(page.get_by_role("region", name="Plan")).to_contain_text(planned)
    page.get_by_label("Why").fill(why)
    press(page, "Save")


def add_and_enrol(page, lab, name, role):
    follow(page, "Switches")
    follow(page, "Add switch")
    page.get_by_label("Name", exact=True).fill(name)
    page.get_by_label("Role").select_option(role)
    press(page, "Review")
    save(page, name)
    command = page.get_by_label("Command").inner_text()
    expect(page.get_by_role("main")).to_contain_text("Waiting for the device")
    lab.lab.spawn(name, ["sh", "-c", f"{command} --datapath userspace"], "agent.log")
    expect(page.get_by_role("main")).to_contain_text(f"{name} is online", **SLOWLY)


def build_network(page):
    follow(page, "Networks")
    page.get_by_role("link", name="Add").first.click()
    page.get_by_label("Name", exact=True).fill("plant")
    press(page, "Review")
    save(page, "plant")
    follow(page, "Add a port")
    page.get_by_label("Switch").fill("east, ohio")
    page.get_by_label("Interface").fill("lan0")
    press(page, "Review")
    save(page, "gained")


def look_into_ohio(page):
    search(page, PLC)
    place = page.get_by_role("table", name="Places").get_by_role("row", name=PLC_MAC)
    expect(place).to_contain_text("lan0")
    follow(place, "ohio")
    expect(page.get_by_role("table", name="Ports")).to_contain_text("Forwarding")
    tunnel = page.get_by_role("table", name="Tunnels").get_by_role("row", name="east")
    expect(tunnel).to_contain_text(re.compile(r"aes-256-gcm.* ms.*in [\d.]+ k?bit/s", re.DOTALL))
    press(page, "Rekey")
    expect(page.get_by_role("status")).to_have_text("Tunnels with new keys: 1 of 1.")
    follow(page, "Doctor")
    expect(page.get_by_role("row", name="Open vSwitch").first).to_contain_text("Passes")
    follow(page, "Hosts")
    page.get_by_label("MAC, IP address, port").fill("0200.0000.0001")
    page.keyboard.press("Enter")
    expect(page.get_by_role("rowheader")).to_have_text([PLC_MAC])


def find_the_block_among_the_flows(page):
    search(page, "ohio")
    follow(page, "Flows")
    page.get_by_label("Table", exact=True).select_option("90 ACL")
    press(page, "Show")
    expect(page.get_by_role("heading", level=2)).to_have_text(["Table 90 ACL"])
    expect(page.get_by_role("rowheader", name=PLC_MAC).first).to_contain_text("rule 1 of")


def wait_until_only_the_hmi_is_answered(lab):
    with Pings(lab, "plc", SCADA, rate=20) as blocked, Pings(lab, "hmi", SCADA, rate=20) as spared:

        def is_blocked():
            before = len(blocked.answered)
            spared.wait_for_answers(10)
            return len(blocked.answered) == before

        wait_until(is_blocked, "the PLC's pings to go unanswered", PATIENCE)


def trace(page):
    search(page, SCADA)
    follow(page, "Trace to")
    page.get_by_label("Source", exact=True).fill(PLC_MAC)
    press(page, "Trace")
    return page.get_by_role("region", name="Result").get_by_role("status")


def test_operator_builds_blocks_traces_rolls_back_and_sees_a_switch_die(page, lab):
    log_in(page, SimpleNamespace(url=lab.lab.credentials()["HIPWAN_URL"], password=lab.lab.password()))
    add_and_enrol(page, lab, "east", "hub")
    add_and_enrol(page, lab, "ohio", "spoke")
    build_network(page)
    reach(lab, "plc", SCADA)

    look_into_ohio(page)
    page.get_by_role("row", name=PLC_MAC).get_by_role("link", name="Block").click()
    save(page, PLC_MAC, why="It floods the line")
    wait_until_only_the_hmi_is_answered(lab)
    expect(trace(page)).to_have_text("dropped at ohio by rule 1 of plant's MAC ACL")
    follow(page, "Open the ACL")
    expect(page.get_by_role("row", name=PLC_MAC).locator("[data-label=Hits]")).not_to_have_text("0")
    find_the_block_among_the_flows(page)

    follow(page, "History")
    page.get_by_role("row", name="It floods the line").get_by_role("link", name="Revision").click()
    page.get_by_role("link", name="Roll back").click()
    save(page, "MAC ACL")
    reach(lab, "plc", SCADA)
    expect(trace(page)).to_have_text("delivered at east on lan0")
    expect(page.get_by_role("list", name="Hops")).to_contain_text("In by the tunnel from ohio")

    follow(page, "Switches")
    row = page.get_by_role("row").filter(has=page.get_by_role("rowheader", name="ohio"))
    expect(row).to_contain_text("Online")
    page.evaluate("window.neverReloaded = true")
    lab.stop("ohio")
    expect(row).to_contain_text("Offline", **SLOWLY)
    assert page.evaluate("window.neverReloaded")
    assert "Traceback" not in lab.log("controller", "controller.log")
