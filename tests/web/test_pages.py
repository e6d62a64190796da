"""The overview, switches, find and trace in a real browser. What needs real switches is in the lab."""

import re

from playwright.sync_api import expect

from hipwan_channel import ENROL_PATH, EnrolmentReply, PortFault, decode, encode
from tests.browsing import log_in
from tests.serving import Device
from tests.web.agent import online


def visit(page, controller, path):
    log_in(page, controller)
    page.goto(controller.url + path)


def row_of(page, name):
    return page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))


def fits_a_phone(page):
    page.set_viewport_size({"width": 340, "height": 700})
    return page.evaluate("document.documentElement.scrollWidth") <= 340


def enrol_by_command(page, controller, device):
    token = re.match(r"hipwan-agent enroll (\S+) &&", page.get_by_label("Command").inner_text())[1]
    answer = controller.request("POST", ENROL_PATH, encode(device.request(token)), anonymous=True)
    return decode(EnrolmentReply, answer.body)


def test_list_and_map_follow_a_switch_from_nothing_to_online_and_back_without_a_reload(page, shared):
    shared.apply("switches: {}")
    visit(page, shared, "/switches")
    expect(page.get_by_role("heading", name="No switches yet")).to_be_visible()
    overview = page.context.new_page()
    overview.goto(shared.url)
    page.get_by_label("Name, HIT").fill("half a thou")
    overview.evaluate("window.neverReloaded = true")
    row, device = row_of(page, "dairy"), Device()

    shared.apply("switches: {dairy: {description: <b>Vats</b>}}")
    expect(row).to_contain_text("Not enrolled")
    expect(row).to_contain_text("<b>Vats</b>")

    with online(shared, device, shared.enrol("dairy", device)) as report:
        report(port_faults=(PortFault(interface="lan7", cause="is gone"),))
        expect(overview.get_by_role("list", name="Alarms")).to_contain_text("lan7")
        for text in ("Online", str(device.identity.hit), "127.0.0.1", "kernel", "9.8.7"):
            expect(row).to_contain_text(text)
        row.get_by_role("link").focus()
    expect(row).to_contain_text("Offline")
    expect(row.get_by_role("link")).to_be_focused()
    expect(page.get_by_label("Name, HIT")).to_have_value("half a thou")
    assert fits_a_phone(page)

    mark = overview.get_by_role("link", name="dairy: Offline")
    expect(mark).to_be_visible()
    assert overview.evaluate("window.neverReloaded")
    assert fits_a_phone(overview)
    mark.locator("text").click()
    expect(overview.get_by_role("main")).to_contain_text("Check its power and its uplink")
    for tab in ("Hosts", "Flows", "Doctor"):
        overview.get_by_role("link", name=tab).click()
        expect(overview.get_by_role("main")).to_contain_text("Only the switch itself can fill this tab")


def test_overview_guides_until_there_is_a_network_and_one_command_brings_a_switch_online(page, shared):
    shared.apply("switches: {}")
    log_in(page, shared)
    step, device = page.locator("[aria-current=step]"), Device()
    for text, following in (
        ("Add a hub", "{mill: {role: hub}}"),
        ("Add a switch", "{mill: {role: hub}, barn}"),
    ):
        expect(step).to_contain_text(text)
        shared.apply(f"switches: {following}")
        page.reload()

    step.get_by_role("button", name="Enrol barn").click()
    command = page.get_by_label("Command").inner_text()
    expect(page.get_by_role("status")).to_contain_text("Waiting for the device")
    with online(shared, device, enrol_by_command(page, shared, device)):
        expect(page.get_by_role("status")).to_contain_text("barn is online")
    expect(page.get_by_label("Command")).to_have_text(command)
    assert fits_a_phone(page)
    assert shared.request("GET", "/api/v1/audit?action=switch.token&subject=barn").json["total"] == 1

    shared.enrol("mill", Device())
    page.goto(shared.url)
    expect(step).to_contain_text("Build a network")
    shared.apply(
        "switches: {mill: {role: hub}, barn}\nnetworks: {farm: {ports: [{switch: barn, interface: lan0}]}}"
    )
    page.reload()
    expect(page.get_by_role("heading", name="Finish setting up")).to_be_hidden()


