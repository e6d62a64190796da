"""What a host allows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from ._diffie_hellman import AVAILABLE_GROUPS
from ._error import HipError
from ._identity import KeyType
from ._suites import DhGroup, EspCipher, EspSuite, HipCipher, PostQuantum

_LONGEST_OFFER = 6  # RFC 7401 §5.2.8, RFC 7402 §5.1.2


@dataclass(frozen=True, kw_only=True)
class Policy:
    """What a host offers and accepts. Lists are in order of preference, and the responder's order decides."""

    dh_groups: tuple[DhGroup, ...] = AVAILABLE_GROUPS
    ciphers: tuple[HipCipher, ...] = tuple(HipCipher)
    esp_suites: tuple[EspSuite, ...] = tuple(EspSuite)
    identities: tuple[KeyType, ...] = tuple(KeyType)
    """The kinds of key that a peer may have."""
    post_quantum: PostQuantum = PostQuantum.OFF
    rekey_after: float | None = 3600.0
    """The seconds after which traffic keys are replaced, or None for never."""
    puzzle_difficulty: int = 8
    """An initiator must try about two to this power of hashes."""
    busy_rate: int = 300
    """For each second with more I2s than this that solve their puzzle, the puzzle gets twice as hard."""
    busy_puzzle_difficulty: int = 16
    """The hardest that load makes the puzzle."""
    max_puzzle_difficulty: int = 16
    """The hardest puzzle that this host solves. Solving blocks the caller."""
    r1_rate: int = 200
    """The most R1s sent to one address in a second."""

    def __post_init__(self) -> None:
        if not (self.dh_groups and self.ciphers and self.esp_suites and self.identities):
            raise HipError("a policy needs at least one group, cipher, ESP suite and kind of identity")
        if max(len(self.ciphers), len(self.esp_suites)) > _LONGEST_OFFER:
            raise HipError(f"an offer holds at most {_LONGEST_OFFER} ciphers or ESP suites; list each once")
        if missing := [group.label for group in self.dh_groups if group not in AVAILABLE_GROUPS]:
            raise HipError(f"this version of `cryptography` has no {missing[0]}; allow an elliptic curve")
        for difficulty in (self.puzzle_difficulty, self.busy_puzzle_difficulty):
            if not 0 <= difficulty <= 255:
                raise HipError(f"the puzzle difficulty is {difficulty}; it must be from 0 to 255")
        if self.rekey_after is not None and self.rekey_after <= 0:
            raise HipError(f"keys cannot be replaced every {self.rekey_after} s; give a positive time")

    def with_esp(self, allowed: Iterable[EspCipher]) -> Self:
        """The same, with the suites and HIP ciphers that lead to these ESP ciphers and no others."""
        allowed = tuple(allowed)
        hip_ciphers = tuple(dict.fromkeys(each.hip_cipher for each in allowed if each.hip_cipher))
        suites = tuple(dict.fromkeys(each.suite for each in allowed))
        return replace(self, esp_suites=suites, ciphers=hip_ciphers or tuple(HipCipher))
