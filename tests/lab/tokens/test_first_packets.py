"""What a user's switch adds to its traffic, and what becomes of first packets that are lost or large."""

import json
import secrets
import socket
import time
from itertools import islice

import pytest

from tests.lab.running import PATIENCE
from tests.lab.tokens.visiting import (
    HOSTS,
    PORT,
    SERVER,
    TOKENS,
    connect,
    dropping,
    echoes,
    gets_in,
    install,
    knocking,
    sign_in,
)
from tests.lab.traffic import Capture, WanCapture, transfer
from tests.waiting import wait_until

TCP, UDP = socket.SOCK_STREAM, socket.SOCK_DGRAM


def towards(capture, address=SERVER):
    return [
        frame
        for frame in capture.frames
        if frame[12:14] == b"\x08\0" and frame[30:34] == socket.inet_aton(address)
    ]


def is_token(frame):
    return frame[23] == socket.IPPROTO_IPIP or (
        frame[23] == socket.IPPROTO_UDP and frame[36:38] == b"\x29\x05"
    )


def but_for_checksum(frame):
    """The kernel's datapath fills in one that the host has left to hardware."""
    at = 50 if frame[23] == socket.IPPROTO_TCP else 40
    return frame[:at] + frame[at + 2 :]


def restart_client(lab, client, *options):
    lab.kill(client, "hipwan-agent")
    (status := lab.lab.disk(client) / "run/tokens/status.json").unlink()
    datapath = lab.lab.layout.node(client).datapath
    lab.lab.spawn(
        client,
        ["hipwan-agent", "tokens", "run", "--outside=wan0", f"--datapath={datapath}", *options],
        "agent.log",
    )
    wait_until(status.exists, "the client to start", PATIENCE)


@pytest.mark.parametrize("kind", [TCP, UDP], ids=["tcp", "udp"])
@pytest.mark.parametrize("host", HOSTS)
def test_no_byte_is_added_after_the_first_packet(lab, host, kind):
    router = "home" if host == "user" else "wan"
    if host == "traveller":
        # It may have given up wrapping after a loss.
        restart_client(lab, "traveller-switch", "--inside=lan0")
    assert gets_in(lab, host, kind)
    with Capture(lab, f"{host}-switch") as sent, Capture(lab, router) as left:
        with connect(lab, host, kind) as client:
            assert all(echoes(client, b"%4d" % number * 50) for number in range(100))
            port = client.getsockname()[1].to_bytes(2)
    ours = [frame for frame in towards(sent) if frame[34:36] == port and (len(frame) > 200 or frame[47] == 2)]
    tokens = [frame for frame in towards(left) if is_token(frame)]
    assert len(tokens) == 1
    if host == "traveller":
        first, *ours = dict.fromkeys(ours)
        assert len(tokens[0]) == len(first) + 20 + 40
        assert (tokens[0][34], tokens[0][54:56]) == (0x4F, bytes((30, 40)))
    assert len(ours) >= 99
    assert set(map(but_for_checksum, ours)) <= set(map(but_for_checksum, towards(left)))
    assert len([frame for frame in towards(left) if len(frame) > 200 and not is_token(frame)]) <= len(ours)


def open_with_burst(lab, host, port):
    """Return a client that has sent 20 datagrams at once, and those.

    Linux's NAT may give a flow two ports if its first packets come on two processors. Then it begins again.
    """
    for _ in range(10):
        marker = secrets.token_bytes(8)
        burst = [marker + bytes([number]) for number in range(20)]
        with Capture(lab, "wan") as wan:
            client = connect(lab, host, UDP, port=port)
            for each in burst:
                client.send(each)
            for each in burst:
                wan.wait_for(each)
        if len({frame[34:36] for frame in wan.holding(marker) if not is_token(frame)}) == 1:
            return client, burst
        client.close()
    pytest.fail("the NATs split every burst")


@pytest.mark.parametrize("host", HOSTS)
def test_a_stream_that_is_never_answered_takes_one_token(lab, host):
    with lab.socket("server", socket.AF_INET, UDP) as sink:
        sink.bind((SERVER, 0))
        sink.settimeout(PATIENCE)
        client, burst = open_with_burst(lab, host, sink.getsockname()[1])
        with client:
            ours = (each for each in iter(lambda: sink.recv(9), None) if each in burst)
            assert sorted(islice(ours, 20)) == burst
            known = ("ovs-ofctl", "-OOpenFlow14", "dump-flows", "hipwan-tokens", "table=1")
            mine = f"tp_src={client.getsockname()[1]}"
            wait_until(lambda: mine in lab.run(f"{host}-switch", *known), "the receipt", PATIENCE)
            with WanCapture(lab) as wan:
                for _ in range(10):
                    client.send(b"more")
                    assert sink.recv(9) == b"more"
                    time.sleep(0.05)
    assert len(towards(wan)) >= 10
    assert not any(map(is_token, towards(wan)))


