"""Letting a switch in and putting it out: tokens, their exchange for a certificate, and revocation."""

from dataclasses import dataclass
from datetime import datetime
from ipaddress import IPv6Address
from typing import Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding
from sqlalchemy import select
from sqlalchemy.orm import Session

from hipwan_channel import EnrolmentRequest, enrolment_claim
from hipwan_controller._pki import Authority, fingerprint
from hipwan_controller._refusals import ConflictError, DeniedError, MalformedError
from hipwan_controller._secrets import digest, new_secret
from hipwan_controller._state import Enrolment
from hipwan_controller._store.tables import EnrolmentRow, EnrolmentTokenRow, RevocationRow
from hipwan_controller.intent import Intent
from hipwan_hip import HipError, PublicIdentity

_LOW_64_BITS = 2**64 - 1


@dataclass(frozen=True, kw_only=True)
class Applicant:
    """A switch that has proved that it holds both of its keys."""

    secret_digest: str
    identity: PublicIdentity
    tls_key: ec.EllipticCurvePublicKey

    @classmethod
    def verify(cls, request: EnrolmentRequest) -> Self:
        try:
            identity = PublicIdentity.from_pem(request.identity.encode())
            claim = enrolment_claim(request.secret, request.csr)
        except (HipError, ValueError) as error:
            raise MalformedError(f"the identity cannot be used: {error}") from error
        tls_key = _requested_key(request.csr)
        try:
            identity.verify(request.proof, claim)
        except HipError as error:
            raise DeniedError(
                "the proof was not signed by this identity for this token and TLS key"
            ) from error
        return cls(secret_digest=digest(request.secret), identity=identity, tls_key=tls_key)

    @property
    def datapath_id(self) -> int:
        return int(self.identity.hit) & _LOW_64_BITS

    def has_identity_of(self, row: EnrolmentRow) -> bool:
        return _identity(row) == self.identity

    def has_keys_of(self, row: EnrolmentRow) -> bool:
        return self.has_identity_of(row) and _certificate(row).public_key() == self.tls_key


@dataclass(frozen=True, kw_only=True)
class Revoked:
    hit: IPv6Address | None
    """None if the switch was not enrolled."""
    voided_tokens: int
    """Those that could still have been spent."""
    warnings: tuple[str, ...] = ()


def add_token(session: Session, switch: str, *, author: str, now: datetime, expires_at: datetime) -> str:
    """Return the token's secret, which is known only now."""
    secret = new_secret()
    session.add(
        EnrolmentTokenRow(
            digest=digest(secret), switch=switch, author=author, created_at=now, expires_at=expires_at
        )
    )
    return secret


def admit(
    session: Session, applicant: Applicant, *, intent: Intent, authority: Authority, now: datetime
) -> EnrolmentRow:
    """Spend the applicant's token, or recognise that the same applicant already has."""
    token = _token(session, applicant)
    _check_not_revoked(session, applicant, token)
    name = token.switch
    row = session.scalar(select(EnrolmentRow).filter_by(switch=name))
    if token.used_at and row and applicant.has_keys_of(row):
        return row
    _check_valid(token, intent, now)
    _check_unique(session, applicant, name, row)
    token.used_at = now
    if row and applicant.has_keys_of(row):
        return row
    row = row or EnrolmentRow(
        switch=name,
        datapath_id=f"{applicant.datapath_id:016x}",
        identity=applicant.identity.to_pem().decode(),
        created_at=now,
    )
    certificate = authority.certify_switch(
        applicant.tls_key, name=name, hit=applicant.identity.hit, datapath_id=applicant.datapath_id
    )
    row.certificate = certificate.public_bytes(Encoding.PEM).decode()
    session.add(row)
    return row


def revoke(session: Session, switch: str, *, author: str, now: datetime) -> Revoked:
    """Void every token that `switch` was given, and bar the identity that it has, if it has one."""
    tokens = session.scalars(select(EnrolmentTokenRow).filter_by(switch=switch, voided_at=None)).all()
    for token in tokens:
        token.voided_at = now
    hit = None
    if row := session.scalar(select(EnrolmentRow).filter_by(switch=switch)):
        hit = _identity(row).hit
        session.add(RevocationRow(hit=hit.exploded, switch=switch, author=author, created_at=now))
        session.delete(row)
    return Revoked(
        hit=hit, voided_tokens=sum(not token.used_at and token.expires_at > now for token in tokens)
    )


