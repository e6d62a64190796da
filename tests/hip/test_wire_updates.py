"""UPDATE and NOTIFY against a peer that is written out here, from the RFCs and the manual."""

import struct
from ipaddress import ip_address

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, mlkem

from hipwan_hip import Endpoint, InstallOutbound, Notified, PacketType, PostQuantum, Rekeyed, State
from tests.hip import wire
from tests.hip.network import Network, kinds, policy
from tests.hip.scripted_peers import SPI, Initiator, Responder, dh_parameter, esp_info, shared_secret

UPDATE = PacketType.UPDATE
NEW_SPI = 0x0A0B0C0D
ELSEWHERE = Endpoint(ip_address("198.51.100.7"), 4500)


def number(*values):
    return b"".join(each.to_bytes(4) for each in values)


class Peer(Initiator):
    """Has an association with the host at `net.a`."""

    def __init__(self, stance=PostQuantum.OFF, changes=()):
        super().__init__(net := Network(a_options=policy(post_quantum=stance)))
        self.host = net.a
        self.host.receive(self.i2(changes))
        self.host_spi = int.from_bytes(wire.contents(net.take(PacketType.R2))[wire.ESP_INFO][8:])
        self.fresh = ec.generate_private_key(ec.SECP384R1())

    def half(self, seq=0):
        return {
            wire.ESP_INFO: esp_info(0, NEW_SPI, SPI),
            wire.SEQ: number(seq),
            wire.DIFFIE_HELLMAN: dh_parameter(8, self.fresh),
        }

    def send(self, fields, source=None):
        return self.host.receive(self.protect(16, fields), source)

    def read(self):
        """The next UPDATE's parameters, once its MAC and signature have been checked."""
        packet = self.net.take(UPDATE)
        wire.verify(packet, self.host.identity)
        fields = wire.contents(packet)
        assert fields.pop(wire.HIP_MAC) == wire.mac(packet, self.keys[self.host.hit].integrity, self.rhash)
        del fields[wire.HIP_SIGNATURE]
        return fields

    def assert_keyed(self, half, key=None, kem_secret=b""):
        secret = shared_secret(key or self.fresh, half[wire.DIFFIE_HELLMAN]) + kem_secret
        solution, hits = self.fields[wire.SOLUTION][4:], (self.net.a.hit, self.net.b.hit)
        stream = wire.keymat(self.rhash, secret, solution[:48], solution[48:], hits)
        esp = {max(hits): stream[:36], min(hits): stream[36:72]}
        assert (self.host.outbound.spi, self.host.outbound.encryption_key) == (NEW_SPI, esp[self.net.a.hit])
        inbound = self.host.inbound[int.from_bytes(half[wire.ESP_INFO][8:])]
        assert inbound.encryption_key == esp[self.net.b.hit]


def test_host_answers_a_rekey_as_the_rfc_says():
    peer = Peer()
    peer.send(peer.half())
    answer = peer.read()
    assert list(answer) == [wire.ESP_INFO, wire.SEQ, wire.ACK, wire.DIFFIE_HELLMAN]
    assert (answer[wire.SEQ], answer[wire.ACK]) == (number(0), number(0))
    assert answer[wire.ESP_INFO][:8] == number(0, peer.host_spi)
    assert peer.host.state is State.ESTABLISHED
    assert kinds(peer.send({wire.ACK: number(7, 0)})) == [InstallOutbound, Rekeyed]
    peer.assert_keyed(answer)


def test_host_rekeys_with_a_peer_that_acknowledges_first_and_answers_later():
    peer = Peer()
    peer.host.rekey()
    request = peer.read()
    assert list(request) == [wire.ESP_INFO, wire.SEQ, wire.DIFFIE_HELLMAN]
    assert peer.send({wire.ACK: number(0)}) == []
    peer.net.wait(1)
    assert peer.net.wire == []
    peer.send(peer.half())
    assert peer.read() == {wire.ACK: number(0)}
    peer.assert_keyed(request)
    peer.host.rekey()
    assert peer.read()[wire.SEQ] == number(1)


def test_a_rekey_that_is_acknowledged_and_never_answered_is_given_up():
    peer = Peer()
    peer.host.rekey()
    peer.send({wire.ACK: number(0)})
    peer.net.wait(8)
    assert peer.host.state is State.I1_SENT


