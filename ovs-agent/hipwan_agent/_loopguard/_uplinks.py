"""Which domains count as connected to the rest of their network."""

from collections.abc import Collection

HOLD_DOWN = 3.0
"""A domain that was cut off must be connected for this long, so that a flapping tunnel wins no election."""
RESTART_GRACE = 3.0
"""The time that a restarted agent has to find its tunnels, before its open gates count as cut off."""


class Uplinks:
    def __init__(self) -> None:
        self._counts_from: dict[int, float] = {}
        self._presumed_until: dict[int, float] = {}
        self._cut_off: set[int] = set()

    def presume(self, domain: int, now: float) -> None:
        self._presumed_until[domain] = now + RESTART_GRACE

    def report(self, connected: Collection[int], guarded: set[int], now: float) -> None:
        self._presumed_until = {domain: end for domain, end in self._presumed_until.items() if now < end}
        held = self._cut_off.difference(self._presumed_until)
        self._counts_from = {
            domain: self._counts_from.get(domain, now + HOLD_DOWN if domain in held else now)
            for domain in connected
        }
        self._cut_off = guarded.difference(connected)

    def is_connected(self, domain: int, now: float) -> bool:
        return now >= self._counts_from.get(domain, float("inf")) or now < self._presumed_until.get(
            domain, now
        )
