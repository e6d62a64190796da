"""Who gets through a gateway for flow tokens."""

import base64
import re
import select
import socket
import threading
import time
from ipaddress import IPv4Address

import pytest

from hipwan_lab._error import LabError
from hipwan_lab._token_demo import Visit, demonstrate
from tests.lab.running import PATIENCE
from tests.lab.tokens.forging import Forger, syns
from tests.lab.tokens.visiting import (
    HOSTS,
    OTHER_PORT,
    PORT,
    SERVER,
    TOKENS,
    connect,
    echoes,
    gets_in,
    install,
    knocking,
    revoke,
    sign_in,
)
from tests.lab.traffic import Capture, Pings, mac_of, reach, transfer
from tests.waiting import wait_until

UDP = socket.SOCK_DGRAM
SYN = 0x02


def refused(lab):
    return lab.agent_status("gate")["drops"]["bad_tokens"]


@pytest.fixture(scope="module")
def keys(lab):
    valid, expired, revoked = sign_in(lab), sign_in(lab, expires="1s"), sign_in(lab)
    revoke(lab, revoked["id"])
    wait_until(lambda: time.time() > expired["key"]["holder"]["expires"], "the key to expire")
    wrong = valid["key"] | {"keys": [{"key": base64.b64encode(bytes(32))}]}
    prolonged = expired["key"] | {"holder": expired["key"]["holder"] | {"expires": int(time.time()) + 999}}
    return valid["key"], [wrong, expired["key"], prolonged, revoked["key"]]


@pytest.mark.parametrize("origin", ["neighbour", "wan"], ids=["beside", "wrapped"])
def test_of_twenty_connections_each_only_those_with_a_valid_and_fresh_token_are_admitted(lab, keys, origin):
    valid, bad_keys = keys
    before = refused(lab)
    with Forger(lab, origin) as forger, Capture(lab, "server") as server:
        good = []
        for _ in range(20):
            good += (latest := forger.attempts(valid, 1))
            wait_until(lambda last=latest: syns(server, last), "a valid token's SYN", PATIENCE)
        bad = [each for key in (None, *bad_keys) for each in forger.attempts(key)]
        bad += forger.attempts(valid, age=60)
        for sequence, port, token in good:
            forger.knock(sequence, port + (origin != "wan"), token)
        wait_until(lambda: refused(lab) == before + 6 * 20, "the bad tokens to be counted", PATIENCE)
        assert gets_in(lab, "user")
    assert syns(server, bad) == 0
    assert syns(server, good) == 20


@pytest.mark.parametrize("host", HOSTS)
def test_twenty_connections_of_a_signed_in_user_are_admitted_and_logged(lab, host):
    since = len(lab.log("gate", "agent.log"))
    assert all(gets_in(lab, host) for _ in range(20))
    name, source = ("alice", lab.address("carrier")) if host == "user" else ("bob", "198.19.5.2")
    line = rf"admitted {name} to server: tcp from {source}:(\d+) to {SERVER}:{PORT}"
    # The gateway sends a packet before it logs it.
    wait_until(
        lambda: len(set(re.findall(line, lab.log("gate", "agent.log")[since:]))) == 20, "20 lines", PATIENCE
    )


