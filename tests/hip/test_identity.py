"""Identities, and the signer that guards one."""

import subprocess
import sys
from ipaddress import IPv6Address

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from hipwan_hip import Header, HipError, Hit, KeyType, PacketType, PrivateIdentity, PublicIdentity, peek
from tests.hip import wire
from tests.hip.network import Network, identities

PEM, PKCS8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8


def test_hit_stands_in_for_its_address():
    address = IPv6Address("2001:22::1")
    assert {Hit(address): "found"}[address] == "found"


def test_default_identity_is_p384():
    assert PrivateIdentity.generate().public.type is KeyType.P384


@pytest.mark.parametrize("key_type", KeyType)
def test_identity_survives_pem_and_equals_no_other(key_type):
    identity, other = identities(key_type)
    public = PublicIdentity.from_pem(identity.public.to_pem())
    assert len({public, identity.public, other.public}) == 2
    public.verify(PrivateIdentity.from_pem(identity.to_pem()).sign(b"data"), b"data")


@pytest.mark.parametrize("key_type", KeyType)
def test_wrong_signatures_are_refused(key_type):
    identity, other = identities(key_type)
    good = identity.sign(b"data")
    for bad in (other.sign(b"data"), identity.sign(b"else"), b"", good + b"\0", bytes(len(good))):
        with pytest.raises(HipError, match="signature"):
            identity.public.verify(bad, b"data")


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (ed25519.Ed25519PrivateKey.generate, "does not use"),
        (lambda: ec.generate_private_key(ec.SECP521R1()), "does not use"),
        (lambda: rsa.generate_private_key(65537, 1024), "too weak"),
    ],
)
def test_unsuitable_keys_are_refused(make, reason):
    key = make()
    with pytest.raises(HipError, match=reason):
        PrivateIdentity.from_pem(key.private_bytes(PEM, PKCS8, serialization.NoEncryption()))
    with pytest.raises(HipError, match=reason):
        PublicIdentity.from_pem(
            key.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
        )


def test_key_with_a_password_is_explained():
    key = ec.generate_private_key(ec.SECP256R1())
    with pytest.raises(HipError, match="password"):
        PrivateIdentity.from_pem(key.private_bytes(PEM, PKCS8, serialization.BestAvailableEncryption(b"x")))


def test_peek_reads_the_header():
    net = Network()
    net.a.connect()
    assert peek(net.wire[0].packet) == Header(PacketType.I1, sender=net.a.hit, receiver=net.b.hit)


def test_one_signature_serves_every_r1_of_a_generation():
    net = Network()
    net.a.connect()
    i1 = net.take(PacketType.I1)

    def r1_signature(last_byte_of_sender):
        net.b.receive(i1[:23] + last_byte_of_sender + i1[24:])
        r1 = net.take(PacketType.R1)
        wire.verify(r1, net.b.identity)
        return wire.contents(r1)[wire.HIP_SIGNATURE_2]

    # ECDSA is randomised, so equal signatures were made once.
    first = r1_signature(b"1")
    assert r1_signature(b"2") == first
    net.now += 128
    assert r1_signature(b"1") != first


def test_signer_signs_only_well_formed_packets_of_its_own_host():
    net = Network()
    net.a.connect()
    signed = net.run_until(PacketType.I2)
    pairs = wire.pairs_below(signed, wire.HIP_SIGNATURE)
    unsigned = wire.assemble(signed, pairs)
    wire.verify(net.a.signer.sign(unsigned), net.a.identity)
    foreign_key = dict(pairs) | {wire.HOST_ID: wire.host_id(net.b.identity)}
    for packet, reason in [
        (b"anything", "too few"),
        (signed, "signed already"),
        (unsigned[:8] + net.b.hit.packed + unsigned[24:], "but this host is"),
        (wire.assemble(signed, pairs[1:]), "lacks ESP_INFO"),
        (wire.assemble(signed, reversed(pairs)), "out of order"),
        (wire.assemble(signed, foreign_key.items()), "another host"),
        (b"\x06" + unsigned[1:] + b"payload", "other data"),
    ]:
        with pytest.raises(HipError, match=reason):
            net.a.signer.sign(packet)


def test_library_does_not_import_click():
    subprocess.run(
        [sys.executable, "-c", "import sys, hipwan_hip; sys.exit('click' in sys.modules)"], check=True
    )
