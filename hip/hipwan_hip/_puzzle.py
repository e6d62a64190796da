"""The puzzle that makes an initiator work before a responder does (RFC 7401 §4.1.2, §6.3)."""

import hashlib
import secrets
import time
from dataclasses import dataclass

from ._error import HipError
from ._hit import Hit, HitSuite
from ._packet import Packet, Parameter, Tag, parameter

_LIFETIME_EXPONENT = 7
LIFETIME = 1 << _LIFETIME_EXPONENT
_TRIES_A_ROUND = 4096


@dataclass(frozen=True)
class Puzzle:
    suite: HitSuite
    initiator: Hit
    responder: Hit
    difficulty: int
    i: bytes
    opaque: bytes = bytes(2)

    def is_solved_by(self, j: bytes) -> bool:
        data = self.i + self.initiator.packed + self.responder.packed + j
        return int.from_bytes(hashlib.new(self.suite.hash.name, data).digest()) % (1 << self.difficulty) == 0

    def solve(self, lifetime: float = LIFETIME) -> bytes:
        """Gives up after `lifetime` seconds (§6.8). The caller's `now` stands still, so it times itself."""
        end = time.monotonic() + lifetime
        # #J salts the keys, so it starts from a random value. What all tries have in common is hashed once.
        prefix, mask = secrets.token_bytes(len(self.i) - 8), (1 << self.difficulty) - 1
        common = hashlib.new(
            self.suite.hash.name, self.i + self.initiator.packed + self.responder.packed + prefix
        )
        count = 0
        while True:
            state = common.copy()
            state.update(suffix := count.to_bytes(8))
            if not int.from_bytes(state.digest()) & mask:
                return prefix + suffix
            count += 1
            if not count % _TRIES_A_ROUND and time.monotonic() > end:
                raise HipError(f"the puzzle of {self.responder} expired before it was solved")


def write_puzzle(puzzle: Puzzle) -> Parameter:
    return parameter(
        Tag.PUZZLE, bytes([puzzle.difficulty, 32 + _LIFETIME_EXPONENT]) + puzzle.opaque + puzzle.i
    )


def read_puzzle(r1: Packet, suite: HitSuite) -> Puzzle:
    contents = r1[Tag.PUZZLE]
    if len(contents) != 4 + suite.hash.digest_size:
        raise HipError("PUZZLE has the wrong length")
    return Puzzle(suite, r1.header.receiver, r1.header.sender, contents[0], contents[4:], contents[2:4])


def read_lifetime(r1: Packet) -> float:
    """In seconds. Call `read_puzzle` first."""
    return 2.0 ** (r1[Tag.PUZZLE][1] - 32)


def write_solution(puzzle: Puzzle, j: bytes) -> Parameter:
    return parameter(Tag.SOLUTION, bytes([puzzle.difficulty, 0]) + puzzle.opaque + puzzle.i + j)


def read_solution(i2: Packet, suite: HitSuite) -> tuple[Puzzle, bytes]:
    """The puzzle that the initiator claims to have been set, and its #J."""
    contents, size = i2[Tag.SOLUTION], suite.hash.digest_size
    if len(contents) != 4 + 2 * size:
        raise HipError("SOLUTION has the wrong length")
    i, j = contents[4 : 4 + size], contents[4 + size :]
    return Puzzle(suite, i2.header.sender, i2.header.receiver, contents[0], i, contents[2:4]), j
