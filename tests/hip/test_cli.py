"""`hipwan-hip` as a user runs it, on loopback or in network namespaces of the test's own."""

import contextlib
import json
import os
import socket
import subprocess
import sys

import pytest

from hipwan_hip import PacketType, peek
from hipwan_hip._kem import has_ml_kem
from tests.hip.command import (
    CLIENT,
    LOOPBACK,
    SERVER,
    HandPeer,
    assert_fails,
    connect,
    enter_folder_with_keys,
    listener,
    run,
)
from tests.hip.network import Network, identities


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    return enter_folder_with_keys(tmp_path, monkeypatch)


@pytest.fixture
def namespaces():
    """Command prefixes for two namespaces that are joined to each other and to nothing else."""
    if os.geteuid():
        pytest.skip("network namespaces and raw sockets need root")
    names = [f"hip-test-{os.getpid()}-{number}" for number in (1, 2)]

    def ip(arguments):
        subprocess.run(["ip", *arguments.split()], check=True)

    with contextlib.ExitStack() as cleanup:
        for name in names:
            ip(f"netns add {name}")
            cleanup.callback(ip, f"netns delete {name}")
        ip(f"-n {names[0]} link add eth0 type veth peer name eth0 netns {names[1]}")
        for number, name in enumerate(names, 1):
            ip(f"-n {name} address add 192.0.2.{number}/24 dev eth0")
            ip(f"-n {name} address add 2001:db8::{number}/64 dev eth0 nodad")
            ip(f"-n {name} link set eth0 up")
        yield [["ip", "netns", "exec", name] for name in names]


@pytest.mark.parametrize(("option", "prefix"), [("", "2001:22:"), ("--type rsa", "2001:21:")])
def test_keygen_writes_a_private_key_whose_hit_it_prints(folder, option, prefix):
    made = json.loads(run(f"keygen new.pem --json {option}").stdout)
    assert made["hit"].startswith(prefix)
    assert (folder / "new.pem").stat().st_mode & 0o777 == 0o600
    assert run("hit new.pem").stdout == f"{made['hit']}\n"


def test_keygen_never_overwrites(folder):
    assert_fails(run("keygen server.pem"), "server.pem exists", "another file")
    assert (folder / "server.pem").read_bytes() == SERVER.to_pem()


def test_hit_takes_a_public_key():
    assert json.loads(run("hit public.pem --json").stdout) == {"hit": str(SERVER.hit)}


@pytest.mark.parametrize(
    ("arguments", "phrases"),
    [
        ("hit missing.pem", ("missing.pem", "keygen")),
        ("hit /dev/null", ("not a public key",)),
        ("keygen nowhere/new.pem", ("cannot write",)),
        ("listen", ("--key", "hipwan-hip listen --help")),
        ("listen --key public.pem", ("public.pem", "not a private key")),
        ("listen --key server.pem --raw --port 1", ("no ports",)),
        ("listen --key server.pem --raw --workers 2", ("--workers", "--raw")),
        ("listen --key server.pem --cipher null", ("--cipher", "aes-256-gcm")),
        ("listen --key server.pem --puzzle 9 --busy-puzzle 8", ("raise --busy-puzzle",)),
        ("connect --key client.pem 127.0.0.1 127.0.0.1", ("not a HIT", "hipwan-hip hit")),
    ],
)
def test_mistake_gets_one_line(arguments, phrases):
    assert_fails(run(arguments), *phrases)


