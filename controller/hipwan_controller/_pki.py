"""The controller's certificate authority."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from ipaddress import IPv6Address, ip_address
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

# Routers boot with no clock, so no date may ever be wrong. The end is RFC 5280 §4.1.2.5's "never".
_SINCE = datetime(1970, 1, 1, tzinfo=UTC)
_UNTIL = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def fingerprint(certificate: x509.Certificate) -> bytes:
    return certificate.fingerprint(hashes.SHA256())


def host_names(hosts: Iterable[str]) -> x509.SubjectAlternativeName:
    return x509.SubjectAlternativeName([_host_name(host) for host in sorted(set(hosts))])


@dataclass(frozen=True)
class Authority:
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def generate(cls) -> Self:
        key = new_key()
        # A browser that trusts two controllers tells their authorities apart by name.
        name = _name(f"hipwan CA {secrets.token_hex(4)}")
        draft = _draft(name, key.public_key(), is_authority=True).issuer_name(name)
        return cls(key, draft.sign(key, hashes.SHA256()))

    def certify_server(self, key: ec.EllipticCurvePublicKey, hosts: Iterable[str]) -> x509.Certificate:
        return self._certify("hipwan controller", key, host_names(hosts), ExtendedKeyUsageOID.SERVER_AUTH)

    def certify_switch(
        self, key: ec.EllipticCurvePublicKey, *, name: str, hit: IPv6Address, datapath_id: int
    ) -> x509.Certificate:
        datapath = x509.UniformResourceIdentifier(f"urn:hipwan:datapath:{datapath_id:016x}")
        names = x509.SubjectAlternativeName([x509.IPAddress(hit), datapath])
        return self._certify(name, key, names, ExtendedKeyUsageOID.CLIENT_AUTH)

    def has_issued(self, certificate: x509.Certificate) -> bool:
        try:
            certificate.verify_directly_issued_by(self.certificate)
        except (ValueError, InvalidSignature):
            return False
        return True

    def _certify(
        self,
        subject: str,
        key: ec.EllipticCurvePublicKey,
        names: x509.SubjectAlternativeName,
        purpose: x509.ObjectIdentifier,
    ) -> x509.Certificate:
        issuer_key = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        return (
            _draft(_name(subject), key, is_authority=False)
            .issuer_name(self.certificate.subject)
            .add_extension(issuer_key, critical=False)
            .add_extension(names, critical=False)
            .add_extension(x509.ExtendedKeyUsage([purpose]), critical=False)
            .sign(self.key, hashes.SHA256())
        )


def _draft(
    subject: x509.Name, key: ec.EllipticCurvePublicKey, *, is_authority: bool
) -> x509.CertificateBuilder:
    usage = x509.KeyUsage(
        digital_signature=not is_authority,
        key_cert_sign=is_authority,
        crl_sign=is_authority,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(_SINCE)
        .not_valid_after(_UNTIL)
        .add_extension(x509.BasicConstraints(is_authority, 0 if is_authority else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)
