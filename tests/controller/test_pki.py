"""The CA, its files, and what its certificates are good for."""

import ssl
from contextlib import closing, suppress
from datetime import UTC, datetime
from ipaddress import IPv6Address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from hipwan_controller._data_folder import DataFolder
from hipwan_controller._key_files import open_authority, renew_server_certificate, switch_context
from hipwan_controller._pki import Authority, new_key
from hipwan_controller.service import StartError

HIT = IPv6Address("2001:22::f123:4567:89ab:cdef")
PEM = serialization.Encoding.PEM


@pytest.fixture
def folder(tmp_path):
    with closing(DataFolder(tmp_path / "data")) as opened:
        yield opened


@pytest.fixture
def authority(folder):
    made = open_authority(folder, None)
    renew_server_certificate(folder, made, ["localhost"])
    return made


def certify(authority, key=None):
    public = (key or new_key()).public_key()
    return authority.certify_switch(public, name="ohio", hit=HIT, datapath_id=0xF123456789ABCDEF)


def switch_file(folder, authority):
    key = new_key()
    path = folder.path / "switch.pem"
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(private + certify(authority, key).public_bytes(PEM))
    return path


def shake_hands(folder, client_file):
    """Run a handshake in memory, and return the name by which the controller knows the client."""
    client = ssl.create_default_context(cafile=folder.ca_certificate)
    client.verify_flags |= ssl.VERIFY_X509_STRICT
    if client_file:
        client.load_cert_chain(client_file)
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    server = switch_context(folder).wrap_bio(up, down, server_side=True)
    for end in (client.wrap_bio(down, up, server_hostname="localhost"), server) * 3:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return dict(server.getpeercert()["subject"][0])["commonName"]


def test_switch_and_controller_accept_each_other_under_strict_checking(folder, authority):
    assert shake_hands(folder, switch_file(folder, authority)) == "ohio"


def test_only_a_switch_of_this_ca_gets_in(folder, authority):
    with pytest.raises(ssl.SSLError, match="PEER_DID_NOT_RETURN_A_CERTIFICATE"):
        shake_hands(folder, None)
    with pytest.raises(ssl.SSLError, match="unable to get local issuer"):
        shake_hands(folder, switch_file(folder, Authority.generate()))
    with pytest.raises(ssl.SSLError, match="purpose"):
        shake_hands(folder, folder.server_key_and_certificate)


@pytest.mark.parametrize("now", [datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, tzinfo=UTC)])
def test_certificates_hold_whatever_the_clock_says(authority, now):
    policy = PolicyBuilder().store(Store([authority.certificate])).time(now)
    server = authority.certify_server(new_key().public_key(), ["controller.example.net"])
    policy.build_server_verifier(x509.DNSName("controller.example.net")).verify(server, [])
    assert policy.build_client_verifier().verify(certify(authority), []).subjects == [
        x509.IPAddress(HIT),
        x509.UniformResourceIdentifier("urn:hipwan:datapath:f123456789abcdef"),
    ]


def test_switch_cannot_pose_as_a_server(authority):
    verifier = (
        PolicyBuilder().store(Store([authority.certificate])).build_server_verifier(x509.IPAddress(HIT))
    )
    with pytest.raises(VerificationError, match="EKU"):
        verifier.verify(certify(authority), [])


def test_server_certificate_is_renewed_only_when_it_no_longer_fits(folder, authority):
    def renewed(by, hosts):
        before = folder.server_key_and_certificate.read_bytes()
        renew_server_certificate(folder, by, hosts)
        return folder.server_key_and_certificate.read_bytes() != before

    assert not renewed(authority, ["localhost"])
    assert renewed(authority, ["localhost", "192.0.2.1"])
    assert not renewed(authority, ["192.0.2.1", "localhost"])
    folder.server_key_and_certificate.write_text("damaged")
    assert renewed(authority, ["localhost"])
    assert renewed(Authority.generate(), ["localhost"])


@pytest.mark.parametrize("name", ["ca.pem", "ca.key"])
def test_lost_ca_is_replaced_only_while_no_switch_depends_on_it(folder, authority, name):
    (folder.path / name).unlink()
    with pytest.raises(StartError, match=f"{name} is missing"):
        open_authority(folder, certify(authority))
    assert not (folder.path / name).exists()
    assert open_authority(folder, None).certificate != authority.certificate


def test_damaged_or_foreign_ca_is_refused(folder, authority):
    assert open_authority(folder, certify(authority)).certificate == authority.certificate
    with pytest.raises(StartError, match="not the one that enrolled"):
        open_authority(folder, certify(Authority.generate()))
    folder.ca_certificate.write_bytes(Authority.generate().certificate.public_bytes(PEM))
    with pytest.raises(StartError, match="damaged"):
        open_authority(folder, None)