def load_revoked(session: Session) -> frozenset[str]:
    """The names that have ever lost an identity, whether or not they have enrolled anew."""
    return frozenset(session.scalars(select(RevocationRow.switch)))


def as_enrolment(row: EnrolmentRow) -> Enrolment:
    return Enrolment(
        identity=_identity(row),
        datapath_id=int(row.datapath_id, 16),
        certificate_sha256=fingerprint(_certificate(row)),
    )


def load_enrolments(session: Session) -> dict[str, Enrolment]:
    return {row.switch: as_enrolment(row) for row in session.scalars(select(EnrolmentRow))}


def enrolled_names(session: Session) -> frozenset[str]:
    return frozenset(session.scalars(select(EnrolmentRow.switch)))


def any_certificate(session: Session) -> x509.Certificate | None:
    row = session.scalar(select(EnrolmentRow).limit(1))
    return _certificate(row) if row else None


def _requested_key(csr: str) -> ec.EllipticCurvePublicKey:
    """Only the key is taken from a request: what the certificate says is the controller's to decide."""
    try:
        request = x509.load_pem_x509_csr(csr.encode())
        key, is_signed = request.public_key(), request.is_signature_valid
    except (ValueError, UnsupportedAlgorithm, x509.InvalidVersion) as error:
        raise MalformedError("the certificate request is not a PKCS #10 request in PEM") from error
    if not isinstance(key, ec.EllipticCurvePublicKey) or not isinstance(key.curve, ec.SECP256R1):
        raise MalformedError("the TLS key must be ECDSA on P-256")
    if not is_signed:
        raise DeniedError("the certificate request was not signed by its TLS key")
    return key


def _token(session: Session, applicant: Applicant) -> EnrolmentTokenRow:
    # The lock on the row makes the second of two racing uses see the first.
    token = session.scalar(
        select(EnrolmentTokenRow).filter_by(digest=applicant.secret_digest).with_for_update()
    )
    if token is None:
        raise DeniedError("this controller did not issue the token; get one with `hipwan token SWITCH`")
    return token


def _check_not_revoked(session: Session, applicant: Applicant, token: EnrolmentTokenRow) -> None:
    if barred := session.get(RevocationRow, applicant.identity.hit.exploded):
        raise DeniedError(
            f'this identity was revoked as switch "{barred.switch}", '
            f"at {barred.created_at:%Y-%m-%d %H:%M} UTC; give the device a new identity key"
        )
    if token.voided_at:
        raise DeniedError(
            f'the token was voided when "{token.switch}" was revoked, '
            f"at {token.voided_at:%Y-%m-%d %H:%M} UTC; get a new one with `hipwan token {token.switch}`"
        )


def _check_valid(token: EnrolmentTokenRow, intent: Intent, now: datetime) -> None:
    remedy = f"get a new one with `hipwan token {token.switch}`"
    if token.used_at:
        raise DeniedError(f"the token was already used, at {token.used_at:%Y-%m-%d %H:%M} UTC; {remedy}")
    if token.expires_at <= now:
        raise DeniedError(f"the token expired at {token.expires_at:%Y-%m-%d %H:%M} UTC; {remedy}")
    if token.switch not in intent.switches:
        raise ConflictError(
            f'switch "{token.switch}" is no longer in the network file; put it back and apply'
        )


def _check_unique(session: Session, applicant: Applicant, name: str, row: EnrolmentRow | None) -> None:
    if row and not applicant.has_identity_of(row):
        raise ConflictError(
            f'switch "{name}" is already enrolled with another identity, {_identity(row).hit}; '
            f"give this device that identity key or a name of its own, or first `hipwan revoke {name}`"
        )
    holder = session.scalar(
        select(EnrolmentRow.switch).filter_by(datapath_id=f"{applicant.datapath_id:016x}")
    )
    if holder not in (None, name):
        raise ConflictError(
            f'this identity is already that of switch "{holder}"; make "{name}" a key of its own'
        )


def _identity(row: EnrolmentRow) -> PublicIdentity:
    return PublicIdentity.from_pem(row.identity.encode())


def _certificate(row: EnrolmentRow) -> x509.Certificate:
    return x509.load_pem_x509_certificate(row.certificate.encode())