def test_a_hub_is_drained_and_a_switch_revoked_only_after_a_question(page, shared):
    shared.apply("switches: {upper: {role: hub}, lower: {role: hub}, weir}")
    visit(page, shared, "/switches/upper/drain")
    page.get_by_role("button", name="Drain").click()
    expect(page.get_by_role("status")).to_contain_text("nowhere to go")
    shared.enrol("lower", Device())
    page.get_by_role("link", name="Drain").click()
    assert not shared.switch("upper")["drained"]
    page.get_by_role("button", name="Drain").click()
    device = Device()

    with online(shared, device, shared.enrol("weir", device)) as report:
        report(active_hub="lower")
        page.goto(f"{shared.url}/switches")
        expect(row_of(page, "weir")).to_contain_text("via lower")
    expect(row_of(page, "upper")).to_contain_text("drained")
    page.get_by_role("link", name="upper").click()
    page.get_by_role("button", name="Undrain").click()
    assert not shared.switch("upper")["drained"]

    page.goto(f"{shared.url}/switches/weir")
    page.get_by_role("link", name="Revoke").click()
    expect(page.get_by_role("main")).to_contain_text(f"{device.identity.hit}, is barred for ever")
    assert shared.switch("weir")["enrolled"]
    page.get_by_role("button", name="Revoke").click()
    page.goto(f"{shared.url}/switches")
    expect(row_of(page, "weir")).to_contain_text("Revoked")


def test_posting_a_replacement_again_leaves_the_new_device_alone(page, shared):
    shared.apply("switches: {kiln}")
    shared.enrol("kiln", Device())
    visit(page, shared, "/switches/kiln")
    page.get_by_role("link", name="Replace the hardware").click()
    page.get_by_role("button", name="Revoke, and show the command").click()
    new = Device()
    enrol_by_command(page, shared, new)
    page.reload()
    expect(page.get_by_role("status")).to_contain_text("Nothing was changed")
    assert shared.switch("kiln")["hit"] == str(new.identity.hit)


def test_many_switches_are_searched_sorted_paged_and_found(page, shared):
    shared.apply(f"switches: {{core: {{role: hub}}, {', '.join(f'site{n:02}' for n in range(60))}}}")
    shared.enrol("site42", device := Device())
    visit(page, shared, "/switches")
    names = page.get_by_role("rowheader")
    page.get_by_role("link", name="Next").click()
    expect(names).to_have_count(11)
    page.get_by_role("link", name="Name").click()
    expect(names.first).to_have_text("site59")
    page.get_by_label("Status").select_option("Not started")
    page.get_by_role("button", name="Search").click()
    expect(names).to_have_text(["site42"])
    page.goto(f"{shared.url}/switches/core?page=2")
    expect(names).to_have_count(10)

    def find(text):
        page.get_by_label("Find a host").fill(text)
        page.keyboard.press("Enter")

    for part, count in (("SITE1", 10), (str(device.identity.hit)[-12:], 1), ("<i>", 0)):
        find(part)
        expect(page.get_by_role("heading", level=1)).to_have_text(f"Find {part}")
        expect(names).to_have_count(count)
    for whole, name in (("core", "core"), (device.identity.hit.exploded.upper(), "site42")):
        find(whole)
        expect(page).to_have_url(f"{shared.url}/switches/{name}")
    find("0200.0000.00AB")
    expect(page.get_by_role("heading")).to_have_text(
        ["Find 02:00:00:00:00:ab", "No switch has seen this host"]
    )


def test_trace_marks_each_bad_field_and_asks_for_more_by_the_name_of_a_field(page, shared):
    shared.apply("switches: {forge}")
    visit(page, shared, "/trace?src=plc&dst=198.18.0.2&port=70000&switch=nowhere&src_mac=1")
    for label, text in (
        ("Source", "plc"),
        ("Port", "70000"),
        ("Entry switch", "nowhere"),
        ("Source MAC", "1"),
    ):
        expect(page.get_by_label(label, exact=True)).to_have_value(text)
        expect(page.get_by_label(label, exact=True)).to_have_attribute("aria-invalid", "true")
    assert fits_a_phone(page)
    page.goto(f"{shared.url}/trace?src=198.18.0.1&dst=::1")
    expect(page.get_by_role("alert")).to_contain_text("two IP versions")
    page.goto(f"{shared.url}/trace?src=198.18.0.1&dst=198.18.0.2")
    expect(page.get_by_role("status")).to_contain_text("say where it is with “Entry switch”")
    expect(page.get_by_label("Entry switch")).to_be_visible()


def test_page_of_a_switch_that_is_removed_says_so(page, shared):
    shared.apply("switches: {shed}")
    visit(page, shared, "/switches/shed")
    shared.apply("switches: {}")
    expect(page.get_by_role("main")).to_contain_text("There is no switch 'shed'")


def test_page_says_when_the_controller_is_away_and_carries_on_when_it_returns(page, served):
    log_in(page, served)
    expect(page.get_by_role("heading", name="No switches yet")).to_be_visible()
    served.stop()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    served.start().apply("switches: {ohio}")
    expect(page.get_by_role("link", name="ohio: Not enrolled")).to_be_visible()
    expect(page.get_by_role("alert")).to_be_hidden()
