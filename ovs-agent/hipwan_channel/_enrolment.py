"""What a new switch and its controller say to each other, once, over HTTPS."""

import base64
import zlib
from dataclasses import dataclass, field
from typing import Self

from hipwan_channel._codec import ChannelError, decode, encode

CA_PATH = "/api/v1/ca"
ENROL_PATH = "/api/v1/enroll"

_PREFIX = "hipwan1."


@dataclass(frozen=True, kw_only=True)
class EnrolmentToken:
    """All that a switch needs to find its controller, trust it, and be let in once."""

    hosts: tuple[str, ...]
    web_port: int
    ca_sha256: bytes
    """The digest of the CA certificate in DER."""
    secret: str = field(repr=False)

    def format(self) -> str:
        """One word that is safe to paste into a shell. zlib's checksum catches a damaged copy."""
        return _PREFIX + base64.urlsafe_b64encode(zlib.compress(encode(self))).decode().rstrip("=")

    @classmethod
    def parse(cls, text: str) -> Self:
        word = "".join(text.split())
        if not word.startswith(_PREFIX):
            raise ChannelError(f'an enrolment token starts with "{_PREFIX}"')
        try:
            return decode(cls, zlib.decompress(base64.urlsafe_b64decode(word.removeprefix(_PREFIX) + "==")))
        except (ValueError, zlib.error, ChannelError) as error:
            raise ChannelError("the enrolment token is cut short or mistyped") from error


@dataclass(frozen=True, kw_only=True)
class EnrolmentRequest:
    secret: str = field(repr=False)
    identity: str
    """The public identity key, in PEM."""
    csr: str
    """A certificate request for the switch's TLS key, in PEM."""
    proof: bytes
    """The identity key's signature over `enrolment_claim`."""


@dataclass(frozen=True, kw_only=True)
class EnrolmentReply:
    name: str
    datapath_id: int
    certificate: str
    channel_port: int


def enrolment_claim(secret: str, csr: str) -> bytes:
    """The text that ties an identity to one token and one TLS key. It can never be read as a HIP packet."""
    return b"\n".join([b"hipwan enrolment 1", secret.encode(), csr.encode()])
