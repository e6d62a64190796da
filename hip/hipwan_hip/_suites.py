"""The algorithms that an exchange negotiates. Null encryption has no name here, so it is never agreed."""

from enum import IntEnum, StrEnum

_SALT_SIZE = 4  # RFC 4106 §8.1, RFC 7634 §2


class DhGroup(IntEnum):
    """RFC 7401 §5.2.7, best first."""

    P384 = 8
    P521 = 9
    P256 = 7
    MODP3072 = 4
    MODP2048 = 11
    MODP1536 = 3

    @property
    def label(self) -> str:
        """Its name in the network file."""
        return self.name.lower()


class HipCipher(IntEnum):
    """RFC 7401 §5.2.8, best first. The cipher also sets the length of AES-GCM's keys."""

    AES_256_CBC = 4
    AES_128_CBC = 2

    @property
    def key_size(self) -> int:
        """In bytes."""
        return 32 if self is HipCipher.AES_256_CBC else 16


class EspSuite(IntEnum):
    """RFC 7402 §5.1.2, best first."""

    AES_GCM_16 = 13
    CHACHA20_POLY1305 = 45290
    """A private number, for RFC 7634's use of this cipher in ESP."""
    AES_256_CBC_SHA256 = 9
    AES_128_CBC_SHA256 = 8


class EspCipher(StrEnum):
    """An ESP suite with its key length, by its name in the network file. Best first."""

    AES_256_GCM = "aes-256-gcm"
    AES_128_GCM = "aes-128-gcm"
    CHACHA20_POLY1305 = "chacha20-poly1305"
    AES_256_CBC = "aes-256-cbc"
    AES_128_CBC = "aes-128-cbc"

    @classmethod
    def agreed(cls, suite: EspSuite, hip_cipher: HipCipher) -> "EspCipher":
        return next(each for each in cls if each.suite is suite and each.hip_cipher in (None, hip_cipher))

    @property
    def suite(self) -> EspSuite:
        return _SHAPES[self][0]

    @property
    def hip_cipher(self) -> HipCipher | None:
        """The one that must be agreed with the suite, if that matters."""
        return _SHAPES[self][1]

    @property
    def key_bits(self) -> int:
        return _SHAPES[self][2]

    @property
    def encryption_key_size(self) -> int:
        """In bytes, with the salt of a cipher that also authenticates."""
        return self.key_bits // 8 + (0 if self.authentication_key_size else _SALT_SIZE)

    @property
    def authentication_key_size(self) -> int:
        """In bytes (RFC 4868 §2.1.1)."""
        return 32 if self in (EspCipher.AES_256_CBC, EspCipher.AES_128_CBC) else 0


_SHAPES = {
    EspCipher.AES_256_GCM: (EspSuite.AES_GCM_16, HipCipher.AES_256_CBC, 256),
    EspCipher.AES_128_GCM: (EspSuite.AES_GCM_16, HipCipher.AES_128_CBC, 128),
    EspCipher.CHACHA20_POLY1305: (EspSuite.CHACHA20_POLY1305, None, 256),
    EspCipher.AES_256_CBC: (EspSuite.AES_256_CBC_SHA256, None, 256),
    EspCipher.AES_128_CBC: (EspSuite.AES_128_CBC_SHA256, None, 128),
}


class PostQuantum(StrEnum):
    """Whether ML-KEM-768 is mixed into the traffic keys."""

    OFF = "off"
    PREFER = "prefer"
    """If the peer can. Traffic flows under the base exchange's keys for the moment that this takes."""
    REQUIRE = "require"
    """No SA is installed without it."""
