"""Joining a controller with a single-use token."""

import hashlib
import http.client
import json
import ssl
from http import HTTPStatus
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from hipwan_agent._error import AgentError
from hipwan_agent._home import Home, Membership, write_durably
from hipwan_agent._routes import spell
from hipwan_agent._trust import trusting
from hipwan_channel import (
    CA_PATH,
    ENROL_PATH,
    ChannelError,
    EnrolmentReply,
    EnrolmentRequest,
    EnrolmentToken,
    decode,
    encode,
    enrolment_claim,
)
from hipwan_hip import HipError, PrivateIdentity

_TIMEOUT = 30.0
_REPLY_LIMIT = _KEY_LIMIT = 2**16


def enrol(home: Home, token_text: str, key_file: Path | None = None) -> Membership:
    """Enrol, or leave the switch as it was. Repeating this with the same token is harmless."""
    try:
        token = EnrolmentToken.parse(token_text)
    except ChannelError as error:
        raise AgentError(f"{error}; copy the whole output of `hipwan token`") from error
    if (before := home.membership()) and _digest(home.ca.read_text()) != token.ca_sha256:
        raise AgentError(
            f'this switch is enrolled as "{before.name}" at another controller; '
            f"to leave that one, stop the agent and delete {home.state}"
        )
    kept = _kept_identity(home, key_file) if key_file else None

    host, ca = _find_controller(token)
    request = encode(_request(home, token, kept))
    try:
        status, body = _call(host, token.web_port, trusting(ca), "POST", ENROL_PATH, request)
        if status != HTTPStatus.OK and status != HTTPStatus.CREATED:
            raise AgentError(f"the controller refused: {_detail(status, body)}")
        reply = decode(EnrolmentReply, body)
    except (OSError, http.client.HTTPException, ChannelError) as error:
        raise AgentError(f"enrolment at {host} was cut short ({error}); run the command again") from error

    write_durably(home.ca, ca.encode())
    write_durably(home.certificate, reply.certificate.encode())
    membership = Membership(
        name=reply.name, datapath_id=reply.datapath_id, hosts=token.hosts, channel_port=reply.channel_port
    )
    home.save_membership(membership)
    return membership


def _kept_identity(home: Home, key_file: Path) -> PrivateIdentity:
    try:
        with key_file.open("rb") as file:
            data = file.read(_KEY_LIMIT)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise AgentError(f"{key_file}: {error.strerror}; give --key the private key's file") from error
    # A key that came by way of Windows may be in UTF-16.
    pem = data.decode(json.detect_encoding(data), "replace").encode()
    if b"PRIVATE KEY-----" not in pem:
        is_public = b"PUBLIC KEY-----" in pem or b"CERTIFICATE-----" in pem
        what = "only the public half of a key" if is_public else "no key in PEM form"
        raise AgentError(f"{key_file} holds {what}; give --key the private key, such as private.pem")
    try:
        identity = PrivateIdentity.from_pem(pem)
    except HipError as error:
        raise AgentError(f"{key_file}: {error}, or leave out --key to get a new HIT") from error
    if home.identity_key.exists() and (present := home.identity().hit) != identity.hit:
        raise AgentError(
            f"this switch already has the identity {present}, and {key_file} is {identity.hit}; "
            f"leave out --key to keep the first, or stop the agent and delete {home.state} to lose it"
        )
    return identity


def _find_controller(token: EnrolmentToken) -> tuple[str, str]:
    """Return the first host that shows the CA which the token pins. Nothing secret is sent on the way."""
    unverified = ssl.create_default_context()
    unverified.check_hostname = False
    unverified.verify_mode = ssl.CERT_NONE
    failures = []
    for host in token.hosts:
        try:
            _, body = _call(host, token.web_port, unverified, "GET", CA_PATH, None)
            # Written out anew, so that a second certificate cannot ride along with the pinned one.
            ca = x509.load_pem_x509_certificate(body).public_bytes(serialization.Encoding.PEM).decode()
        except (OSError, http.client.HTTPException) as error:
            failures.append(f"{spell(host, token.web_port)}: {error}")
        except ValueError:
            failures.append(f"{spell(host, token.web_port)} is not a hipwan controller")
        else:
            if _digest(ca) == token.ca_sha256:
                return host, ca
            failures.append(f"{spell(host, token.web_port)} is not the controller that issued this token")
    raise AgentError(
        f"cannot reach the controller ({'; '.join(failures)}); check the WAN, and `hipwan serve --advertise`"
    )


def _request(home: Home, token: EnrolmentToken, kept: PrivateIdentity | None) -> EnrolmentRequest:
    # Both keys are saved before they are shown, so that a retry after a lost reply shows the same ones.
    if not home.identity_key.exists():
        write_durably(home.identity_key, (kept or PrivateIdentity.generate()).to_pem())
    # It may have been put there by hand.
    home.identity_key.chmod(0o600)
    identity = home.identity()
    csr = (
        x509.CertificateSigningRequestBuilder()
        .subject_name(x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, str(identity.hit))]))
        .sign(_tls_key(home), hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
        .decode()
    )
    proof = identity.sign(enrolment_claim(token.secret, csr))
    return EnrolmentRequest(
        secret=token.secret, identity=identity.public.to_pem().decode(), csr=csr, proof=proof
    )


def _tls_key(home: Home) -> ec.EllipticCurvePrivateKey:
    if not home.tls_key.exists():
        pem = ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        write_durably(home.tls_key, pem)
    try:
        key = serialization.load_pem_private_key(home.tls_key.read_bytes(), None)
    except (ValueError, TypeError):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise AgentError(f"{home.tls_key} is not an unencrypted ECDSA key; restore it from a backup")
    return key


def _call(
    host: str, port: int, tls: ssl.SSLContext, method: str, path: str, body: bytes | None
) -> tuple[int, bytes]:
    connection = http.client.HTTPSConnection(host, port, context=tls, timeout=_TIMEOUT)
    try:
        connection.request(method, path, body, {"Content-Type": "application/json"} if body else {})
        response = connection.getresponse()
        return response.status, response.read(_REPLY_LIMIT)
    finally:
        connection.close()


def _detail(status: int, body: bytes) -> str:
    try:
        return str(json.loads(body)["detail"])
    except (ValueError, KeyError, TypeError):
        return f"HTTP status {status}"


def _digest(pem: str) -> bytes:
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(pem)).digest()
