"""The pages that ask real switches."""

import re

import pytest
from playwright.sync_api import expect

from tests.browsing import browser, page
from tests.lab.traffic import mac_of, reach

__all__ = ["browser", "page"]

PLC, SCADA, STRANGER = "198.18.0.1", "198.18.0.2", "02:00:00:00:00:66"


@pytest.fixture(scope="module")
def lab(shared_plant):
    if shared_plant.switch("ohio")["datapath"] == "kernel":
        pytest.skip("the pages are the same on both back ends, and an emulated browser is slow")
    shared_plant.change(mac_acl={"rules": [{"action": "deny", "src": STRANGER}]})
    shared_plant.settle()
    reach(shared_plant, "plc", SCADA)
    return shared_plant


@pytest.fixture
def console(page, lab):
    page.goto(lab.facts["url"])
    page.get_by_label("User name").fill(lab.facts["user"])
    page.get_by_label("Password").fill(lab.facts["password"])
    page.get_by_role("button", name="Log in").click()
    return page


def test_a_switchs_page_shows_its_tunnels_ports_hosts_flows_and_checks(console, lab):
    console.get_by_role("link", name="ohio: Online").locator("text").click()
    east = console.get_by_role("table", name="Tunnels").get_by_role("row").filter(has_text="east")
    expect(east).to_contain_text(re.compile(r"AES-256-GCM.* ms.*in [\d.]+ k?bit/s", re.DOTALL))
    expect(console.get_by_role("table", name="Ports")).to_contain_text("Forwarding")

    console.get_by_role("link", name="Hosts").click()
    mac = mac_of(lab, "plc")
    console.get_by_label("MAC, IP address, port").fill(mac.hex(".", 2).upper())
    console.keyboard.press("Enter")
    expect(console.get_by_role("rowheader")).to_have_text([mac.hex(":")])
    expect(console.get_by_role("link", name="Block this MAC")).to_be_visible()

    console.get_by_role("link", name="Flows").click()
    console.get_by_role("combobox").select_option("90 ACL")
    console.get_by_role("button", name="Show").click()
    expect(console.get_by_role("heading", level=2)).to_have_text(["Table 90 ACL"])
    expect(console.get_by_role("rowheader").filter(has_text=STRANGER).first).to_contain_text("rule 1 of")

    console.get_by_role("link", name="Doctor").click()
    expect(console.get_by_role("row").filter(has_text="Open vSwitch").first).to_contain_text("Passes")
    console.get_by_role("button", name="Rekey").click()
    expect(console.get_by_role("status")).to_have_text("Tunnels with new keys: 2 of 2.")


def test_a_host_is_found_and_traced_to_its_port_or_to_the_rule_at_fault(console):
    console.get_by_label("Find a host").fill(SCADA)
    console.keyboard.press("Enter")
    expect(console.get_by_role("table", name="Places")).to_contain_text(re.compile(r"idaho\s+lan0"))
    console.get_by_role("link", name="Trace to").click()
    console.get_by_label("Source", exact=True).fill(PLC)
    console.keyboard.press("Enter")
    expect(console.get_by_role("status")).to_have_text("delivered at idaho on lan0")
    expect(console.get_by_role("list", name="Hops")).to_contain_text("In by port lan0")

    console.get_by_text("Where it enters").click()
    console.get_by_label("Entry switch").fill("ohio")
    console.get_by_label("Source", exact=True).fill(STRANGER)
    console.keyboard.press("Enter")
    expect(console.get_by_role("status")).to_have_text("dropped at ohio by rule 1 of plant's MAC ACL")
    console.get_by_role("link", name="Open the ACL").click()
    expect(console.get_by_role("table")).to_contain_text(STRANGER)
