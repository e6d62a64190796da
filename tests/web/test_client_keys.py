"""Signing in for a client key, by command and in the browser, and revoking it."""

import json
import re
from datetime import UTC, datetime, timedelta

import pyotp
import pytest
from playwright.sync_api import expect

from hipwan_channel import ClientKey, decode
from tests.browsing import log_in
from tests.serving import Device

PASSWORD = "seven kettles hum"
PLANT = """
switches: {gate, spare}
tokens:
  key_lifetime: 2h
  gateways: {gate: {outside: eth1, inside: eth2}, spare: {outside: eth1, inside: eth2}}
  services:
    shell: {gateway: gate, address: 198.18.9.10, protocol: tcp, port: 22, users: [ann, bo, cy, dee, eve]}
    wiki: {gateway: gate, address: 198.18.9.11, users: [ann, eve], description: The manuals}
    vault: {gateway: gate, address: 198.18.9.12, users: []}
    wide: {gateway: gate, address: [198.18.9.16/28, "2001:db8:aaaa:bbbb:cccc:dddd:eeee:0/112"], users: [gil]}
    later: {gateway: spare, address: 198.18.8.1, users: [fay]}
"""


@pytest.fixture(scope="module")
def plant(shared):
    shared.apply(PLANT)
    shared.enrol("gate", Device())
    return shared


def post(controller, path, token=None, **body):
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    return controller.request("POST", f"/api/v1{path}", json.dumps(body), headers=headers)


def add(controller, name):
    assert post(controller, "/users", name=name, role="remote", password=PASSWORD).status == 201


def login(controller, name, *options, stdin=f"{PASSWORD}\n"):
    return controller.hipwan("login", name, *options, stdin=stdin.encode(), HIPWAN_TOKEN="")


def states(controller, user):
    listed = json.loads(controller.hipwan("client-key", "list", "--user", user, "--json").stdout)
    return sorted(key["state"] for key in listed["items"])


def test_login_writes_a_private_key_for_the_users_own_services(plant, tmp_path):
    add(plant, "ann")
    (file := tmp_path / "key").touch(0o644)
    done = login(plant, "ann", "--service=wiki", "--expires=30d", f"--output={file}")
    assert "Chosen: wiki, 198.18.9.11 all ports" in done.stdout, done.stderr
    key = decode(ClientKey, file.read_bytes())
    assert file.stat().st_mode & 0o077 == 0
    assert ([service.name for service in key.services], key.chosen) == (["shell", "wiki"], ("wiki",))
    left = datetime.fromtimestamp(key.holder.expires, UTC) - datetime.now(UTC)
    assert timedelta(minutes=110) < left <= timedelta(hours=2)
    assert decode(ClientKey, login(plant, "ann", "-o", "-").stdout.encode()).chosen is None
    assert re.search(
        "(?s)not saved.*choose among shell, wiki", login(plant, "ann", "--service=vault", "-o", "-").stderr
    )
    assert "wrong user name or password" in login(plant, "ann", "-o", "-", stdin="wrong\n").stderr
    assert key.holder.serial.hex() in plant.hipwan("audit", "--action=key.issue").stdout


def test_a_user_with_no_service_or_no_gateway_is_told_so(plant):
    add(plant, "fay")
    assert 'gateway "spare" has not enrolled' in login(plant, "fay", "-o", "-").stderr
    assert "no protected service is open" in login(plant, "admin", "-o", "-", stdin=plant.password).stderr


def test_login_needs_the_code_of_a_user_who_has_codes(plant):
    assert post(plant, "/users", name="bo", role="viewer", password=PASSWORD).status == 201
    token = post(plant, "/api-tokens", name="t", role="viewer", owner="bo").json["token"]
    app = pyotp.TOTP(post(plant, "/me/totp", token, password=PASSWORD).json["secret"])
    assert plant.hipwan("user", "totp", "confirm", app.now(), HIPWAN_TOKEN=token).returncode == 0
    assert "the code is missing" in login(plant, "bo", "-o", "-").stderr
    assert "wrong code" in login(plant, "bo", "-o", "-", stdin=f"{PASSWORD}\n12\n").stderr
    assert states(plant, "bo") == []
    code = app.at(datetime.now(UTC) + timedelta(seconds=30))
    assert decode(ClientKey, login(plant, "bo", "-o", "-", stdin=f"{PASSWORD}\n{code}\n").stdout.encode())


