"""A host against a peer that is written out from the RFCs, so that no mistake can agree with itself."""

import hashlib
import os
import struct
from ipaddress import IPv6Address

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from hipwan_hip import KeyType, PacketType, PublicIdentity, State
from tests.hip import wire
from tests.hip.network import Network, identities
from tests.hip.scripted_peers import (
    ESP,
    GCM,
    SPI,
    Initiator,
    Responder,
    esp_info,
)

PAIRS = [
    (KeyType.P384, 0, KeyType.P384, 1),
    (KeyType.P384, 1, KeyType.P384, 0),
    (KeyType.RSA, 0, KeyType.P256, 0),
    (KeyType.P256, 0, KeyType.RSA, 0),
]
GROUPS, SUITES = bytes([8, 9, 7, 4, 11, 3]), struct.pack("!5H", 0, 13, 45290, 9, 8)


@pytest.fixture(params=PAIRS, ids=lambda pair: "-".join(map(str, pair)))
def mixed(request):
    ours, our_index, theirs, their_index = request.param
    return Network(identities(ours)[our_index], identities(theirs)[their_index])


def assert_packet(packet, kind, net, expected):
    """The packet is exactly these parameters, in ascending order, and then a good signature."""
    wire.verify(packet, net.a.identity)
    signature = wire.parameters(packet)[-1]
    assert packet == wire.assemble(
        wire.header(kind, net.a.hit, net.b.hit), [*expected.items(), signature[:2]]
    )


@pytest.mark.parametrize("key_type", KeyType)
def test_hit_is_the_orchid_of_the_key(key_type):
    identity = identities(key_type)[0]
    context = bytes.fromhex("F0EF F02F BFF4 3D0F E793 0C3C 6E61 74EA")
    digest = hashlib.new(wire.hash_name(identity), context + wire.host_identity(identity)).digest()
    expected = b"\x21" + digest[10:22] if key_type is KeyType.RSA else b"\x22" + digest[18:30]
    assert identity.hit == IPv6Address(b"\x20\x01\x00" + expected)


def test_host_as_responder_follows_the_rfcs(mixed):
    net, peer = mixed, Initiator(mixed)
    offer = wire.contents(peer.r1)
    expected = {
        wire.R1_COUNTER: (1).to_bytes(12),
        wire.PUZZLE: bytes([8, 39, 0, 0]) + offer[wire.PUZZLE][-hashlib.new(peer.rhash).digest_size :],
        wire.DH_GROUP_LIST: GROUPS,
        wire.DIFFIE_HELLMAN: b"\x08\0\x60" + offer[wire.DIFFIE_HELLMAN][3:],
        wire.HIP_CIPHER: b"\0\4\0\2",
        wire.HOST_ID: wire.host_id(net.a.identity),
        wire.HIT_SUITE_LIST: b"\x20\x10",
        wire.TRANSPORT_FORMAT_LIST: ESP,
        wire.ESP_TRANSFORM: SUITES,
    }
    assert_packet(peer.r1, 2, net, expected)

    net.a.receive(peer.i2())
    r2, ours = net.take(PacketType.R2), peer.keys[net.a.hit]
    (inbound,) = net.a.inbound.values()
    mac = wire.mac(r2, ours.integrity, peer.rhash, offer[wire.HOST_ID])
    assert_packet(r2, 4, net, {wire.ESP_INFO: esp_info(peer.index, inbound.spi), wire.HIP_MAC_2: mac})
    assert inbound.encryption_key == peer.keys[net.b.hit].esp
    assert (net.a.outbound.spi, net.a.outbound.encryption_key) == (SPI, ours.esp)

    net.a.receive(peer.protect(18, {wire.ECHO_REQUEST_SIGNED: b"bye"}))
    ack = net.take(PacketType.CLOSE_ACK)
    mac = wire.mac(ack, ours.integrity, peer.rhash)
    assert_packet(ack, 19, net, {wire.ECHO_RESPONSE_SIGNED: b"bye", wire.HIP_MAC: mac})


