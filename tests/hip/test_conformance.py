"""The MUSTs of RFC 7401 and RFC 7402 that no other test holds, and the page that lists them all."""

import re
import socket
from ipaddress import ip_address
from pathlib import Path

import pytest

from hipwan_hip import (
    Endpoint,
    EspSuite,
    HipCipher,
    HipError,
    KeyType,
    PacketType,
    Policy,
    PostQuantum,
    State,
)
from hipwan_hip._driver import Driver
from hipwan_hip._sockets import UdpSocket
from tests.hip import wire
from tests.hip.network import Network, identities, kinds, policy
from tests.hip.scripted_peers import ESP, SPI, Initiator, Responder, esp_info
from tests.hip.test_wire_updates import Peer, number

ROOT = Path(__file__).parents[2]
RFCS = ROOT / "../shared/rfc"
PAGE = ROOT / "docs/conformance.md"

I1, R1, I2, R2, UPDATE = PacketType.I1, PacketType.R1, PacketType.I2, PacketType.R2, PacketType.UPDATE
OFF_THE_CURVE = {7: b"\x07\0\x40" + bytes(63) + b"\1", 8: b"\x08\0\x60" + bytes(95) + b"\1"}
INVALID_SYNTAX = number(7)


def stranger():
    return identities(KeyType.P384)[0]


def spoiled(packet):
    """With one bit of its signature changed."""
    return packet[:-16] + bytes([packet[-16] ^ 1]) + packet[-15:]


def notice_in(refusal):
    return refusal.reply and wire.contents(refusal.reply.packet)[wire.NOTIFICATION]


def awaiting_r2():
    """The network, the scripted responder, the host's I2, and the ESP_INFO of a good R2."""
    peer = Responder(net := Network())
    net.a.receive(peer.r1())
    return net, peer, net.take(I2), esp_info(2 * (16 + len(peer.i)), SPI)


# The frame.


@pytest.mark.parametrize(
    ("offset", "bits"),
    [(2, 0x80), (3, 0x0E), (3, 0x01), (6, 0xFF), (7, 0xFE)],
    ids=["first fixed bit", "reserved", "second fixed bit", "high controls", "low controls"],
)
def test_reserved_and_fixed_bits_are_ignored(offset, bits):
    i1 = bytearray(Responder(net := Network()).i1)
    i1[offset] ^= bits
    assert kinds(net.b.receive(bytes(i1))) == [R1]


@pytest.mark.parametrize(
    ("offset", "value", "reason"), [(1, 3, "length"), (2, 5, "type 5"), (5, 1, "checksum")]
)
def test_bad_header_is_dropped_in_silence(offset, value, reason):
    i1 = bytearray(Responder(net := Network()).i1)
    i1[0], i1[offset] = 6, value  # Under this Next Header, a packet may be longer than its header says.
    assert net.b.refuses(bytes(i1), reason).reply is None


@pytest.mark.parametrize("tags", [(4098, 4096), (4096, 4098, 4096)])
def test_parameters_out_of_order_are_dropped(tags):
    i1 = Responder(net := Network()).i1
    pairs = [*wire.contents(i1).items(), *((tag, b"?") for tag in tags)]
    net.b.refuses(wire.assemble(i1, pairs), "out of order")
    assert kinds(net.b.receive(wire.assemble(i1, sorted(pairs)))) == [R1]


@pytest.mark.parametrize(
    ("ours", "theirs"), [({}, PostQuantum.PREFER), ({"post_quantum": PostQuantum.PREFER}, PostQuantum.OFF)]
)
def test_ml_kem_is_sent_only_if_both_hosts_turn_it_on(ours, theirs):
    net = Network(a_options=policy(**ours), b_options=policy(post_quantum=theirs)).establish()
    for switch in net.switches:
        switch.rekey()
        net.flush()
    assert net.sent_since(0).count(UPDATE) == 6
    assert not any(wire.KEM_PIECE in wire.contents(each.packet) for each in net.history)


# The base exchange.


@pytest.mark.parametrize("kind", [I1, R1, I2, R2])
def test_packet_for_another_hit_is_dropped(kind):
    net = Network()
    net.a.connect()
    packet, receiver = net.run_until(kind), net.b if kind in (I1, I2) else net.a
    receiver.refuses(packet[:24] + stranger().hit.packed + packet[40:], "is for")