def test_a_rekey_without_a_new_dh_value_gets_fresh_keys_from_the_peers_old_one():
    peer = Peer()
    peer.send({wire.ESP_INFO: esp_info(232, NEW_SPI, SPI), wire.SEQ: number(0)})
    answer = peer.read()
    assert answer[wire.ESP_INFO][:4] == bytes(4)
    peer.send({wire.ACK: number(0)})
    peer.assert_keyed(answer, peer.key)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({wire.SEQ: None}, "neither SEQ nor ACK"),
        ({wire.SEQ: b"\0"}, "SEQ"),
        ({wire.ACK: b"\0"}, "ACK"),
        ({wire.ESP_INFO: esp_info(8, NEW_SPI, SPI)}, "KEYMAT index"),
        ({wire.ESP_INFO: esp_info(0, NEW_SPI, SPI + 1)}, "not in use"),
        ({wire.ESP_INFO: esp_info(0, 0, SPI)}, "reserved"),
        ({wire.DIFFIE_HELLMAN: dh_parameter(7, ec.generate_private_key(ec.SECP256R1()))}, "changes the"),
        ({wire.DIFFIE_HELLMAN: b"\x08\0\x60" + bytes(96)}, "not a point"),
        ({wire.KEM_PIECE: b"\1\1\0\0" + bytes(1184)}, "against what was agreed"),
        ({wire.KEM_PIECE: b"\1\1\x04\xa0" + bytes(1)}, "no piece"),
    ],
)
def test_an_authentic_update_that_breaks_a_rule_gets_invalid_syntax(changes, reason):
    peer = Peer()
    reply = peer.host.refuses(peer.protect(16, peer.half() | changes), reason).reply
    assert wire.contents(reply.packet)[wire.NOTIFICATION] == b"\0\0\0\7"


def test_an_update_with_a_bad_mac_or_far_ahead_gets_no_reply():
    peer = Peer()
    assert peer.host.refuses(peer.protect(16, peer.half(1000)), "out of sequence").reply is None
    peer.keys[peer.net.b.hit] = peer.keys[peer.net.a.hit]
    assert peer.host.refuses(peer.protect(16, peer.half()), "MAC").reply is None


def test_update_ids_wrap_around():
    peer = Peer()
    updates = peer.host.host._peers[peer.net.b.hit]._association._updates
    updates._awaited_id = updates._next_id = 2**32 - 1
    for seq in (2**32 - 1, 0):
        peer.send({wire.SEQ: number(seq), wire.ECHO_REQUEST_SIGNED: b"there?"})
        assert peer.read() == {wire.ACK: number(seq), wire.ECHO_RESPONSE_SIGNED: b"there?"}
    peer.send(peer.half(1))
    assert peer.read()[wire.SEQ] == number(2**32 - 1)
    peer.send({wire.ACK: number(2**32 - 1)})
    peer.host.rekey()
    assert peer.read()[wire.SEQ] == number(0)


def test_a_host_that_moves_names_its_locator():
    peer = Peer()
    peer.host.roam("198.51.100.7")
    request = peer.read()
    spi, address = request[wire.ESP_INFO][8:], ip_address("::ffff:198.51.100.7").packed
    assert request[wire.LOCATOR_SET] == bytes([0, 1, 5, 1]) + b"\xff" * 4 + spi + address


def test_a_peer_that_moves_without_rekeying_is_believed_only_once_it_echoes_the_nonce():
    peer = Peer()
    locator = bytes([0, 1, 5, 1]) + number(3600, SPI) + ip_address("::ffff:198.51.100.7").packed
    moved = {wire.ESP_INFO: esp_info(0, SPI, SPI), wire.LOCATOR_SET: locator, wire.SEQ: number(0)}
    assert [each.to for each in peer.send(moved, ELSEWHERE)] == [ELSEWHERE] * 2
    assert peer.read() == {wire.ACK: number(0)}
    check = peer.read()
    for fields in (peer.half(1), {}, {wire.ECHO_RESPONSE_SIGNED: bytes(16)}):
        assert InstallOutbound not in kinds(peer.send(fields | {wire.ACK: number(0)}, ELSEWHERE))
    peer.send({wire.ACK: number(0), wire.ECHO_RESPONSE_SIGNED: check[wire.ECHO_REQUEST_SIGNED]}, ELSEWHERE)
    peer.assert_keyed(check)
    assert peer.host.sends_to == ELSEWHERE