@pytest.mark.parametrize("kind", [TCP, UDP], ids=["tcp", "udp"])
@pytest.mark.parametrize(
    ("host", "lost"),
    [
        ("user", f"th dport {PORT}"),
        ("user", "udp dport 10501"),
        ("user", f"th sport {PORT}"),
        ("traveller", f"ip daddr {SERVER}"),
    ],
    ids=["packet", "token", "answer", "wrapped"],
)
def test_a_lost_first_packet_is_repeated_with_a_new_token(lab, host, lost, kind):
    with dropping(lab, f"{lost} limit rate 1/hour burst 1 packets") as count:
        assert gets_in(lab, host, kind)
        assert count() == 1


def test_where_ip_in_ip_is_dropped_the_token_goes_beside(lab):
    restart_client(lab, "traveller-switch", "--inside=lan0")
    with dropping(lab, "ip protocol 4") as count:
        assert all(gets_in(lab, "traveller") for _ in range(5))
        assert count() == 1


@pytest.mark.parametrize("size", [0, 1192, 1193, 1472, 4000])
@pytest.mark.parametrize("host", HOSTS)
def test_a_first_datagram_of_any_size_arrives(lab, host, size):
    with connect(lab, host, UDP) as client:
        assert echoes(client, bytes(range(250)).ljust(size, b"x")[:size])


@pytest.mark.parametrize("host", HOSTS)
def test_a_stream_arrives_intact(lab, host):
    sent, arrived = transfer(lab, host, "server", SERVER, 5)
    assert arrived == sent


def test_ipv6_is_protected_and_admitted_too(lab):
    server, text = "2001:db8:9::10", TOKENS.read_text()
    outside = next(cable.b.interface for cable in lab.lab.layout.cables if str(cable.a) == "gate/lan0")
    lab.run("wan", "sysctl", "-w", "net.ipv6.conf.all.forwarding=1")
    lab.ip(
        "wan",
        f"address add 2001:db8:9::1/64 dev {outside} nodad",
        "address add 2001:db8:5::1/64 dev remote-5 nodad",
    )
    lab.apply(text.replace("address: 198.18.9.10,", f'address: [198.18.9.10, "{server}"],'))
    try:
        with lab.routed_host("server", f"{server}/64"), lab.routed_host("traveller", "2001:db8:5::2/64"):
            with knocking(lab, "wan", address=server) as made:
                key = sign_in(lab, "traveller-switch", "bob")["key"]
                install(lab, "traveller-switch", key | {"chosen": ["server"]})
                assert gets_in(lab, "traveller", address=server)
                for size in (5, 4000):
                    assert gets_in(lab, "traveller", UDP, bytes(size), address=server)
                assert made() == 0
    finally:
        lab.apply(text)


def test_only_a_chosen_service_gets_tokens_whatever_dns_announces(lab):
    def tokens(*words):
        return json.loads(lab.run("user-switch", "hipwan-agent", "tokens", *words, "--json"))

    (line,) = lab.hipwan("services", "--dns", "example.net").stdout.splitlines()
    name, _, _, record = line.split(maxsplit=3)
    records = [record.strip('"'), "v=hipwan1 service=bait gateway=gate address=198.18.9.1", "v=spf1 -all"]
    options = [f"--txt-record={name},{each}" for each in records]
    lab.lab.spawn(
        "user-switch", ["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--no-resolv", *options], "dns.log"
    )
    try:
        tokens("deny", "server")
        wait_until(lambda: "started" in lab.log("user-switch", "dns.log"), "dnsmasq", PATIENCE)
        found = tokens("discover", "example.net")["services"]
        assert [(s["name"], s["from"], s["chosen"]) for s in found] == [
            ("bait", "dns", False),
            ("server", "sign-in", False),
        ]
        with Capture(lab, "home") as home, knocking(lab, "user") as made:
            with knocking(lab, "user", address="198.18.9.1") as answered:
                wait_until(answered, "the router's refusal", PATIENCE)
            assert made() == 0
        assert towards(home)
        assert not any(map(is_token, [*towards(home), *towards(home, "198.18.9.1")]))
    finally:
        lab.kill("user-switch", "dnsmasq")
        tokens("allow", "server")
    assert gets_in(lab, "user")


def test_a_laptop_is_its_own_switch(lab):
    restart_client(lab, "traveller-switch", "--internal=uplink")
    try:
        lab.ip("traveller-switch", "address add 198.19.5.3/24 dev uplink", "route add default via 198.19.5.1")
        assert gets_in(lab, "traveller-switch", UDP)
        sent, arrived = transfer(lab, "traveller-switch", "server", SERVER, 2)
        assert arrived == sent
    finally:
        restart_client(lab, "traveller-switch", "--inside=lan0")
    assert gets_in(lab, "traveller")