def test_exchange_over_udp_after_junk(folder):
    with (
        listener(folder, "--address 127.0.0.1 --port 0") as event,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        port = event("listening")["port"]
        for junk in (b"", b"\xff", bytes(4), bytes(3000)):
            udp.sendto(junk, ("127.0.0.1", port))
        ours = json.loads(run(f"connect --key client.pem --json --port {port} {SERVER.hit} 127.0.0.1").stdout)
        theirs = event("established")
        assert event("closed")["peer"] == theirs["peer"] == str(CLIENT.hit)
        assert_fails(run(f"listen --key server.pem --address 127.0.0.1 --port {port}"), "in use", "--port")
    assert ours == {
        "event": "established",
        "peer": str(SERVER.hit),
        "address": "127.0.0.1",
        "port": port,
        "identity": "p384",
        "dh_group": "P384",
        "hip_cipher": "AES_256_CBC",
        "esp_suite": "AES_GCM_16",
        "esp_cipher": "aes-256-gcm",
        "esp_key_bits": 256,
        "post_quantum": False,
        "inbound_spi": theirs["outbound_spi"],
        "outbound_spi": theirs["inbound_spi"],
    }


def test_keepalive_is_not_even_refused(folder):
    with listener(folder, f"{LOOPBACK} --verbose") as event, socket.socket(type=socket.SOCK_DGRAM) as udp:
        for datagram in (b"\xff", b"\xfe"):
            udp.sendto(datagram, ("127.0.0.1", event.port))
        HandPeer(event.port).establish()
    (line,) = (folder / "listener.err").read_text().splitlines()
    assert "four zero bytes" in line


def test_each_cipher_can_be_chosen_and_has_its_key_length(folder):
    bits = {
        "aes-128-gcm": 128,
        "chacha20-poly1305": 256,
        "aes-256-cbc": 256,
        "aes-128-cbc": 128,
    }
    with listener(folder, f"{LOOPBACK} --group p256 --group p521") as event:
        for nth, cipher in enumerate(bits, 1):
            (ours,) = connect(event.port, f"--cipher {cipher}")
            for end in (ours, event("established", nth)):
                assert (end["esp_cipher"], end["esp_key_bits"], end["dh_group"]) == (
                    cipher,
                    bits[cipher],
                    "P256",
                )


def test_nothing_in_common_names_both_offers_and_reaches_the_listener(folder):
    with listener(folder, f"{LOOPBACK} --cipher aes-128-gcm") as event:
        result = run(
            f"connect --key client.pem --port {event.port} --cipher aes-256-cbc {SERVER.hit} 127.0.0.1"
        )
        assert_fails(result, "offers aes-128-gcm", "allows aes-256-cbc")
        assert event("notified")["text"] == "NO_ESP_PROPOSAL_CHOSEN"


def test_puzzle_is_as_set_and_may_be_refused(folder):
    with listener(folder, f"{LOOPBACK} --puzzle 5") as event:
        result = run(f"connect --key client.pem --port {event.port} --max-puzzle 4 {SERVER.hit} 127.0.0.1")
    assert_fails(result, "difficulty 5", "limit of 4")


@pytest.mark.skipif(not has_ml_kem(), reason="this `cryptography` has no ML-KEM")
def test_connect_stays_for_the_post_quantum_update_and_a_rekey(folder):
    with listener(folder, f"{LOOPBACK} --post-quantum require") as event:
        ours = connect(event.port, "--post-quantum prefer --rekey")
        theirs = [event("established"), event("rekeyed"), event("rekeyed", 2)]
        event("closed")
    assert [(each["event"], each["post_quantum"], each["inbound_spi"]) for each in ours] == [
        (each["event"], True, each["outbound_spi"]) for each in theirs
    ]


def test_refused_i2_gets_a_notify(folder):
    with listener(folder, LOOPBACK) as event:
        peer = HandPeer(event.port)
        peer.reach_i2(spoil_signature=True)
        (notified,) = peer.receive()
    assert notified.text == "AUTHENTICATION_FAILED"


def test_listener_forgets_its_oldest_peer(folder):
    with listener(folder, f"{LOOPBACK} --associations 2 --verbose") as event:
        peers = [HandPeer(event.port) for _ in range(3)]
        for peer in peers:
            peer.establish()
        for peer in peers:
            peer.close()
        assert [event("closed", nth)["peer"] for nth in (1, 2)] == [str(each.hit) for each in peers[1:]]
    assert f"CLOSE from {peers[0].hit} is not expected" in (folder / "listener.err").read_text()


def test_quiet_listener_says_only_where_it_listens(folder):
    with listener(folder, f"{LOOPBACK} --quiet") as event:
        for _ in range(2):
            HandPeer(event.port).establish()
    assert len((folder / "listener.log").read_text().splitlines()) == 1


def test_silent_peer_gets_i1s_behind_four_zero_bytes_and_then_an_error():
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        silent.settimeout(30)
        port = silent.getsockname()[1]
        result = run(f"connect --key client.pem --timeout 0.1 --port {port} {SERVER.hit} 127.0.0.1")
        datagram = silent.recv(2048)
    assert_fails(result, f"127.0.0.1:{port}", "check the HIT")
    assert datagram[:4] + datagram[8:10] == bytes(6)
    assert peek(datagram[4:]).type is PacketType.I1


@pytest.mark.parametrize(("option", "port"), [("", 10500), ("--raw", None)])
def test_exchange_between_two_machines_over_ipv4_and_ipv6(folder, namespaces, option, port):
    with listener(folder, option, namespaces[0]) as event:
        assert event("listening")["port"] == port
        for nth, prefix in enumerate(["192.0.2.", "2001:db8::"], 1):
            result = run(
                f"connect --key client.pem --timeout 60 {option} {SERVER.hit} {prefix}1", namespaces[1]
            )
            assert result.stdout.startswith(f"established with {SERVER.hit} at "), result.stderr
            assert event("established", nth)["address"] == f"{prefix}2"
            event("closed", nth)


# The kernel computes and checks the checksum of this socket's packets, unless told to send them as they are.
KERNEL_CHECKSUM = """
import socket, sys
plain, summed = (socket.socket(socket.AF_INET6, socket.SOCK_RAW, 139) for _ in range(2))
summed.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_CHECKSUM, 4)
summed.settimeout(60)
plain.sendto(bytes.fromhex(sys.argv[1]), ("2001:db8::1", 0))
summed.sendto(bytes.fromhex(sys.argv[2]), ("2001:db8::1", 0))
print(summed.recv(2048)[24:40].hex())
"""


def test_raw_checksum_is_required_and_agrees_with_the_kernels(folder, namespaces):
    unsummed, summed = (Network(each, SERVER).a.connect()[0].packet for each in identities())
    with listener(folder, "--raw", namespaces[0]):
        command = [*namespaces[1], sys.executable, "-c", KERNEL_CHECKSUM, unsummed.hex(), summed.hex()]
        first_answered = subprocess.check_output(command, text=True)
    assert bytes.fromhex(first_answered) == peek(summed).sender.packed
