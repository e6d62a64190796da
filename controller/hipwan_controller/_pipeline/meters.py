"""Meters, and their numbers."""

import zlib
from dataclasses import dataclass

# Open vSwitch 2.17 allows numbers up to 65536.
_NUMBERS = 65000
# A quarter of a second of burst lets TCP come near the rate. The floor holds two 64 KB super-frames.
_BURSTS_A_SECOND = 4
_LEAST_BURST_KBIT = 1100


@dataclass(frozen=True)
class Meter:
    """Drops what exceeds a rate, in frames or in kilobits a second."""

    number: int
    counts_frames: bool
    rate: int
    burst: int


class Meters:
    """A meter's number comes from its purpose, so that adding one does not renumber the others."""

    def __init__(self) -> None:
        self._by_purpose: dict[str, Meter] = {}
        self._taken: set[int] = set()

    def bits(self, purpose: str, per_second: int | None) -> int | None:
        if per_second is None:
            return None
        kbit = per_second // 1000
        return self._number(purpose, False, kbit, max(kbit // _BURSTS_A_SECOND, _LEAST_BURST_KBIT))

    def frames(self, purpose: str, per_second: int) -> int:
        return self._number(purpose, True, per_second, per_second)

    def made(self) -> tuple[Meter, ...]:
        return tuple(self._by_purpose.values())

    def _number(self, purpose: str, counts_frames: bool, rate: int, burst: int) -> int:
        if purpose not in self._by_purpose:
            number = 1 + zlib.crc32(purpose.encode()) % _NUMBERS
            while number in self._taken:
                number += 1
            self._taken.add(number)
            self._by_purpose[purpose] = Meter(number, counts_frames, rate, burst)
        return self._by_purpose[purpose].number
