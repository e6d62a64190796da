"""The algorithms that an exchange negotiates, and the policy that says which of them a host allows."""

from dataclasses import dataclass
from enum import IntEnum

from ._error import HipError


class DhGroup(IntEnum):
    """RFC 7401 §5.2.7."""

    P256 = 7
    P384 = 8


class HipCipher(IntEnum):
    """RFC 7401 §5.2.8. The cipher also sets the length of the ESP keys."""

    AES_128_CBC = 2
    AES_256_CBC = 4

    @property
    def key_size(self) -> int:
        """In bytes."""
        return 32 if self is HipCipher.AES_256_CBC else 16


class EspSuite(IntEnum):
    """RFC 7402 §5.1.2."""

    AES_GCM_16 = 13


@dataclass(frozen=True, kw_only=True)
class Policy:
    """What a host offers and accepts. Lists are in order of preference, and the responder's order decides."""

    dh_groups: tuple[DhGroup, ...] = (DhGroup.P384, DhGroup.P256)
    ciphers: tuple[HipCipher, ...] = (HipCipher.AES_256_CBC, HipCipher.AES_128_CBC)
    esp_suites: tuple[EspSuite, ...] = (EspSuite.AES_GCM_16,)
    puzzle_difficulty: int = 8
    """An initiator must try about two to this power of hashes."""
    max_puzzle_difficulty: int = 16
    """The hardest puzzle that this host solves. Solving blocks the caller."""
    r1_rate: int = 200
    """The most R1s sent to one address in a second."""

    def __post_init__(self) -> None:
        if not (self.dh_groups and self.ciphers and self.esp_suites):
            raise HipError("a policy needs at least one Diffie-Hellman group, one cipher and one ESP suite")
        if not 0 <= self.puzzle_difficulty <= 255:
            raise HipError(f"the puzzle difficulty is {self.puzzle_difficulty}; it must be from 0 to 255")
