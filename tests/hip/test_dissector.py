"""The Lua dissector in real tshark. That is slow to start, so a test gives it all its frames at once."""

import random
import struct
from ipaddress import ip_address

import pytest

from hipwan_hip import (
    DhGroup,
    EspSuite,
    Established,
    HipCipher,
    KeyType,
    PacketType,
    PostQuantum,
    Rekeyed,
    peek,
)
from hipwan_hip._hit import HitSuite
from hipwan_hip._kem import Part
from hipwan_hip._notify import Notice
from hipwan_hip._packet import Tag
from hipwan_hip._sockets import checksum
from tests.hip import tshark, wire
from tests.hip.fuzzing.mutants import Choices, mutant
from tests.hip.fuzzing.scenes import scenes
from tests.hip.network import Network, identities, policy
from tests.hip.test_vectors import VECTORS

V4 = ip_address("192.0.2.1"), ip_address("192.0.2.2")
V6 = ip_address("2001:db8::1"), ip_address("2001:db8::2")
MARKER = bytes(4)
GENERATION = 0x0102_0304_0506_0708


def ip_packet(protocol, body, ends=V4):
    addresses = ends[0].packed + ends[1].packed
    if ends[0].version == 6:
        return struct.pack("!IHBB", 6 << 28, len(body), protocol, 64) + addresses + body
    return struct.pack("!BxH4xBB2x", 0x45, 20 + len(body), 64, protocol) + addresses + body


def ip_frame(protocol, body, ends=V4):
    ethernet = bytes.fromhex("020000000002 020000000001" + ("0800" if ends[0].version == 4 else "86dd"))
    return ethernet + ip_packet(protocol, body, ends)


def udp_frame(payload, port=10500):
    return ip_frame(17, struct.pack("!HHH2x", port, port, 8 + len(payload)) + payload)


def in_udp(packet):
    return udp_frame(MARKER + packet)


def summed(packet, ends=V4):
    return packet[:4] + checksum(*ends, packet).to_bytes(2) + packet[6:]


def pairs(packet):
    return wire.pairs_below(packet, 1 << 16)


def changed(packet, instead):
    """With these contents for these parameters, in order. None removes one."""
    merged = sorted((wire.contents(packet) | instead).items())
    return wire.assemble(packet, [(tag, value) for tag, value in merged if value is not None])


def with_byte(packet, offset, value):
    return packet[:offset] + bytes([value]) + packet[offset + 1 :]


def decode(*packets):
    return tshark.decode([in_udp(each) for each in packets])


class Story:
    """An RSA host connects to a P-384 one, with ML-KEM; it moves twice, is refused once, and closes."""

    def __init__(self):
        strict = policy(post_quantum=PostQuantum.REQUIRE, puzzle_difficulty=3)
        self.net = net = Network(
            identities(KeyType.RSA)[0],
            identities(KeyType.P384)[0],
            policy(post_quantum=PostQuantum.PREFER, dh_groups=(DhGroup.P256, DhGroup.P521)),
            strict | {"first_generation": GENERATION},
        )
        net.establish()
        for address in ("198.51.100.9", "2001:db8::9"):
            net.a.roam(address)
            net.run(1)
        net.a.close()
        net.run(1)
        refusing = Network(a_options=policy(max_puzzle_difficulty=0))
        refusing.a.connect()
        self.packets = [each.packet for each in net.history] + [refusing.run_until(PacketType.NOTIFY)]
        self.decoded = decode(*self.packets)

    def each(self, kind):
        return [each for each in self.decoded if each.numbers("type") == [kind]]

    def packet(self, kind):
        return next(each for each in self.packets if peek(each).type is kind)


@pytest.fixture(scope="module")
def story():
    return Story()