def test_host_as_initiator_follows_the_rfcs(mixed):
    net, peer = mixed, Responder(mixed)
    assert peer.i1 == wire.assemble(wire.header(1, net.a.hit, net.b.hit), [(wire.DH_GROUP_LIST, GROUPS)])

    net.a.receive(peer.r1())
    i2 = net.take(PacketType.I2)
    fields, keys, index = wire.contents(i2), peer.keys(i2), 2 * (16 + len(peer.i))
    j = fields[wire.SOLUTION][-len(peer.i) :]
    assert wire.solves(peer.rhash, 9, peer.i, net.a.hit, net.b.hit, j)
    (inbound,) = net.a.inbound.values()
    expected = {
        wire.ESP_INFO: esp_info(index, inbound.spi),
        wire.R1_COUNTER: peer.fields[wire.R1_COUNTER],
        wire.SOLUTION: b"\x09\0op" + peer.i + j,
        wire.DIFFIE_HELLMAN: b"\x07\0\x40" + fields[wire.DIFFIE_HELLMAN][3:],
        wire.HIP_CIPHER: b"\0\2",
        wire.HOST_ID: wire.host_id(net.a.identity),
        wire.TRANSPORT_FORMAT_LIST: ESP,
        wire.ESP_TRANSFORM: GCM,
        wire.HIP_MAC: wire.mac(i2, keys[net.a.hit].integrity, peer.rhash),
    }
    assert_packet(i2, 3, net, expected)

    net.a.refuses(peer.r2(i2, esp_info(index + 1, SPI)), "KEYMAT index")
    net.a.receive(peer.r2(i2, esp_info(index, SPI)))
    assert inbound.encryption_key == keys[net.b.hit].esp
    assert (net.a.outbound.spi, net.a.outbound.encryption_key) == (SPI, keys[net.a.hit].esp)


def test_close_ack_must_echo_the_close():
    net = Network()
    peer = Initiator(net)
    net.a.receive(peer.i2())
    net.a.close()
    close = net.take(PacketType.CLOSE)
    nonce = wire.contents(close)[wire.ECHO_REQUEST_SIGNED]
    mac = wire.mac(close, peer.keys[net.a.hit].integrity, peer.rhash)
    assert_packet(close, 18, net, {wire.ECHO_REQUEST_SIGNED: nonce, wire.HIP_MAC: mac})
    net.a.refuses(peer.protect(19, {wire.ECHO_RESPONSE_SIGNED: b"other"}))
    net.a.receive(peer.protect(19, {wire.ECHO_RESPONSE_SIGNED: nonce}))
    assert net.a.state is State.UNASSOCIATED


@pytest.mark.parametrize(("name", "padding"), [(b"", b""), (b"", b"\x10" * 16), (b"b.example", b"\x08" * 8)])
def test_encrypted_host_id_is_read(name, padding):
    net = Network()
    peer, iv = Initiator(net), os.urandom(16)
    encryptor = Cipher(algorithms.AES(peer.keys[net.b.hit].encryption), modes.CBC(iv)).encryptor()
    plain = wire.tlv(wire.HOST_ID, wire.host_id(net.b.identity, name)) + padding
    encrypted = bytes(4) + iv + encryptor.update(plain) + encryptor.finalize()
    net.a.receive(peer.i2({wire.HOST_ID: None, wire.ENCRYPTED: encrypted}))
    assert net.a.state is State.R2_SENT


def test_esp_keys_come_from_the_index_that_the_initiator_names():
    net = Network()
    peer = Initiator(net, index=200)
    net.a.receive(peer.i2())
    assert net.a.outbound.encryption_key == peer.keys[net.a.hit].esp


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({wire.ESP_INFO: esp_info(160, 255)}, "reserved"),
        ({wire.ESP_INFO: esp_info(160, SPI, old=SPI)}, "old SPI"),
        ({wire.ESP_INFO: esp_info(159, SPI)}, "KEYMAT index"),
        ({wire.ESP_INFO: esp_info(65535, SPI)}, "KEYMAT index"),
        ({wire.HIP_CIPHER: b"\0\1"}, "HIP_CIPHER"),
        ({wire.HIP_CIPHER: b"\0\4\0\2"}, "HIP_CIPHER"),
        ({wire.ESP_TRANSFORM: b"\0\0\0\7"}, "ESP_TRANSFORM"),
        ({wire.TRANSPORT_FORMAT_LIST: b"\x08\x02"}, "TRANSPORT_FORMAT_LIST"),
        ({wire.DIFFIE_HELLMAN: b"\x08\0\x60" + bytes(95) + b"\1"}, "not a point"),
        ({wire.DIFFIE_HELLMAN: b"\x03\0\1\2"}, "not offered"),
        ({wire.R1_COUNTER: None}, "lacks R1_COUNTER"),
        ({wire.HOST_ID: None}, "lacks HOST_ID"),
        ({wire.HOST_ID: None, wire.ENCRYPTED: bytes(30)}, "whole blocks"),
        ({wire.HOST_ID: None, wire.ENCRYPTED: bytes(100)}, None),
        ({4097: b"?"}, "critical"),
    ],
)
def test_authentic_i2_that_breaks_a_rule_is_refused(changes, reason):
    net = Network()
    net.a.refuses(Initiator(net).i2(changes), reason)


