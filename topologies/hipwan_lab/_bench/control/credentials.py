"""Enrolling a simulated switch, by the requests that a real one makes."""

import ssl
import tempfile
from dataclasses import dataclass, field

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from hipwan_channel import EnrolmentRequest, EnrolmentToken, encode, enrolment_claim
from hipwan_hip import PrivateIdentity
from hipwan_lab._bench.control.controller import Controller


@dataclass(frozen=True)
class Credentials:
    identity: PrivateIdentity = field(repr=False)
    datapath_id: int
    tls: ssl.SSLContext


def enrol(controller: Controller, switch: str) -> Credentials:
    secret = EnrolmentToken.parse(controller.call("POST", f"switches/{switch}/tokens")["token"]).secret
    identity, key = PrivateIdentity.generate(), ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, switch)])
    signed = x509.CertificateSigningRequestBuilder().subject_name(name).sign(key, hashes.SHA256())
    csr = signed.public_bytes(Encoding.PEM).decode()
    proof = identity.sign(enrolment_claim(secret, csr))
    request = EnrolmentRequest(
        secret=secret, identity=identity.public.to_pem().decode(), csr=csr, proof=proof
    )
    reply = controller.call("POST", "enroll", encode(request))

    tls = ssl.create_default_context(cafile=controller.ca)
    with tempfile.NamedTemporaryFile(buffering=0) as pair:
        pair.write(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        pair.write(reply["certificate"].encode())
        tls.load_cert_chain(pair.name)
    return Credentials(identity, reply["datapath_id"], tls)