def test_i2_from_a_hit_of_an_unknown_suite_is_dropped():
    i2 = Initiator(net := Network()).i2()
    net.a.refuses(i2[:8] + ip_address("2001:23::1").packed + i2[24:], "not the HIT")


def test_r1_and_r2_are_taken_only_from_the_host_that_was_asked():
    net, peer, i2, info = awaiting_r2()
    other = Responder(Network(b=stranger()))
    net.a.refuses(other.r1({wire.R1_COUNTER: (8).to_bytes(12)}), "not expected")
    r2 = peer.r2(i2, info)
    net.a.refuses(r2[:8] + stranger().hit.packed + r2[24:], "not expected")
    net.a.receive(r2)
    net.a.refuses(peer.r1({wire.R1_COUNTER: (8).to_bytes(12)}), "not expected")


def test_r1_cannot_claim_another_hosts_hit():
    peer = Responder(net := Network())
    fields = peer.fields | {wire.HOST_ID: wire.host_id(stranger())}
    r1 = wire.assemble(wire.header(2, net.b.hit, net.a.hit), sorted(fields.items()))
    net.a.refuses(wire.signed(r1, stranger()), "has the key of")


@pytest.mark.parametrize("groups", [[8, 7], [10]], ids=["downgrade", "none in common"])
def test_r1_with_a_bad_signature_is_ignored_whatever_it_offers(groups):
    r1 = Responder(net := Network()).r1({wire.DH_GROUP_LIST: bytes(groups)})
    assert net.a.refuses(spoiled(r1), "signature").reply is None
    assert net.a.receive(r1)[0].refused
    net.wire.clear()
    net.wait(0.5)
    assert net.take(I1)


@pytest.mark.parametrize(
    "changes",
    [{wire.PUZZLE: b"\1"}, {wire.HIP_CIPHER: b"\4"}, {wire.DIFFIE_HELLMAN: OFF_THE_CURVE[7]}],
    ids=["puzzle", "ciphers", "point"],
)
def test_malformed_r1_is_dropped_in_silence(changes):
    net = Network()
    assert net.a.refuses(Responder(net).r1(changes)).reply is None


def test_r1_counter_is_remembered_for_the_attempt_and_no_longer():
    net, peer, _, _ = awaiting_r2()
    lower, higher = (peer.r1({wire.R1_COUNTER: count.to_bytes(12)}) for count in (6, 8))
    net.a.refuses(lower, "not expected")
    assert I2 in kinds(net.a.receive(higher))
    net.a.close()
    net.a.connect()
    assert I2 in kinds(net.a.receive(lower))


def test_search_for_a_solution_ends_with_the_puzzles_lifetime():
    peer = Responder(net := Network(a_options=policy(max_puzzle_difficulty=22)))
    for count in (1, 2):  # It has time for these.
        net.a.receive(peer.r1({wire.R1_COUNTER: count.to_bytes(12), wire.PUZZLE: b"\x0f\x25op" + peer.i}))
    # Luck solves one of these in a thousand before the first look at the clock.
    hard = [{wire.R1_COUNTER: count.to_bytes(12), wire.PUZZLE: b"\x16\0op" + peer.i} for count in (3, 4, 5)]
    with pytest.raises(HipError, match="expired before"):
        [net.a.receive(peer.r1(each)) for each in hard]


def test_puzzle_rests_on_a_secret_of_the_responder_and_the_generation():
    peer = Initiator(net := Network())
    assert Initiator(Network()).puzzle != peer.puzzle
    net.now += 128
    newer = Initiator(net).fields[wire.R1_COUNTER]
    net.a.refuses(peer.i2({wire.R1_COUNTER: newer}), "not sent")


def test_sixth_hip_cipher_counts_and_the_seventh_does_not():
    peer = Responder(net := Network())
    assert net.a.receive(peer.r1({wire.HIP_CIPHER: b"\0\1" * 6 + b"\0\2"}))[0].refused
    net.a.receive(peer.r1({wire.HIP_CIPHER: b"\0\1" * 5 + b"\0\2\0\4"}))
    assert wire.contents(net.take(I2))[wire.HIP_CIPHER] == b"\0\2"


@pytest.mark.parametrize(
    ("field", "member"), [("ciphers", HipCipher.AES_128_CBC), ("esp_suites", EspSuite.AES_GCM_16)]
)
def test_no_policy_offers_more_than_six(field, member):
    Policy(**{field: (member,) * 6})
    with pytest.raises(HipError, match="at most 6"):
        Policy(**{field: (member,) * 7})