def test_i2_must_solve_the_puzzle_that_was_set():
    net = Network()
    peer = Initiator(net)
    wrong = peer.puzzle[1:] + peer.find_j(solving=False)
    net.a.refuses(peer.i2({wire.SOLUTION: b"\x08" + wrong}), "does not solve")
    net.a.refuses(peer.i2({wire.SOLUTION: b"\x00" + wrong}), "not sent")
    raised_serial = b"\x08" + wrong[:3] + b"\1" + wrong[4:]
    net.a.refuses(peer.i2({wire.SOLUTION: raised_serial}), "not sent")


def test_well_signed_i2_with_the_wrong_mac_is_refused():
    net = Network()
    peer = Initiator(net)
    peer.keys[net.b.hit] = peer.keys[net.a.hit]
    net.a.refuses(peer.i2(), "wrong MAC")


def test_i2_cannot_claim_another_hosts_hit():
    net, impostor = Network(), identities(KeyType.P384)[0]
    net.a.refuses(Initiator(net).i2({wire.HOST_ID: wire.host_id(impostor)}, impostor), "has the key of")


def test_peer_with_a_weak_rsa_key_is_refused():
    key = rsa.generate_private_key(65537, 1024).public_key()
    net = Network()
    net.b.hit = PublicIdentity(key).hit
    host_id = struct.pack("!HHH", 132, 0, 5) + b"\3\1\0\1" + key.public_numbers().n.to_bytes(128)
    net.a.refuses(Initiator(net).i2({wire.HOST_ID: host_id}), "too weak")


def test_unknown_parameter_that_is_not_critical_is_passed_over():
    net = Network()
    net.a.receive(Initiator(net).i2({4096: b"?"}))
    assert net.a.state is State.R2_SENT


def test_echo_requests_are_answered_on_their_own_side_of_the_signature():
    net = Network()
    unsigned = [(wire.ECHO_REQUEST_UNSIGNED, each) for each in (b"two", b"one")]
    net.a.receive(Responder(net).r1({wire.ECHO_REQUEST_SIGNED: b"signed"}, unsigned))
    i2 = net.take(PacketType.I2)
    wire.verify(i2, net.a.identity)
    assert wire.contents(i2)[wire.ECHO_RESPONSE_SIGNED] == b"signed"
    assert [each[:2] for each in wire.parameters(i2)[-2:]] == [(63425, b"two"), (63425, b"one")]


def test_echo_that_would_leave_no_room_for_the_signature_is_refused():
    net = Network(identities(KeyType.RSA)[0], identities()[0])
    net.a.refuses(Responder(net).r1(trailer=[(wire.ECHO_REQUEST_UNSIGNED, bytes(1100))]), "longer than")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({wire.HIT_SUITE_LIST: b"\x10"}, "does not take ECDSA"),
        ({wire.TRANSPORT_FORMAT_LIST: b"\x08\x02"}, "does not offer ESP"),
        ({wire.HIP_CIPHER: b"\0\1" * 6 + b"\0\4"}, "no HIP cipher"),
    ],
)
def test_r1_with_nothing_in_common_is_reported(changes, reason):
    net = Network()
    failed, _notify = net.a.receive(Responder(net).r1(changes))
    assert reason in failed.reason


def test_data_after_the_packet_is_ignored_only_under_another_next_header():
    net = Network()
    i1 = Responder(net).i1
    net.b.refuses(i1 + b"payload", "length")
    assert net.b.receive(b"\x06" + i1[1:] + b"payload")
