"""Flow tokens while their parts stop and start."""

import socket

from hipwan_lab import _rest
from tests.lab.running import PATIENCE
from tests.lab.tokens.forging import Forger, syns
from tests.lab.tokens.visiting import HOSTS, connect, echoes, gets_in, knocking, sign_in
from tests.lab.traffic import Capture, reach
from tests.waiting import wait_until


def test_with_the_controller_stopped_users_get_in_also_after_the_gateway_has_lost_power(lab):
    lab.stop("controller")
    try:
        assert all(
            gets_in(lab, host, kind) for host in HOSTS for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM)
        )
        with Capture(lab, "server") as server, knocking(lab, "neighbour", port=7999):
            lab.stop("gate")
            lab.start("gate")
            reach(lab, "server", "198.18.9.1")
            assert all(gets_in(lab, host) for host in HOSTS)
        assert not [frame for frame in server.frames if frame[36:38] == (7999).to_bytes(2)]
    finally:
        lab.start("controller")
        lab.settle()


def test_an_admitted_connection_needs_no_agent_and_a_new_agent_takes_no_token_twice(lab):
    key = sign_in(lab)["key"]
    with connect(lab, "user") as client, Forger(lab, "wan") as forger, Capture(lab, "server") as server:
        (used,) = forger.attempts(key, 1)
        wait_until(lambda: syns(server, [used]), "the SYN", PATIENCE)
        lab.kill("gate", "hipwan-agent")
        assert echoes(client)
        lab.start_agent("gate")
        assert gets_in(lab, "user")
        since = len(lab.log("gate", "agent.log"))
        forger.knock(*used)
        wait_until(lambda: "refused a token" in lab.log("gate", "agent.log")[since:], "the refusal", PATIENCE)
        assert echoes(client)
    assert syns(server, [used]) == 1
    lab.settle()


def test_a_revocation_warns_of_a_gateway_that_has_only_just_been_cut_off(lab):
    def warnings(key_id):
        return _rest.call(lab.lab, "DELETE", f"client-keys/{key_id}")["warnings"]

    key_id = sign_in(lab)["id"]
    lab.command("cut", "gate", "controller")
    try:
        assert ["gateway gate has not confirmed" in each for each in warnings(key_id)] == [True]
    finally:
        lab.command("heal", "gate")
    wait_until(lambda: not warnings(key_id), "the gateway to confirm", PATIENCE)
    lab.settle()


def test_a_users_switch_passes_other_traffic_without_its_agent_and_recovers_from_a_crash(lab):
    lab.kill("user-switch", "ovs-vswitchd")
    assert gets_in(lab, "user")
    lab.kill("user-switch", "hipwan-agent")
    reach(lab, "user", lab.address("controller"))
    lab.stop("user-switch")
    lab.start("user-switch")
    assert gets_in(lab, "user")