def test_behind_two_nats_the_user_gets_in_and_a_neighbour_with_the_same_address_does_not(lab):
    with (
        Capture(lab, "server") as server,
        Capture(lab, "wan") as wan,
        Pings(lab, "neighbour", SERVER) as pings,
    ):
        with knocking(lab, "neighbour", 20, port=OTHER_PORT) as made:
            with (
                connect(lab, "neighbour", UDP) as twin,
                connect(lab, "neighbour", UDP, port=OTHER_PORT) as other,
            ):
                for _ in range(10):
                    twin.send(b"the same words")
                    other.send(b"let me in")
                    assert gets_in(lab, "user", UDP, b"the same words")
                    assert gets_in(lab, "user")
                assert not echoes(twin, b"the same words", patience=0.5)
            assert made() == 0
    # An earlier test's connection may still be closing.
    opening = [frame for frame in wan.frames if frame[23] != socket.IPPROTO_TCP or frame[47] == SYN]
    to_server = [frame for frame in opening if frame[30:34] == socket.inet_aton(SERVER)]
    assert {socket.inet_ntoa(frame[26:30]) for frame in to_server} == {lab.address("carrier")}
    assert {frame[36:38] for frame in to_server} >= {PORT.to_bytes(2), OTHER_PORT.to_bytes(2)}
    assert not [frame for frame in server.frames if frame[36:38] == OTHER_PORT.to_bytes(2)]
    assert pings.sent
    assert not pings.answered


def test_the_demo_fails_if_a_host_that_should_stay_out_gets_in(lab):
    visit = Visit("server", "server", IPv4Address(SERVER), 5201, admitted=(), refused=("user",))
    with pytest.raises(LabError, match="user reached service server"):
        demonstrate(lab.lab, visit, print)


def test_the_server_gets_the_first_packet_from_its_router_as_it_was_sent(lab):
    with Capture(lab, "traveller-switch") as sent, Capture(lab, "server") as server:
        assert gets_in(lab, "traveller", UDP, b"unchanged")
    (ours, *_), arrived = sent.holding(b"unchanged"), server.holding(b"unchanged")[0]
    router = lab.run("server", "ip", "neighbour", "show", "198.18.9.1").split()[4]
    assert arrived[:12] == mac_of(lab, "server") + bytes.fromhex(router.replace(":", ""))
    # All but the TTL and the two checksums.
    assert [arrived[a:b] for a, b in ((12, 22), (26, 40), (42, 99))] == [ours[12:22], ours[26:40], ours[42:]]
    assert arrived[22] == ours[22] - 1


def test_the_server_still_opens_connections_of_its_own(lab):
    reach(lab, "server", "198.19.5.2")
    sent, arrived = transfer(lab, "server", "traveller", "198.19.5.2", 1)
    assert arrived == sent


def test_revoking_a_key_ends_its_connections_and_a_new_key_gets_in_again(lab):
    doomed = sign_in(lab)
    install(lab, "user-switch", doomed["key"])
    with connect(lab, "user") as tcp, connect(lab, "user", UDP) as udp, connect(lab, "traveller") as other:
        assert all(map(echoes, (tcp, udp, other)))
        revoke(lab, doomed["id"])
        for client in (tcp, udp):
            wait_until(lambda c=client: not echoes(c, patience=2), "the connection to end", PATIENCE)
        install(lab, "user-switch", sign_in(lab)["key"])
        with Capture(lab, "server") as server:
            tcp.send(b"still there?")
            assert echoes(other)
            assert gets_in(lab, "user")
        assert not server.holding(b"hellostill")
        assert not echoes(tcp, patience=0.5)


def test_a_new_secret_voids_every_key(lab):
    old, secret = sign_in(lab)["key"], lab.wiring("gate")["tokens"]["secret"]
    assert "Revoked key" in lab.hipwan("client-key", "revoke", "--all").stdout
    wait_until(lambda: lab.wiring("gate")["tokens"]["secret"] != secret, "the new secret", PATIENCE)
    for host, user in zip(HOSTS, ("alice", "bob"), strict=True):
        install(lab, f"{host}-switch", sign_in(lab, f"{host}-switch", user)["key"])
        assert gets_in(lab, host)
    since = len(lab.log("gate", "agent.log"))
    with Forger(lab, "wan") as forger:
        wait_until(
            lambda: forger.attempts(old, 1) and "HMAC is wrong" in lab.log("gate", "agent.log")[since:],
            "the refusal",
            PATIENCE,
        )