def test_a_user_revokes_only_their_own_keys_and_an_admin_anyones(plant):
    for name in ("cy", "dee"):
        add(plant, name)
    own, other, _ = (
        post(plant, "/login", name=name, password=PASSWORD).json["id"] for name in ("cy", "dee", "dee")
    )
    as_cy = {"HIPWAN_TOKEN": post(plant, "/api-tokens", name="t", role="remote", owner="cy").json["token"]}
    assert re.findall("[0-9a-f]{16}", plant.hipwan("client-key", "list", **as_cy).stdout) == [own]
    assert "no such client key" in plant.hipwan("client-key", "revoke", other, **as_cy).stderr
    assert "needs the role admin" in plant.hipwan("client-key", "list", "--user=dee", **as_cy).stderr
    assert "gateway gate has not confirmed" in plant.hipwan("client-key", "revoke", own, **as_cy).stderr
    assert (states(plant, "cy"), states(plant, "dee")) == (["revoked"], ["valid", "valid"])
    assert plant.hipwan("client-key", "revoke", "--user=dee").stdout.count("Revoked key") == 2

    # SQLite gives the last user's number to the next.
    post(plant, "/login", name="dee", password=PASSWORD)
    plant.hipwan("user", "remove", "dee")
    assert states(plant, "dee") == ["revoked"] * 3
    assert plant.hipwan("client-key", "list", "--user=de").returncode == 1


def test_the_section_can_be_edited_alone(plant):
    section = plant.request("GET", "/api/v1/tokens").json
    section["services"]["vault"]["users"] = ["zed"]
    try:
        (warning,) = (
            w
            for w in plant.request("PUT", "/api/v1/tokens", json.dumps(section)).json["warnings"]
            if "vault" in w
        )
        assert 'names "zed", who is no user' in warning
    finally:
        plant.apply(PLANT)


def test_records_are_printed_for_a_zone_file(plant):
    lines = plant.hipwan("services", "--dns", "example.net").stdout.splitlines()
    record = "v=hipwan1 service=shell gateway=gate address=198.18.9.10 protocol=tcp port=22"
    assert lines[1] == f'_hipwan.example.net. IN TXT "{record}"'
    assert plant.hipwan("services", "--dns", "_hipwan.example.net").stdout.splitlines() == lines
    assert "cannot be a domain" in plant.hipwan("services", "--dns", "a b").stderr
    assert re.search("vault +gate +198.18.9.12 all ports +nobody", plant.hipwan("services").stdout)


@pytest.mark.parametrize("path", ["remote-access", "services"])
def test_the_pages_fit_a_phone(plant, page, path):
    post(plant, "/users", name="gil", role="viewer", password=PASSWORD)
    page.set_viewport_size({"width": 340, "height": 700})
    log_in(page, plant, PASSWORD, "gil")
    page.goto(f"{plant.url}/{path}")
    expect(page.get_by_text("eeee:0/112").first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 340


def test_a_remote_user_ticks_services_downloads_a_key_and_revokes_it_and_sees_nothing_else(plant, page):
    add(plant, "eve")
    log_in(page, plant, PASSWORD, "eve")
    expect(page.get_by_role("heading", name="Remote access")).to_be_visible()
    expect(page.get_by_role("navigation", name="Main").get_by_role("link")).to_have_text(["Remote access"])
    expect(page.get_by_role("checkbox", checked=False)).to_have_count(2)
    page.get_by_label("The manuals").check()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download key").click()
    key = decode(ClientKey, download.value.path().read_bytes())
    assert (key.user, key.chosen) == ("eve", ("wiki",))

    page.reload()
    page.get_by_role("row", name=key.holder.serial.hex()).get_by_role("button", name="Revoke").first.click()
    page.get_by_role("dialog").get_by_role("button", name="Revoke").click()
    expect(page.get_by_text("Revoked the key")).to_be_visible()
    assert states(plant, "eve") == ["revoked"]
    assert page.goto(f"{plant.url}/switches").status == 403
    assert "spare" not in page.content()