def test_i2_must_choose_one_esp_suite():
    net = Network()
    net.a.refuses(Initiator(net).i2({wire.ESP_TRANSFORM: b"\0\0\0\x0d\0\x08"}), "exactly one")


def test_transport_format_without_its_parameter_is_passed_over():
    formats = {wire.TRANSPORT_FORMAT_LIST: b"\x08\x02" + ESP}
    net = Network()
    assert I2 in kinds(net.a.receive(Responder(net).r1(formats)))
    peer = Initiator(net := Network())
    net.a.refuses(peer.i2(formats | {0x0802: b"?"}), "ESP alone")
    assert R2 in kinds(net.a.receive(peer.i2(formats)))


def test_i2_with_a_value_outside_the_group_is_dropped_in_silence():
    i2 = Initiator(net := Network()).i2({wire.DIFFIE_HELLMAN: OFF_THE_CURVE[8]})
    assert net.a.refuses(i2, "not a point").reply is None


@pytest.mark.parametrize("info", [esp_info(160, 255), esp_info(160, SPI, old=SPI), esp_info(159, SPI), b"?"])
def test_bad_esp_info_in_i2_gets_invalid_syntax_only_if_authentic(info):
    i2 = Initiator(net := Network()).i2({wire.ESP_INFO: info})
    assert notice_in(net.a.refuses(i2)) == INVALID_SYNTAX
    assert notice_in(net.a.refuses(spoiled(i2))) != INVALID_SYNTAX


def test_bad_esp_info_in_r2_gets_invalid_syntax_only_if_authentic():
    net, peer, i2, info = awaiting_r2()
    r2 = peer.r2(i2, info[:4] + number(SPI, SPI))
    assert notice_in(net.a.refuses(r2, "old SPI")) == INVALID_SYNTAX
    assert net.a.refuses(spoiled(r2)).reply is None


@pytest.mark.parametrize("kind", [R2, UPDATE, PacketType.CLOSE, PacketType.CLOSE_ACK])
def test_good_signature_does_not_excuse_a_wrong_mac(kind):
    net = Network()
    if kind is R2:
        net.a.connect()
    else:
        net.establish()
        net.b.rekey() if kind is UPDATE else (net.b if kind is PacketType.CLOSE else net.a).close()
    packet = net.run_until(kind)
    *pairs, (tag, mac) = wire.pairs_below(packet, wire.HIP_SIGNATURE)
    net.a.refuses(wire.signed(wire.assemble(packet, [*pairs, (tag, mac[::-1])]), net.b.identity), "wrong MAC")


def test_i1_is_repeated_to_one_address_only():
    net = Network()
    places = [Endpoint(ip_address(f"198.51.100.{each}"), 10500) for each in range(1, 5)]
    for place in places:
        assert [each.to for each in net.a.connect(place)] == [place]
    net.wire.clear()
    net.wait(30)
    assert {each.to for each in net.wire} == {places[-1]}


def test_icmp_unreachable_does_not_end_the_wait_for_r1():
    ours, complaints = UdpSocket(Endpoint(ip_address("127.0.0.1"), 0)), []
    with ours.socket, socket.socket(type=socket.SOCK_DGRAM) as deaf:
        # Connected to itself, it keeps its port, and the kernel turns everyone else away.
        deaf.bind(("127.0.0.1", 0))
        deaf.connect(deaf.getsockname())
        driver, peer = Driver(identities()[0], Policy(), [ours], complaints.append), identities()[1].hit
        there = Endpoint(ours.local.address, deaf.getsockname()[1])
        driver.perform(driver.host.connect(peer, there, 0))
        assert (list(driver.events(0.05)), complaints) == ([], [])
    assert driver.host.state(peer) is State.I1_SENT


# UPDATE.


def test_echo_requests_in_i2_and_update_are_answered():
    peer = Initiator(net := Network())
    for kind, fields, answer in [(3, peer.fields, R2), (16, {wire.SEQ: number(0)}, UPDATE)]:
        packet = peer.protect(kind, fields | {wire.ECHO_REQUEST_SIGNED: b"signed"})
        trailed = [*wire.pairs_below(packet, 1 << 16), (wire.ECHO_REQUEST_UNSIGNED, b"unsigned")]
        net.a.receive(wire.assemble(packet, trailed))
        echoes = wire.contents(net.take(answer))
        assert echoes[wire.ECHO_RESPONSE_SIGNED] == b"signed"
        assert echoes[wire.ECHO_RESPONSE_UNSIGNED] == b"unsigned"


