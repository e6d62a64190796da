"""The agent's data folder. `stored/` has a sample of each format, less its keys, which never changes.

The second format only adds files.
"""

import asyncio
import json
import shutil
from dataclasses import replace
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

import pytest

from hipwan_agent import _resolving
from hipwan_agent._error import AgentError
from hipwan_agent._home import Home
from hipwan_channel import Basis

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def home(tmp_path):
    return Home(shutil.copytree(STORED / "1", tmp_path / "data"), tmp_path / "run")


def test_the_first_format_opens_whole(home):
    membership, wiring, program = home.membership(), home.wiring(), home.program()
    assert (membership.name, membership.datapath_id, membership.channel_port) == (
        "ohio",
        9166113429283951491,
        6654,
    )
    assert membership.hosts == ("controller.example.net", "192.0.2.7")
    assert [(tunnel.peer, tunnel.host) for tunnel in wiring.tunnels] == [
        ("east", "203.0.113.3"),
        ("west", "203.0.113.4"),
    ]
    assert (wiring.hubs, wiring.gates[0].interface, wiring.gates[0].key) == (
        (32769, 32772),
        "lan0",
        bytes(32),
    )
    assert (program.controller, len(program.flows)) == ("ssl:203.0.113.2:6653", 2)


def test_saving_what_is_there_already_spares_the_flash(home):
    home.save_wiring(home.wiring())
    before = (home.state / "wiring.json").stat().st_ino
    home.save_wiring(home.wiring())
    assert (home.state / "wiring.json").stat().st_ino == before


@pytest.mark.parametrize("part", ["wiring", "flows"])
def test_a_basis_is_saved_only_with_a_plan_that_is_new(home, part):
    home.save_wiring(wiring := home.wiring())
    home.offered_basis = Basis(revision=4, revised_us=1, changed_us=2)
    before = {file: file.stat().st_ino for file in home.state.iterdir()}
    home.save_wiring(wiring)
    home.save_program(program := replace(home.program(), controller="ssl:192.0.2.99:6653"))
    assert {file: file.stat().st_ino for file in home.state.iterdir()} == before
    assert home.basis() is None

    if part == "wiring":
        home.save_wiring(replace(wiring, hubs=()))
    else:
        home.save_program(replace(program, flows=()))
    assert Home(home.state, home.run).basis() == home.offered_basis


def test_the_basis_and_the_controllers_of_the_second_format_open(home):
    assert (home.basis(), home.controllers()) == (None, ())
    shutil.copytree(STORED / "2", home.state, dirs_exist_ok=True)
    assert home.basis() == Basis(revision=7, revised_us=1798522937000001, changed_us=1798522938000002)
    assert home.controllers() == ("standby.example.net",)


def test_a_damaged_plan_is_ignored_and_a_newer_enrolment_is_refused(home):
    (home.state / "wiring.json").write_text('{"lsi": "241.')
    assert home.wiring() is None
    enrolment = home.state / "enrolment.json"
    enrolment.write_text(json.dumps(json.loads(enrolment.read_text()) | {"format": 2}))
    with pytest.raises(AgentError, match="newer agent"):
        home.membership()


def test_a_name_keeps_its_last_address_when_dns_fails_even_after_a_reboot(home, monkeypatch):
    address = (IPv4Address("192.0.2.7"), IPv6Address("2001:db8::7"))
    answers = iter([OSError("no DNS"), address, OSError("no DNS")])
    monkeypatch.setattr(_resolving, "_look_up", lambda _host: next(answers))

    def resolve():
        return asyncio.run(_resolving.Resolver(home).resolve("east.example.net"))

    with pytest.raises(OSError, match="no DNS"):
        resolve()
    assert (resolve(), resolve()) == (address, address)