def test_a_narrower_service_leaves_other_ports_open_and_a_user_taken_off_it_is_cut_off(lab):
    narrower = f"protocol: [tcp, udp], port: {PORT - 3}-{PORT + 3}, users: [alice]"
    with connect(lab, "user") as alices, connect(lab, "traveller") as bobs:
        assert all(map(echoes, (alices, bobs)))
        lab.apply(TOKENS.read_text().replace("users: [alice, bob]", narrower))
        try:
            wait_until(lambda: not echoes(bobs, patience=2), "bob's connection to end", PATIENCE)
            with knocking(lab, "neighbour") as neighbours, knocking(lab, "traveller") as travellers:
                assert echoes(alices)
                assert gets_in(lab, "neighbour", port=OTHER_PORT)
                for size in (5, 4000):
                    assert gets_in(lab, "neighbour", UDP, bytes(size), port=OTHER_PORT)
                    assert gets_in(lab, "user", UDP, bytes(size))
                with connect(lab, "neighbour", UDP) as stranger:
                    assert not echoes(stranger, bytes(4000), patience=0.5)
                reach(lab, "neighbour", SERVER)
                cause = "no service there is open to its user"
                wait_until(lambda: cause in lab.log("gate", "agent.log"), "the refusal", PATIENCE)
                assert neighbours() == travellers() == 0
        finally:
            lab.apply(TOKENS.read_text())


def test_a_gateway_with_its_sides_crossed_lets_nobody_in(lab):
    lab.apply(TOKENS.read_text().replace("outside: lan0, inside: lan1", "outside: lan1, inside: lan0"))
    try:
        with knocking(lab, "neighbour") as neighbours, connect(lab, "neighbour", UDP) as stranger:
            assert not echoes(stranger, patience=2)
            assert neighbours() == 0
    finally:
        lab.apply(TOKENS.read_text())
    assert gets_in(lab, "user")


def test_a_servers_word_in_a_forgotten_udp_flow_does_not_let_its_user_in(lab):
    lab.apply(TOKENS.read_text().replace("users:", "protocol: [tcp, udp], port: 7000-7001, users:"))
    try:
        with (
            lab.socket("server", socket.AF_INET, UDP) as server,
            lab.socket("wan", socket.AF_INET, UDP) as former,
        ):
            server.bind((SERVER, 7001))
            former.bind(("198.18.9.1", 0))
            for _ in range(3):
                server.sendto(b"still there?", former.getsockname())
                assert gets_in(lab, "user", UDP)
                former.sendto(b"yes", server.getsockname())
            assert gets_in(lab, "user")
            assert not select.select([server], [], [], 0.2)[0]
    finally:
        lab.apply(TOKENS.read_text())


def test_a_burst_of_bad_tokens_is_metered_and_admitted_flows_go_on(lab):
    def dropped_by_meters():
        statistics = lab.run("gate", "ovs-ofctl", "-OOpenFlow14", "meter-stats", "hipwan0")
        return sum(map(int, re.findall(r"0: packet_count:(\d+)", statistics)))

    before, logged, stopping = (
        dropped_by_meters(),
        lab.log("gate", "agent.log").count("\n"),
        threading.Event(),
    )
    with connect(lab, "user") as tcp, connect(lab, "user", UDP) as udp, Forger(lab, "neighbour") as forger:
        assert all(map(echoes, (tcp, udp)))

        def flood():
            while not stopping.wait(0.005):
                forger.flood(100)

        (flooding := threading.Thread(target=flood)).start()
        try:
            wait_until(lambda: dropped_by_meters() > before, "a meter to drop tokens", PATIENCE)
            assert all(echoes(client, b"%d" % number) for number in range(100) for client in (tcp, udp))
            assert gets_in(lab, "traveller")
        finally:
            stopping.set()
            flooding.join()
    assert lab.log("gate", "agent.log").count("\n") - logged < 30 + PATIENCE
    assert gets_in(lab, "user")
