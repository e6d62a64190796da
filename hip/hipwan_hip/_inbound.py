"""The life of inbound SAs: which SPIs are free, and when an SA may go.

Only traffic shows which SA a peer sends on: an exchange that was given up for want of an R2 may well have
succeeded at the other end. A peer never returns to an older SA, so the first packet on one retires all that
were installed before it, after a grace for packets still in flight.
"""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass

from ._parameters import LOWEST_SPI

GRACE = 3.0
# The most SAs kept for one peer, of those adopted and again of those installed since.
LIMIT = 8


class SpiPool:
    """The inbound SPIs of one host. They are unique across its peers."""

    def __init__(self) -> None:
        self._taken: set[int] = set()

    def pick(self) -> int:
        """A free SPI. It stays free until `take`."""
        while (spi := secrets.randbits(32)) < LOWEST_SPI or spi in self._taken:
            pass
        return spi

    def take(self, spi: int) -> None:
        self._taken.add(spi)

    def release(self, spi: int) -> None:
        self._taken.discard(spi)


@dataclass
class _Sa:
    spi: int
    adopted: bool
    used: bool = False
    removal: float | None = None


class InboundSas:
    """One peer's inbound SAs, oldest first. Methods return the SPIs that are to be removed."""

    def __init__(self, pool: SpiPool) -> None:
        self._pool = pool
        self._sas: list[_Sa] = []

    def __bool__(self) -> bool:
        return bool(self._sas)

    def pick(self) -> int:
        return self._pool.pick()

    def adopt(self, spis: Iterable[int]) -> None:
        known = {sa.spi for sa in self._sas}
        adopted = [_Sa(spi, adopted=True) for spi in dict.fromkeys(spis) if spi not in known]
        for sa in adopted:
            self._pool.take(sa.spi)
        self._sas[:0] = adopted

    def add(self, spi: int, current: int | None) -> list[int]:
        """Record a new SA, making room if need be. `current` is that of the standing association."""
        removed = self._drop(
            self._surplus([sa for sa in self._sas if sa.adopted], LIMIT, current)
            + self._surplus([sa for sa in self._sas if not sa.adopted], LIMIT - 1, current)
        )
        self._pool.take(spi)
        self._sas.append(_Sa(spi, adopted=False))
        return removed

    def traffic_seen(self, spi: int, now: float) -> None:
        for position, sa in enumerate(self._sas):
            if sa.spi == spi:
                sa.used = True
                # Nothing is known about the order of adopted SAs.
                for older in [] if sa.adopted else self._sas[:position]:
                    if older.removal is None:
                        older.removal = now + GRACE

    def deadline(self) -> float | None:
        return min((sa.removal for sa in self._sas if sa.removal is not None), default=None)

    def expire(self, now: float) -> list[int]:
        return self._drop([sa for sa in self._sas if sa.removal is not None and sa.removal <= now])

    def clear(self) -> None:
        self._drop(list(self._sas))

    def _drop(self, sas: list[_Sa]) -> list[int]:
        for sa in sas:
            self._sas.remove(sa)
            # An earlier owner's orders may still be on their way, so its SPIs are never picked again.
            if not sa.adopted:
                self._pool.release(sa.spi)
        return [sa.spi for sa in sas]

    @staticmethod
    def _surplus(sas: list[_Sa], room: int, current: int | None) -> list[_Sa]:
        """Those that the peer is least likely to send on: retired ones, then the oldest unused attempts."""

        def worth(sa: _Sa) -> tuple[bool, bool]:
            return sa.removal is None, sa.used or sa.spi == current or sa is sas[0]

        return sorted(sas, key=worth)[: max(0, len(sas) - room)]
