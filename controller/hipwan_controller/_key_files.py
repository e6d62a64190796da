"""The controller's own keys in its data folder, and the TLS contexts that use them."""

import hmac
import logging
import ssl
from collections.abc import Collection

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)

from hipwan_controller._data_folder import DataFiles, DataFolder
from hipwan_controller._pki import Authority, fingerprint, host_names, new_key
from hipwan_controller._refusals import StartError
from hipwan_controller._secrets import new_secret

_log = logging.getLogger(__name__)

_COPY_IT = (
    "copy ca.pem and ca.key from the other controller, or run `hipwan restore --keys-only` on a backup of it"
)


def open_authority(folder: DataFolder, issued: x509.Certificate | None) -> Authority:
    """The folder's CA, or a new one. `issued`, an enrolled switch's certificate, rules a new one out."""
    remedy = f"restore {folder.ca_certificate.name} and {folder.ca_key.name} from a backup"
    missing = [file for file in (folder.ca_key, folder.ca_certificate) if not file.exists()]
    if missing and issued:
        raise StartError(f"{missing[0]} is missing, and the enrolled switches trust no other CA; {remedy}")
    if missing:
        return _create_authority(folder)
    try:
        authority = parse_authority(folder.ca_key.read_bytes(), folder.ca_certificate.read_bytes())
    except ValueError as error:
        raise StartError(f"the CA in {folder.path} is damaged; {remedy}") from error
    if issued and not authority.has_issued(issued):
        raise StartError(f"the CA in {folder.path} is not the one that enrolled the switches; {remedy}")
    return authority


def open_shared_authority(folder: DataFiles) -> Authority:
    """Never a new one, which the switches would not trust after a takeover."""
    try:
        return parse_authority(folder.ca_key.read_bytes(), folder.ca_certificate.read_bytes())
    except FileNotFoundError as error:
        raise StartError(f"{error.filename} is missing, and this database has a CA; {_COPY_IT}") from error
    except ValueError as error:
        raise StartError(f"the CA in {folder.path} is damaged; {_COPY_IT}") from error


def check_shared_authority(
    folder: DataFiles, authority: Authority, recorded: bytes | None, issued: x509.Certificate | None
) -> None:
    if not belongs(authority, recorded, issued):
        raise StartError(f"the CA in {folder.path} is not the one of this database; {_COPY_IT}")


def belongs(authority: Authority, recorded: bytes | None, issued: x509.Certificate | None) -> bool:
    """Whether this is the CA of a store that has recorded this digest and holds this certificate."""
    is_recorded = recorded in (None, fingerprint(authority.certificate))
    return is_recorded and (issued is None or authority.has_issued(issued))


def parse_authority(key_pem: bytes, certificate_pem: bytes) -> Authority:
    """Raises ValueError."""
    return Authority(*_pair(key_pem, certificate_pem))


def renew_server_certificate(folder: DataFolder, authority: Authority, hosts: Collection[str]) -> None:
    """Keep a certificate that still fits, since browsers remember their exceptions by certificate."""
    if not _fits(folder, authority, hosts):
        key = new_key()
        certificate = authority.certify_server(key.public_key(), hosts)
        folder.write(folder.server_key_and_certificate, _pem(key) + certificate.public_bytes(Encoding.PEM))


def open_cookie_key(folder: DataFolder) -> bytes:
    if not folder.cookie_key.exists() or not folder.cookie_key.stat().st_size:
        folder.write(folder.cookie_key, new_secret().encode())
    return folder.cookie_key.read_bytes()


def derive_cookie_key(authority: Authority) -> bytes:
    """The same on every controller that has the CA, so that a login outlasts a takeover."""
    secret = authority.key.private_numbers().private_value
    return hmac.digest(secret.to_bytes((authority.key.key_size + 7) // 8), b"hipwan cookies", "sha256")


def web_context(folder: DataFolder) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.load_cert_chain(folder.server_key_and_certificate)
    return context


def switch_context(folder: DataFolder) -> ssl.SSLContext:
    """Lets in only those who hold a switch's certificate from this CA."""
    context = web_context(folder)
    context.verify_mode = ssl.CERT_REQUIRED
    # No switch resumes a session, and tickets are half the cost of a handshake.
    context.num_tickets = 0
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.load_verify_locations(folder.ca_certificate)
    return context


def _create_authority(folder: DataFolder) -> Authority:
    authority = Authority.generate()
    # The certificate goes first and comes last, so that a crash cannot leave a pair that does not match.
    folder.ca_certificate.unlink(missing_ok=True)
    folder.write(folder.ca_key, _pem(authority.key))
    folder.write(folder.ca_certificate, authority.certificate.public_bytes(Encoding.PEM), mode=0o644)
    _log.info("made a new CA; its certificate is %s", folder.ca_certificate)
    return authority


def _fits(folder: DataFolder, authority: Authority, hosts: Collection[str]) -> bool:
    try:
        pem = folder.server_key_and_certificate.read_bytes()
        _, certificate = _pair(pem, pem)
    except (FileNotFoundError, ValueError):
        return False
    return authority.has_issued(certificate) and host_names(hosts) in (
        e.value for e in certificate.extensions
    )


def _pair(key_pem: bytes, certificate_pem: bytes) -> tuple[ec.EllipticCurvePrivateKey, x509.Certificate]:
    try:
        key = load_pem_private_key(key_pem, password=None)
    except TypeError as error:
        raise ValueError("the key has a password") from error
    certificate = x509.load_pem_x509_certificate(certificate_pem)
    if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != certificate.public_key():
        raise ValueError("the key is not the certificate's")
    return key, certificate


def _pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
