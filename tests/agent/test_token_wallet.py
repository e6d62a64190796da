"""Which services a user's switch sends tokens to."""

import inspect
import json
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from hipwan_agent._cli import main
from hipwan_agent._error import AgentError
from hipwan_agent._tokens import wallet
from hipwan_channel import announced_in, encode
from tests.agent import token_rig
from tests.agent.token_rig import HOLDER, SERVICE

KEY = replace(token_rig.KEY, holder=replace(HOLDER, expires=2**32 - 1))
STORED = Path(__file__).with_name("stored") / "3"
# OpenWrt's click has to be told.
STREAMS_APART = {"mix_stderr": False} if "mix_stderr" in inspect.signature(CliRunner).parameters else {}


@pytest.fixture
def tokens(tmp_path):
    def run(*words, stdin=None):
        return CliRunner(**STREAMS_APART).invoke(
            main, [f"--data={tmp_path}", f"--run-dir={tmp_path}", "tokens", *words], stdin
        )

    return run


def chosen(done):
    return [service["name"] for service in json.loads(done.stdout)["services"] if service["chosen"]]


def test_nothing_is_chosen_but_by_the_user_and_a_new_key_keeps_the_choice(tokens, tmp_path):
    unchosen = encode(replace(KEY, chosen=None))
    assert "No service gets tokens" in tokens("install", "-", stdin=unchosen).stdout
    assert chosen(tokens("install", "-", "--json", stdin=unchosen)) == []
    assert (tmp_path / "tokens/wallet.json").stat().st_mode & 0o077 == 0
    assert chosen(tokens("allow", "server", "--json")) == ["server"]
    assert chosen(tokens("install", "-", "--json", stdin=unchosen)) == ["server"]
    assert "tokens to   server: 198.18.9.10, 2001:db8:9::10 all ports" in tokens("status").stdout
    assert chosen(tokens("deny", "server", "--json")) == []
    assert chosen(tokens("install", "-", "--json", stdin=encode(KEY))) == ["server"]
    assert chosen(tokens("install", "-", "--json", stdin=encode(replace(KEY, user="bob", chosen=None)))) == []


def test_a_no_to_every_service_is_a_choice_too(tokens):
    tokens("install", "-", stdin=encode(KEY))
    assert chosen(tokens("install", "-", "--json", stdin=encode(replace(KEY, chosen=())))) == []


def test_a_service_that_has_moved_is_followed_only_when_the_user_says_so(tokens):
    tokens("install", "-", stdin=encode(KEY))
    moved = replace(KEY, services=(replace(SERVICE, protocols=(6,)),), chosen=None)
    assert "server has moved" in tokens("install", "-", stdin=encode(moved)).stdout
    assert tokens("allow", "server").stdout.endswith(
        "tokens to   server: 198.18.9.10, 2001:db8:9::10 tcp all ports\n"
    )


@pytest.mark.parametrize(
    ("words", "stdin", "complaint"),
    [
        (["install", "-"], b"hello", "is not a client key"),
        (["install", "-"], encode(KEY).replace(b"198.18.9.10/32", b"x"), "is not a client key"),
        (["install", "-"], encode(KEY).replace(b'"server"', b'"\\u001b[2J"'), "is not a client key"),
        (["install", "-"], encode(replace(KEY, format=2)), "upgrade"),
        (
            ["install", "-"],
            encode(replace(KEY, holder=replace(HOLDER, expires=9**9), chosen=())),
            "expired at",
        ),
        (["allow", "sever"], None, 'did you mean "server"?'),
        (["deny", "wiki"], None, 'no service "wiki"'),
        (["run", "--outside=eth0"], None, "--inside or --internal"),
    ],
)
def test_bad_input_is_refused_and_the_key_stays(tokens, words, stdin, complaint):
    tokens("install", "-", stdin=encode(KEY))
    done = tokens(*words, stdin=stdin)
    assert (done.exit_code, complaint in done.stderr) == (1, True), done.output
    assert chosen(tokens("status", "--json")) == ["server"]


def test_a_record_changes_neither_a_choice_nor_what_the_controller_said():
    def announcing(held, address):
        records = (f"v=hipwan1 service={name} gateway=gate address={address}" for name in ("wiki", "server"))
        return held.with_discovered(map(announced_in, records))

    first = announcing(wallet.with_key(None, KEY), "198.18.9.11")
    assert first.chosen == first.allowing(["server"]).chosen == (SERVICE,)
    moved = announcing(first.allowing(["wiki"]), "203.0.113.66")
    assert [service.reach for service in moved.chosen] == [SERVICE.reach, "198.18.9.11 all ports"]
    with pytest.raises(AgentError, match='not for gateway "other"'):
        first.with_discovered([replace(SERVICE, name="wiki", gateway="other")]).allowing(["wiki"])


@pytest.mark.parametrize(
    "facts",
    [
        "service=a gateway=g",
        "service=a gateway=g address=0.0.0.0/0",
        "service=a gateway=g address=198.18.9.1/24",
        "service=a gateway=g address=198.18.9.1 port=22",
        "service=a gateway=g address=198.18.9.1 protocol=icmp",
        "service=a gateway=g address=198.18.9.1 protocol=tcp port=9-1",
        "service=a gateway=g address=198.18.9.1 protocol=tcp port=70000",
        "service=\x1b gateway=g address=198.18.9.1",
    ],
)
def test_a_damaged_record_is_refused(facts):
    with pytest.raises(ValueError, match=r"."):
        announced_in(f"v=hipwan1 {facts}")


def test_what_the_first_release_stored_still_means_the_same():
    key = wallet.read_key((STORED / "hipwan-key.json").read_bytes(), "key")
    held = wallet.load(STORED / "wallet.json")
    assert held.key == key
    assert [service.reach for service in held.chosen] == ["198.18.9.10 tcp port 22"]
    assert held.key_for(held.offers()["wiki"]) == key.holder.key(bytes(range(32)))
    assert (key.holder.mark, key.holder.expires) == (0x2210, 1767366245)
