"""Joining a controller with a single-use token."""

import errno
import hashlib
import http.client
import json
import math
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import closing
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
    pause_before_call,
)
from hipwan_hip import HipError, PrivateIdentity

# A host that is silent must not keep the next waiting for long. A busy controller may take its time.
_FIRST_ANSWER, _REPLY_TIMEOUT, _LEAST_TIMEOUT = 10.0, 30.0, 1.0
_REPLY_LIMIT = _KEY_LIMIT = 2**16
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS, *range(500, 600))


class NotYetError(AgentError):
    """No controller has answered, and one may later. The message says what each host did."""


class _StrangerError(NotYetError):
    """It is a controller, with another CA."""


class Pacer:
    """Spaces the attempts, and says why they fail whenever that changes."""

    def __init__(self, say: Callable[[str], None], deadline: float = math.inf) -> None:
        self._say = say
        self._deadline = deadline
        self._said: str | None = None
        self._failures = 0

    def tell(self, news: str) -> None:
        if news != self._said:
            self._say(news)
        self._said = news

    def wait(self, cause: NotYetError) -> None:
        self.tell(f"waiting for the controller ({cause})")
        self._failures += 1
        time.sleep(max(0.0, min(pause_before_call(self._failures), self._deadline - time.monotonic())))


def enrol(
    home: Home, token_text: str, key_file: Path | None, *, timeout: float, say: Callable[[str], None]
) -> Membership:
    """Keep trying until a controller takes the switch or refuses it, or for `timeout` seconds."""
    deadline = time.monotonic() + timeout
    pacer = Pacer(say, deadline)
    while True:
        try:
            return try_enrolling(home, token_text, key_file, deadline if timeout else math.inf)
        except NotYetError as error:
            if time.monotonic() >= deadline:
                raise AgentError(
                    f"cannot reach the controller ({error}); check the WAN, and `hipwan serve --advertise`"
                ) from error
            pacer.wait(error)


def try_enrolling(
    home: Home, token_text: str, key_file: Path | None = None, deadline: float = math.inf
) -> Membership:
    """Ask each host once. Enrol, or leave the switch as it was. Repeating this is harmless."""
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

    failures = []
    for host in token.hosts:
        try:
            ca = _pinned_ca(host, token, deadline)
            reply = _apply(host, token, ca, _request(home, token, kept), deadline)
        except NotYetError as error:
            failures.append(error)
        else:
            return _join(home, token, ca, reply)
    causes = "; ".join(map(str, failures))
    if all(isinstance(failure, _StrangerError) for failure in failures):
        raise AgentError(f"{causes or 'the token names no host'}; get a new one with `hipwan token`")
    raise NotYetError(causes)


def _join(home: Home, token: EnrolmentToken, ca: str, reply: EnrolmentReply) -> Membership:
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


def _pinned_ca(host: str, token: EnrolmentToken, deadline: float) -> str:
    """Return the CA, if the host shows the one that the token pins. Nothing secret is sent on the way."""
    unverified = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    unverified.check_hostname = False
    unverified.verify_mode = ssl.CERT_NONE
    _, body = _call(host, token.web_port, unverified, CA_PATH, None, _within(_FIRST_ANSWER, deadline))
    try:
        # Written out anew, so that a second certificate cannot ride along with the pinned one.
        ca = x509.load_pem_x509_certificate(body).public_bytes(serialization.Encoding.PEM).decode()
    except ValueError:
        # Until its line is up, a modem may answer for every address.
        raise NotYetError(f"{spell(host, token.web_port)} is not a hipwan controller") from None
    if _digest(ca) != token.ca_sha256:
        raise _StrangerError(f"{spell(host, token.web_port)} is not the controller that issued this token")
    return ca


def _apply(
    host: str, token: EnrolmentToken, ca: str, request: EnrolmentRequest, deadline: float
) -> EnrolmentReply:
    timeout = _within(_REPLY_TIMEOUT, deadline)
    status, body = _call(host, token.web_port, trusting(ca), ENROL_PATH, encode(request), timeout)
    if status != HTTPStatus.OK and status != HTTPStatus.CREATED:
        raise AgentError(f"the controller refused: {_detail(status, body)}")
    try:
        return decode(EnrolmentReply, body)
    except ChannelError as error:
        raise NotYetError(f"{spell(host, token.web_port)}: its reply was cut short") from error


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
    host: str, port: int, tls: ssl.SSLContext, path: str, body: bytes | None, timeout: float
) -> tuple[int, bytes]:
    """Raises NotYetError for whatever may pass."""
    try:
        with closing(http.client.HTTPSConnection(host, port, context=tls, timeout=timeout)) as connection:
            headers = {"Content-Type": "application/json"} if body else {}
            connection.request("POST" if body else "GET", path, body, headers)
            response = connection.getresponse()
            status, answer = response.status, response.read(_REPLY_LIMIT)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise NotYetError(f"{spell(host, port)}: {_cause(error)}") from error
    if status in _PASSING:
        raise NotYetError(f"{spell(host, port)}: {_detail(status, answer)}")
    return status, answer


def _cause(error: Exception) -> str:
    match error:
        case socket.gaierror():
            return f"DNS does not resolve it: {error.strerror}"
        case TimeoutError():
            return "no answer"
        case OSError(errno=errno.ENETUNREACH | errno.EADDRNOTAVAIL):
            return "this switch has no route to it"
        case OSError(strerror=str(words)):
            return words
    return str(error)


def _within(timeout: float, deadline: float) -> float:
    return max(_LEAST_TIMEOUT, min(timeout, deadline - time.monotonic()))


def _detail(status: int, body: bytes) -> str:
    try:
        return str(json.loads(body)["detail"])
    except (ValueError, KeyError, TypeError):
        return f"HTTP status {status}"


def _digest(pem: str) -> bytes:
    return hashlib.sha256(ssl.PEM_cert_to_DER_cert(pem)).digest()
