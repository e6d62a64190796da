"""What a host asks of its caller. Actions must be carried out in the order in which they come."""

from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address

from ._error import HipError
from ._hit import Hit
from ._identity import KeyType, PublicIdentity
from ._suites import DhGroup, EspCipher, EspSuite, HipCipher

HIP_PORT = 10500


@dataclass(frozen=True)
class Endpoint:
    address: IPv4Address | IPv6Address
    port: int

    def __str__(self) -> str:
        """Port 0 stands for HIP directly over IP, which has no ports."""
        if not self.port:
            return str(self.address)
        return f"[{self.address}]:{self.port}" if self.address.version == 6 else f"{self.address}:{self.port}"


@dataclass(frozen=True)
class SecurityAssociation:
    """One direction of ESP."""

    spi: int
    suite: EspSuite
    encryption_key: bytes = field(repr=False)
    """For AES-GCM and ChaCha20-Poly1305, the key and then four bytes of salt (RFC 4106 §8.1)."""
    authentication_key: bytes = field(default=b"", repr=False)
    """For AES-CBC, the key of HMAC-SHA-256-128."""

    @property
    def cipher(self) -> EspCipher:
        for each in EspCipher:
            if each.suite == self.suite and each.encryption_key_size == len(self.encryption_key):
                return each
        raise HipError(f"ESP suite {self.suite} has no key of {len(self.encryption_key)} bytes")


@dataclass(frozen=True)
class Send:
    """Pass `packet` through the `Signer`, and send it."""

    packet: bytes
    to: Endpoint


@dataclass(frozen=True)
class InstallInbound:
    """Accept ESP on this SA, as well as on the peer's other inbound SAs."""

    peer: Hit
    sa: SecurityAssociation
    remote: Endpoint


@dataclass(frozen=True)
class Basis:
    """What the keys of an SA rest on."""

    identity: KeyType
    """The peer's."""
    dh_group: DhGroup
    post_quantum: bool
    awaits_post_quantum: bool = False
    """ML-KEM was agreed, and comes with the first rekey."""


@dataclass(frozen=True)
class InstallOutbound:
    """Send to the peer on this SA from now on, in place of any other."""

    peer: Hit
    sa: SecurityAssociation
    remote: Endpoint
    basis: Basis | None = None


@dataclass(frozen=True)
class RemoveInbound:
    peer: Hit
    spi: int


@dataclass(frozen=True)
class RemoveAll:
    """Remove the peer's SAs in both directions."""

    peer: Hit


@dataclass(frozen=True, kw_only=True)
class Established:
    """A base exchange has succeeded, with this outcome."""

    peer: Hit
    identity: PublicIdentity
    remote: Endpoint
    initiated: bool
    """This host was the initiator."""
    dh_group: DhGroup
    cipher: HipCipher
    esp_suite: EspSuite
    inbound_spi: int
    outbound_spi: int
    post_quantum: bool = False
    """A rekey with ML-KEM follows at once. If either host requires that, these SPIs get no SAs."""

    @property
    def esp_cipher(self) -> EspCipher:
        return EspCipher.agreed(self.esp_suite, self.cipher)


@dataclass(frozen=True, kw_only=True)
class Rekeyed:
    """An UPDATE has replaced both SAs. `remote` has been shown to answer."""

    peer: Hit
    remote: Endpoint
    inbound_spi: int
    outbound_spi: int
    post_quantum: bool


@dataclass(frozen=True)
class Closed:
    peer: Hit


@dataclass(frozen=True)
class Failed:
    """For the log: an attempt timed out or found nothing in common. The host goes on trying."""

    peer: Hit
    reason: str
    refused: bool = False
    """The peer answered, and what it offers is not allowed."""


@dataclass(frozen=True)
class Notified:
    """For the log: the peer has reported an error, by its number and name in RFC 7401 §5.2.19.

    It is signed, but may be a replay.
    """

    peer: Hit
    kind: int
    text: str


Action = (
    Send
    | InstallInbound
    | InstallOutbound
    | RemoveInbound
    | RemoveAll
    | Established
    | Rekeyed
    | Closed
    | Failed
    | Notified
)