def test_headers_of_every_packet_type(story):
    headers = [peek(each) for each in story.packets]
    assert {each.type for each in headers} == set(PacketType)
    for header, packet, seen in zip(headers, story.packets, story.decoded, strict=True):
        assert seen.names("type") == [header.type.name]
        assert seen.octets("sender") + seen.octets("receiver") == [
            header.sender.packed,
            header.receiver.packed,
        ]
        assert seen.numbers("version") + seen.numbers("header_length") == [2, len(packet) // 8 - 1]
        assert seen.names("parameter.type") == [Tag(tag).name for tag, _ in pairs(packet)]


def test_nothing_that_we_send_draws_a_warning_or_is_left_undecoded(story):
    others = decode(*(scene.samples[0].packet for scene in scenes()))
    for each in story.decoded + others:
        assert each.protocols[-1] == "hipv2"
        assert each.warnings == each.texts("parameter.contents") == []


def test_negotiation_shows_what_was_offered_and_agreed(story):
    (i1,), (r1,), (i2,), (r2,) = (story.each(kind) for kind in list(PacketType)[:4])
    (agreed,) = story.net.a.events(Established)
    assert i1.names("dh.offered") == ["P-256", "P-521"]
    assert r1.numbers("dh.offered") == list(DhGroup)
    assert r1.numbers("cipher") == list(HipCipher)
    assert r1.numbers("esp_suite") == list(EspSuite)
    assert r1.names("hit_suite") == ["ECDSA/SHA-384", "RSA,DSA/SHA-256"]
    assert i2.numbers("cipher") + i2.numbers("esp_suite") == [agreed.cipher, agreed.esp_suite]
    for each in (r1, i2):
        assert each.numbers("r1_counter") == [GENERATION]
        assert each.numbers("dh.group") == [agreed.dh_group] == [DhGroup.P521]
        assert each.numbers("dh.length") == [len(each.octets("dh.value")[0])] == [132]
        assert each.names("transport_format") + each.names("post_quantum.kem") == [
            "ESP_TRANSFORM",
            "ML-KEM-768",
        ]
        assert each.numbers("post_quantum.required") == [1]
    for each, spi in ((i2, agreed.inbound_spi), (r2, agreed.outbound_spi)):
        assert each.numbers("esp_info.old_spi") + each.numbers("esp_info.new_spi") == [0, spi]
        assert each.numbers("esp_info.keymat_index") == [2 * (32 + 48)]


def test_solution_solves_the_puzzle(story):
    (r1,), (i2,) = story.each(PacketType.R1), story.each(PacketType.I2)
    assert r1.numbers("puzzle.k") == i2.numbers("puzzle.k") == [3]
    assert r1.numbers("puzzle.lifetime") == [32 + 7]
    assert r1.octets("puzzle.opaque") == i2.octets("puzzle.opaque") == [bytes(2)]
    (i,), (j,) = r1.octets("puzzle.i"), i2.octets("puzzle.j")
    assert (i2.octets("puzzle.i"), len(j)) == ([i], 48)
    assert wire.solves("sha384", 3, i, story.net.a.hit, story.net.b.hit, j)


def test_keys_macs_and_signatures_of_both_algorithms(story):
    (r1,), (i2,) = story.each(PacketType.R1), story.each(PacketType.I2)
    rsa, curve = (
        wire.private_key(each.identity).public_key().public_numbers() for each in story.net.switches
    )
    assert r1.names("host_id.algorithm") + r1.names("host_id.curve") == ["ECDSA", "P-384"]
    assert r1.octets("host_id.x") + r1.octets("host_id.y") == [curve.x.to_bytes(48), curve.y.to_bytes(48)]
    assert i2.octets("host_id.exponent") + i2.octets("host_id.modulus") == [b"\1\0\1", rsa.n.to_bytes(384)]
    assert r1.names("signature.algorithm") + i2.names("signature.algorithm") == ["ECDSA", "RSA"]
    sent = wire.contents(story.packet(PacketType.I2))
    assert i2.octets("mac") + i2.octets("signature") == [sent[Tag.HIP_MAC], sent[Tag.HIP_SIGNATURE][2:]]


def test_updates_show_spis_locators_and_pieces_that_add_up(story):
    def sent_by(switch, name, read=tshark.Decoded.numbers):
        updates = (
            each for each in story.each(PacketType.UPDATE) if each.octets("sender") == [switch.hit.packed]
        )
        return [value for each in updates for value in read(each, name)]

    a, b = story.net.switches
    spis = [each.inbound_spi for each in a.events(Established) + a.events(Rekeyed)]
    assert (sent_by(a, "esp_info.old_spi"), sent_by(a, "esp_info.new_spi")) == (spis[:-1], spis[1:])
    assert sorted(set(sent_by(a, "seq"))) == sent_by(b, "ack") == [0, 1, 2]
    assert sent_by(a, "locator.spi") == spis[2:]
    assert sent_by(a, "locator.ipv4", tshark.Decoded.texts) == ["198.51.100.9"]
    assert sent_by(a, "locator.address", tshark.Decoded.texts)[1] == "2001:db8::9"
    assert sent_by(a, "locator.preferred") + sent_by(a, "locator.lifetime") == [1, 1] + [0xFFFFFFFF] * 2
    nonces = sent_by(b, "echo.request", tshark.Decoded.octets)
    assert len(nonces) == 2
    assert sent_by(a, "echo.response", tshark.Decoded.octets) == nonces
    for switch, part, size in ((a, "key", 1184), (b, "ciphertext", 1088)):
        assert set(sent_by(switch, "kem_piece.part", tshark.Decoded.names)) == {part}
        offsets = sent_by(switch, "kem_piece.offset")
        pieces = sent_by(switch, "kem_piece.data", tshark.Decoded.octets)
        assert offsets.count(0) == 3
        assert [(at + len(piece)) % size for at, piece in zip(offsets, pieces, strict=True)] == [
            *offsets[1:],
            0,
        ]


def test_info_column_tells_the_story(story):
    (agreed,), rekeyed = story.net.a.events(Established), story.net.a.events(Rekeyed)
    lines = tshark.info_column([in_udp(each) for each in story.packets] + [udp_frame(b"\xff")])
    assert lines[:4] == [
        "I1 groups=P-256 P-521",
        "R1 K=3, DH=P-521, PQ=ML-KEM-768 required",
        f"I2 SPI={agreed.inbound_spi:#010x}, DH=P-521, ESP=AES-GCM-16, PQ=ML-KEM-768 required",
        f"R2 SPI={agreed.outbound_spi:#010x}",
    ]
    spis = f"{rekeyed[1].inbound_spi:#010x}->{rekeyed[2].inbound_spi:#010x}"
    move = f"UPDATE SPI={spis}, locator=2001:db8::9, seq=2, DH=P-521, piece=ML-KEM-768 key 0-"
    assert any(each.startswith(move) for each in lines)
    assert lines[-4:] == ["CLOSE", "CLOSE_ACK", "NOTIFY notice=BLOCKED_BY_POLICY", "NAT keepalive"]


def test_every_number_that_we_know_has_its_name(story):
    def holding(*parameters):
        return wire.assemble(story.packet(PacketType.UPDATE), parameters)

    def listed(enum, width):
        return b"".join(each.to_bytes(width) for each in enum)

    tags, lists = decode(
        holding(*((tag, bytes(24)) for tag in Tag)),
        holding(
            (Tag.DH_GROUP_LIST, listed(DhGroup, 1)),
            (Tag.HIP_CIPHER, listed(HipCipher, 2)),
            (Tag.HIT_SUITE_LIST, bytes(each << 4 for each in HitSuite)),
            (Tag.ESP_TRANSFORM, bytes(2) + listed(EspSuite, 2)),
            *((Tag.NOTIFICATION, each.to_bytes(4)) for each in Notice),
            *((Tag.KEM_PIECE, bytes([1, each, 0, 0, 0])) for each in Part),
        ),
    )
    assert tags.names("parameter.type") == [each.name for each in Tag]
    assert not tags.texts("parameter.contents"), "a parameter has a name and no decoder"
    enums = {
        "dh.offered": DhGroup,
        "cipher": HipCipher,
        "hit_suite": HitSuite,
        "esp_suite": EspSuite,
        "notification.type": Notice,
        "kem_piece.part": Part,
    }
    for field, enum in enums.items():
        for name, member in zip(lists.names(field), enum, strict=True):
            assert member.name.replace("_", "") in name.upper().replace("-", "").replace("_", "")


def test_what_we_accept_and_never_send_is_decoded(story):
    address = V6[0].packed
    locators = struct.pack("!4BI", 1, 0, 4, 0, 60) + address
    locators += struct.pack("!4BIHBBII", 2, 2, 7, 1, 90, 4500, 17, 1, 126, 0x1234) + address
    i2, update = story.packet(PacketType.I2), story.packet(PacketType.UPDATE)
    extras = {
        Tag.LOCATOR_SET: locators,
        Tag.ACK: struct.pack("!II", 7, 0xFFFFFFFF),
        Tag.HOST_ID: wire.host_id(identities()[0], b"ohio.example"),
        Tag.NOTIFICATION: struct.pack("!2xH", 16385) + b"why",
        5000: b"new",
        Tag.ECHO_RESPONSE_UNSIGNED: b"pong",
        Tag.ECHO_REQUEST_UNSIGNED: b"ping",
    }
    hidden, rich, followed = seen = decode(
        changed(i2, {Tag.HOST_ID: None, Tag.ENCRYPTED: bytes(4) + b"i" * 16 + b"c" * 32}),
        with_byte(changed(update, extras), 7, 1),
        with_byte(update, 0, 6) + b"data",
    )
    assert [each.warnings for each in seen] == [[]] * 3
    assert hidden.octets("encrypted.iv") + hidden.octets("encrypted.data") == [b"i" * 16, b"c" * 32]
    assert rich.numbers("controls.anonymous") + rich.numbers("ack") == [1, 7, 0xFFFFFFFF]
    assert rich.octets("locator.address") == [address] * 2
    assert rich.names("locator.traffic") + rich.names("locator.kind") == [
        "signalling",
        "data",
        "server reflexive",
    ]
    assert [rich.numbers(f"locator.{each}") for each in ("port", "priority", "spi")] == [
        [4500],
        [126],
        [0x1234],
    ]
    assert rich.names("host_id.domain_type") + rich.texts("host_id.domain") == ["FQDN", "ohio.example"]
    assert rich.names("notification.type") == ["NAT_KEEPALIVE"]
    opaque = ("notification.data", "parameter.contents", "echo.response", "echo.request")
    assert [rich.octets(each) for each in opaque] == [[b"why"], [b"new"], [b"pong"], [b"ping"]]
    assert followed.octets("trailer") == [b"data"]


def test_udp_carries_hip_esp_and_keepalives_on_its_port_and_on_another_if_told(story):
    i1 = story.packet(PacketType.I1)
    payloads = [MARKER + i1, b"\0\0\1\0" + bytes(60), b"\xff", MARKER + with_byte(i1, 3, 0x11)]
    frames = [udp_frame(each, port) for port in (10500, 50001, 50002) for each in payloads]
    last = [each.protocols[-1] for each in tshark.decode(frames, "-d", "udp.port==50001,hipudp")]
    assert last[:4] == last[4:8] == ["hipv2", "esp", "hipudp", "hip"]
    assert "hipv2" not in last[8:]


def test_directly_in_ip_the_checksum_is_checked(story):
    r1 = story.packet(PacketType.R1)
    cases = [
        (ip_frame(139, summed(r1)), "good"),
        (ip_frame(139, summed(r1, V6), V6), "good"),
        (ip_frame(4, ip_packet(139, summed(r1)), (V4[0], V4[0])), "good"),
        (ip_frame(41, ip_packet(139, summed(r1, V6), V6)), "good"),
        (ip_frame(139, summed(r1), V6), "bad"),
        (ip_frame(139, with_byte(summed(r1), 7, 1)), "bad"),
        (tshark.Snapped(ip_frame(139, summed(r1)), 200), "unverified"),
    ]
    *seen, version_1 = tshark.decode([frame for frame, _ in cases] + [ip_frame(139, with_byte(r1, 3, 0x11))])
    assert [each.names("checksum.status") for each in seen] == [[status] for _, status in cases]
    assert [each.warnings for each in seen[:4]] == [[]] * 4
    assert seen[4].warnings == [("hipv2.bad_checksum", f"The checksum should be {checksum(*V6, r1):#06x}")]
    assert version_1.protocols[-1] == "hip"


def test_each_way_of_breaking_a_packet_draws_its_own_warning(story):
    i1, r1, i2, r2 = (story.packet(kind) for kind in list(PacketType)[:4])
    first, second, *rest = pairs(r2)
    host_id = wire.contents(r1)[Tag.HOST_ID]
    cases = [
        (wire.assemble(r2, [second, first, *rest]), "bad_order", "ESP_INFO must come before HIP_MAC_2"),
        (wire.assemble(r2, [first, first, second, *rest]), "repeated", "ESP_INFO"),
        (changed(r2, {5001: b""}), "unknown_critical", "5001"),
        (with_byte(r2, 2, 20), "unknown_type", "20"),
        (with_byte(r2, 5, 1), "bad_checksum", "0x0000"),
        (r2[:4] + b"\xff\xff" + r2[6:], "bad_checksum", "0x0000"),
        (i1[:-1] + b"\1", "bad_padding", "DH_GROUP_LIST"),
        (i1[:-2], "bad_length", "needs 48 bytes and has 46"),
        (i1[:20], "bad_length", "needs 40 bytes and has 20"),
        (b"", "bad_length", "needs 40 bytes and has 0"),
        (i1 + bytes(3), "bad_length", "3 bytes follow"),
        (with_byte(i1, 1, 3), "bad_length", "does not cover the header"),
        (with_byte(i1, 43, 5), "bad_length", "DH_GROUP_LIST runs past"),
        (changed(i1, {Tag.DH_GROUP_LIST: b""}), "bad_length", "DH_GROUP_LIST"),
        (changed(r2, {Tag.ESP_INFO: bytes(11)}), "bad_length", "ESP_INFO cannot be 11"),
        (changed(r2, {Tag.ESP_INFO: bytes(13)}), "bad_length", "ESP_INFO cannot be 13"),
        (changed(r1, {Tag.HIP_CIPHER: bytes(3)}), "bad_length", "HIP_CIPHER"),
        (changed(r1, {Tag.PUZZLE: bytes(4 + 32)}), "bad_length", "PUZZLE"),
        (changed(r1, {Tag.DIFFIE_HELLMAN: b"\7\0\x40" + bytes(63)}), "bad_length", "DIFFIE_HELLMAN"),
        (changed(r1, {Tag.HOST_ID: with_byte(host_id, 7, 1)}), "bad_length", "HOST_ID"),
        (changed(i2, {Tag.ENCRYPTED: bytes(4 + 16 + 24)}), "bad_length", "ENCRYPTED"),
        (changed(r2, {Tag.LOCATOR_SET: b"\0\1\4" + bytes(21)}), "bad_length", "LOCATOR_SET"),
    ]
    for seen, (_, name, text) in zip(decode(*(packet for packet, _, _ in cases)), cases, strict=True):
        assert [found for found, _ in seen.warnings] == [f"hipv2.{name}"], text
        assert text in seen.warnings[0][1]


def test_only_a_mandatory_parameter_is_missed(story):
    optional = {
        PacketType.R1: {Tag.R1_COUNTER, Tag.POST_QUANTUM},
        PacketType.I2: {Tag.R1_COUNTER, Tag.POST_QUANTUM},
        PacketType.UPDATE: {Tag.ESP_INFO, Tag.DIFFIE_HELLMAN, Tag.KEM_PIECE},
        PacketType.NOTIFY: {Tag.HOST_ID},
    }
    either = {Tag.HOST_ID: "HOST_ID or ENCRYPTED"}, {Tag.SEQ: "SEQ or ACK"}
    alternatives = dict(zip((PacketType.I2, PacketType.UPDATE), either, strict=True))
    cases = [(kind, Tag(tag)) for kind in PacketType for tag, _ in pairs(story.packet(kind))]
    decoded = decode(*(changed(story.packet(kind), {tag: None}) for kind, tag in cases))
    for seen, (kind, tag) in zip(decoded, cases, strict=True):
        missed = "hipv2.missing", f"{kind.name} lacks {alternatives.get(kind, {}).get(tag, tag.name)}"
        assert seen.warnings == ([] if tag in optional.get(kind, ()) else [missed])


def test_packet_that_the_capture_or_an_icmp_error_cuts_short_is_not_blamed(story):
    frame = in_udp(story.packet(PacketType.R1))
    unreachable = b"\3\3" + bytes(6) + frame[14:][:120]
    unreachable = unreachable[:2] + (-int.from_bytes(unreachable) % 0xFFFF).to_bytes(2) + unreachable[4:]
    for seen in tshark.decode([tshark.Snapped(frame, 134), ip_frame(1, unreachable)]):
        assert seen.numbers("r1_counter") == [GENERATION]
        assert [name for name, _ in seen.warnings] == ["hipv2.partial"]


def test_no_mutant_raises_a_lua_error(story):
    chance = random.Random(10500)
    packets = [mutant(chance.choice(scenes()).samples, Choices(chance.randbytes(80))) for _ in range(1000)]
    for tag in Tag:
        for size in range(40):
            contents = bytes(chance.choice([0, 0, 1, 2, 5, 7, 255]) for _ in range(size))
            packets.append(wire.assemble(chance.choice(story.packets), [(tag, contents)]))
    frames = [chance.choice([in_udp(each), ip_frame(139, each), ip_frame(139, each, V6)]) for each in packets]
    r1 = story.packet(PacketType.R1)
    for size in range(160):
        frames += [in_udp(r1[:size]), ip_frame(139, r1[:size]), udp_frame(chance.randbytes(size))]
        frames += [tshark.Snapped(each, 34 + size) for each in (in_udp(r1), ip_frame(139, r1))]

    lines = tshark.run(frames, "-T", "fields", "-e", "_ws.lua.error", "-e", "hipv2.bad_length").splitlines()
    errors, misfits = zip(*(line.split("\t") for line in lines), strict=True)
    assert [frame.hex() for frame, error in zip(frames, errors, strict=True) if error] == []
    assert sum(map(bool, misfits)) > 1000


@pytest.mark.skipif(not VECTORS.is_dir(), reason=f"the HIP test vectors are not in {VECTORS}")
def test_capture_of_hip_vpls_shows_where_it_departs_from_the_rfc():
    seen = tshark.decode(VECTORS / "hip-vpls.pcap", "-Y", "hipv2")
    assert [each.names("checksum.status") for each in seen] == [["good"]] * 4
    assert [(*each.names("type"), *each.warnings) for each in seen] == [
        ("I1",),
        ("R1",),
        ("I2", ("hipv2.bad_order", "ESP_INFO must come before R1_COUNTER")),
        ("R2", ("hipv2.missing", "R2 lacks HIP_SIGNATURE")),
    ]
