"""The agent's search for the leader, among real listeners on loopback."""

import asyncio
import socket
import ssl
from contextlib import ExitStack, suppress
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives import serialization

from hipwan_agent import _dialling, _standing
from hipwan_agent._dialling import Dialler
from hipwan_agent._home import Home, Membership
from hipwan_agent._standing import Standing
from hipwan_channel import VERSION, Controllers, Datapath, Hello, Refusal, Welcome, encode, pause_before_call

LEADER, OTHER = "127.0.0.1", "127.0.0.2"


@pytest.fixture
def home(site, tmp_path):
    device, reply = site.switches["ohio"]
    home = Home(tmp_path / "switch", tmp_path / "run")
    for folder in (home.state, home.run):
        folder.mkdir()
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    home.tls_key.write_bytes(device.tls_key.private_bytes(*form))
    home.certificate.write_text(reply.certificate)
    home.ca.write_bytes(site.controller.ca_pem)
    return home


def dialler_of(site, home, *hosts):
    port = site.controller.channel_port
    return Dialler(home, Membership(name="ohio", datapath_id=0, hosts=hosts, channel_port=port))


async def reach(site, home, dialler):
    """Return the address at which it is welcomed."""
    device, reply = site.switches["ohio"]
    binding = {"hit": device.identity.hit, "datapath_id": reply.datapath_id, "datapath": Datapath.KERNEL}
    found = asyncio.Future()

    async def converse(call, _welcome):
        found.set_result(str(call.remote))
        await asyncio.Future()

    def hello(call):
        return Hello(version=VERSION, software="1", address=call.local, machine="one", **binding)

    calling = asyncio.create_task(dialler.keep_calling(Standing(home.run), hello, converse))
    try:
        return await asyncio.wait_for(found, 60)
    finally:
        calling.cancel()
        with suppress(asyncio.CancelledError):
            await calling


def test_enrolling_again_leads_a_running_agent_to_the_new_address(site, home):
    dialler, port = dialler_of(site, home, OTHER), site.controller.channel_port
    home.save_membership(Membership(name="ohio", datapath_id=0, hosts=("127.0.0.1",), channel_port=port))
    assert asyncio.run(reach(site, home, dialler)) == "127.0.0.1"


async def stand_by(site, answer):
    """Listen at OTHER with the controller's certificate. `answer` gives what to say, or None."""

    async def accept(reader, writer):
        with suppress(asyncio.CancelledError, OSError):
            await reader.readline()
            if (words := answer()) is None:
                await reader.read()
            else:
                writer.write(words)
        writer.close()

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(site.data / "server.pem")
    return await asyncio.start_server(accept, OTHER, site.controller.channel_port, ssl=tls)


@pytest.fixture
def hanging(site, monkeypatch):
    """Opens listeners that never accept. An agent that waited for one of them would never get on."""
    monkeypatch.setattr(_dialling, "_CONNECT_LIMIT", 3600)
    monkeypatch.setattr(_dialling, "SILENCE_LIMIT", 3600)
    monkeypatch.setattr(_dialling, "_HEAD_START", 0.05)
    with ExitStack() as stack:
        yield lambda host: stack.enter_context(socket.create_server((host, site.controller.channel_port)))


@pytest.mark.parametrize("other", ["dead", "hangs", "closes", "refuses", "mute"])
def test_the_leader_is_found_whatever_ails_the_first_host(site, home, hanging, monkeypatch, other):
    monkeypatch.setattr(_dialling, "_GREETING_LIMIT", 0.5)
    answers = {"closes": b"", "refuses": encode(Refusal(reason="a standby")) + b"\n", "mute": None}

    async def run():
        if other == "hangs":
            hanging(OTHER)
        with ExitStack() as stack:
            if other in answers:
                stack.callback((await stand_by(site, lambda: answers[other])).close)
            return await reach(site, home, dialler_of(site, home, OTHER, LEADER))

    assert asyncio.run(run()) == LEADER


def test_a_standby_is_called_again_while_the_old_leader_hangs(site, home, hanging):
    answers = iter([b"", encode(Welcome(name="ohio", openflow_port=1)) + b"\n"])
    hanging("127.0.0.3")

    async def run():
        async with await stand_by(site, lambda: next(answers)):
            return await reach(site, home, dialler_of(site, home, "127.0.0.3", OTHER))

    assert asyncio.run(run()) == OTHER


def test_every_address_of_a_name_is_tried(site, home, hanging, monkeypatch):
    hanging(OTHER)
    both = [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (address, 0)) for address in (OTHER, LEADER)]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: both)
    assert asyncio.run(reach(site, home, dialler_of(site, home, "controllers.example.net"))) == LEADER


def test_a_controller_that_was_heard_of_is_found_after_a_reboot(site, home):
    async def run():
        welcome = Welcome(name="ohio", openflow_port=1, controllers=(OTHER, LEADER))
        async with await stand_by(site, lambda: encode(welcome) + b"\n"):
            assert await reach(site, home, dialler_of(site, home, OTHER)) == OTHER
        return await reach(site, home, dialler_of(site, home, OTHER))

    assert asyncio.run(run()) == LEADER


def test_connected_agents_hear_of_a_new_standby(site):
    ohio = site.call("ohio", machine="one")
    assert ohio.next(Welcome).controllers == (LEADER,)
    ohio.take_plan()
    core = site.controller._core
    with core.changing:
        core.publish(replace(core.desired, controllers=(LEADER, OTHER)))
        assert ohio.next(Controllers).hosts == (LEADER, OTHER)


@pytest.mark.parametrize(("metered", "longest"), [(False, 5), (True, 60)])
def test_pauses_double_up_to_a_limit_and_are_spread_over_half_of_it(metered, longest):
    for failures in (*range(12), 10**6):
        limit = min(0.25 * 2 ** min(failures, 20), longest)
        pauses = [pause_before_call(failures, metered=metered) for _ in range(500)]
        assert limit / 2 <= min(pauses) < 0.6 * limit < 0.9 * limit < max(pauses) <= limit


def test_a_machine_that_has_booted_dials_no_peer_until_the_controller_has_had_its_say(tmp_path, monkeypatch):
    monkeypatch.setattr(_standing, "_PATIENCE", 3600)

    async def may_dial(verdict):
        standing = Standing(tmp_path)
        assert not await standing.permits_dialling(has_route=False)
        asking = asyncio.create_task(standing.permits_dialling(has_route=True))
        await standing.wants_verdict.wait()
        standing.wants_verdict.clear()
        assert not asking.done()
        verdict(standing)
        return await asking

    assert asyncio.run(may_dial(Standing.note_no_controller))
    assert not asyncio.run(may_dial(lambda standing: standing.note_refusal("contested")))
    assert not asyncio.run(may_dial(lambda standing: standing.note_refusal("clone")))
    # The next agent on this machine knows it too.
    assert not asyncio.run(may_dial(Standing.note_no_controller))
    assert asyncio.run(may_dial(Standing.note_welcome))
    assert Standing(tmp_path).claim().doubted


def test_a_silent_controller_does_not_keep_a_machine_that_has_booted_from_dialling(tmp_path, monkeypatch):
    monkeypatch.setattr(_standing, "_PATIENCE", 0.01)
    assert asyncio.run(Standing(tmp_path).permits_dialling(has_route=True))