def test_one_update_is_outstanding_at_a_time_and_is_repeated_as_it_was():
    peer = Peer()
    peer.host.rekey()
    request = peer.read()
    assert peer.host.rekey() == []
    assert peer.host.roam("198.51.100.7") == []
    peer.net.wait(0.5)
    assert peer.read() == request


def test_ack_of_something_else_is_passed_over():
    peer = Peer()
    peer.host.rekey()
    request = peer.read()
    assert peer.send({wire.ACK: number(1)}) == []
    peer.net.wait(0.5)
    assert peer.read() == request


@pytest.mark.parametrize("is_repeat", [True, False], ids=["repeat", "ack"])
def test_mac_is_checked_on_a_repeat_and_on_a_bare_ack(is_repeat):
    peer = Peer()
    peer.send(peer.half())
    peer.keys[peer.net.b.hit] = peer.keys[peer.net.a.hit]
    peer.host.refuses(peer.protect(16, peer.half() if is_repeat else {wire.ACK: number(0)}), "wrong MAC")


@pytest.mark.parametrize("asks", [True, False], ids=["request", "answer"])
def test_rekey_never_keeps_the_spi(asks, monkeypatch):
    peer = Peer()
    draws = iter([peer.host_spi, 4096])
    monkeypatch.setattr("secrets.randbits", lambda bits: next(draws))
    peer.host.rekey() if asks else peer.send(peer.half())
    half = peer.read()
    assert half[wire.ESP_INFO] == esp_info(0, 4096, old=peer.host_spi)
    assert half[wire.DIFFIE_HELLMAN][0] == 8


# The page.


def rows():
    """For each row of the page: the RFC, its verdict, and its sections."""
    rfc = verdict = None
    for line in PAGE.read_text().splitlines():
        if line.startswith("## "):
            verdict = line[3:]
        elif heading := re.fullmatch(r"### RFC (\d+).*", line):
            rfc = heading[1]
        elif cell := re.match(r"\| ([\dB][\dB., ]*) \|", line):
            yield rfc, verdict, cell[1].split(", ")


def sections_with_a_must(rfc):
    """The key words in quotation marks are only their definition."""
    section = None
    for line in (RFCS / f"rfc{rfc}.txt").read_text().splitlines():
        if heading := re.match(r"(?:Appendix )?((?:\d+|[A-Z])(?:\.\d+)*)\.  ", line):
            section = heading[1]
        elif re.search(r'(?<!")\b(MUST|REQUIRED|SHALL)\b', line):
            yield section


def test_every_test_that_the_page_names_exists():
    defined = {
        name
        for folder, glob, pattern in [
            ("tests", "test_*.py", r"def (test_\w+)"),
            ("ovs-agent/esp/src", "*.rs", r"#\[test\]\s+fn (\w+)"),
            ("ovs-agent/esp/tests", "*.rs", r"#\[test\]\s+fn (\w+)"),
        ]
        for path in (ROOT / folder).rglob(glob)
        for name in re.findall(pattern, path.read_text())
    }
    named = set(re.findall(r"`([a-z0-9]+(?:_[a-z0-9]+){2,})`", PAGE.read_text()))
    assert named
    assert named - defined == set()


def test_counts_on_the_page_are_those_of_its_rows():
    verdicts = [(rfc, verdict) for rfc, verdict, _ in rows()]
    for verdict in ("Met", "Not applicable", "Departed from"):
        counts = [verdicts.count((rfc, verdict)) for rfc in ("7401", "7402")]
        assert f"| {counts[0]} | {counts[1]} | {sum(counts)} |" in next(
            line for line in PAGE.read_text().splitlines() if line.startswith(f"| [{verdict}]")
        )


@pytest.mark.skipif(not RFCS.is_dir(), reason=f"the texts of the RFCs are not in {RFCS}")
@pytest.mark.parametrize("rfc", ["7401", "7402"])
def test_page_has_exactly_the_sections_that_hold_a_must(rfc):
    listed = {section for its_rfc, _, sections in rows() if its_rfc == rfc for section in sections}
    assert listed == set(sections_with_a_must(rfc))