def hybrid_peer():
    peer = Peer(PostQuantum.PREFER, {wire.POST_QUANTUM: b"\0\1"})
    assert wire.contents(peer.r1)[wire.POST_QUANTUM] == b"\0\1"
    return peer


def test_ml_kem_is_carried_and_mixed_in_as_the_manual_says():
    peer, key = hybrid_peer(), mlkem.MLKEM768PrivateKey.generate()
    public = key.public_key().public_bytes_raw()
    assert peer.send(peer.half() | {wire.KEM_PIECE: b"\1\1\0\0" + public[:500]}) == []
    peer.send({wire.SEQ: number(0), wire.KEM_PIECE: struct.pack("!BBH", 1, 1, 500) + public[500:]})
    first, second = peer.read(), peer.read()
    ciphertext = first[wire.KEM_PIECE][4:]
    assert first[wire.KEM_PIECE][:4] == b"\1\2\0\0"
    assert list(second) == [wire.SEQ, wire.KEM_PIECE]
    assert second[wire.KEM_PIECE][:4] == struct.pack("!BBH", 1, 2, len(ciphertext))
    peer.send({wire.ACK: number(0)})
    peer.assert_keyed(first, kem_secret=key.decapsulate(ciphertext + second[wire.KEM_PIECE][4:]))


@pytest.mark.parametrize(
    ("piece", "reason"),
    [
        (None, "lacks ML-KEM"),
        (b"\1\1\0\0" + b"\xff" * 1184, "not valid"),
        (b"\1\2\0\0" + bytes(1088), "not asked"),
    ],
    ids=["none", "bad key", "ciphertext"],
)
def test_once_ml_kem_is_agreed_no_rekey_goes_without_a_good_key(piece, reason):
    peer = hybrid_peer()
    peer.host.refuses(peer.protect(16, peer.half() | {wire.KEM_PIECE: piece}), reason)


def test_a_notify_is_reported_and_changes_nothing_and_a_keepalive_is_passed_over():
    peer = Peer()
    kinds_sent = [(wire.NOTIFICATION, struct.pack("!HH", 0, kind) + b"data") for kind in (28, 999, 16385)]
    notify = wire.signed(wire.assemble(peer.header(17), kinds_sent), peer.net.b.identity)
    hit = peer.net.b.hit
    assert peer.host.receive(notify) == [Notified(hit, 28, "HIP_MAC_FAILED"), Notified(hit, 999, "error 999")]
    assert peer.host.state is State.R2_SENT


@pytest.mark.parametrize(
    ("changes", "notice"),
    [
        ({wire.HIP_CIPHER: b"\0\1"}, 17),
        ({wire.ESP_TRANSFORM: b"\0\0\0\7"}, 19),
        ({wire.DIFFIE_HELLMAN: b"\x0a\0\1\0"}, 15),
        ({wire.DIFFIE_HELLMAN: dh_parameter(8, ec.generate_private_key(ec.SECP384R1()))}, 28),
        ({wire.HOST_ID: bytes(6)}, 24),
        ({wire.POST_QUANTUM: b"\1\1"}, 42),
        ({wire.SOLUTION: bytes(100)}, None),
    ],
)
def test_a_refused_i2_is_told_why_only_if_it_solved_its_puzzle(changes, notice):
    peer = Initiator(net := Network())
    reply = net.a.refuses(peer.i2(changes)).reply
    if notice is None:
        assert reply is None
        return
    notify = net.a.signer.sign(reply.packet)
    wire.verify(notify, net.a.identity)
    assert notify[2] == 17
    assert wire.contents(notify)[wire.NOTIFICATION] == number(notice)
    assert wire.contents(notify)[wire.HOST_ID] == wire.host_id(net.a.identity)


@pytest.mark.parametrize(
    "changes", [{wire.ESP_TRANSFORM: b"\0\0\0\7\0\x0e\0\x0f"}, {wire.HIP_CIPHER: b"\0\1"}]
)
def test_an_offer_of_null_encryption_or_mere_authentication_is_refused(changes):
    net = Network()
    failed, _notify = net.a.receive(Responder(net).r1(changes))
    assert failed.refused


def test_more_than_six_esp_suites_may_be_offered():
    net = Network()
    install, _i2 = net.a.receive(Responder(net).r1({wire.ESP_TRANSFORM: b"\0\0" + b"\0\7" * 6 + b"\0\x08"}))
    assert install.sa.suite == 8
