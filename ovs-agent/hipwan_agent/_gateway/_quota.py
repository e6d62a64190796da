"""Sharing something scarce among senders."""

from collections.abc import Hashable


class Quota:
    """Nobody gets more than a quarter. The last quarter is kept for those who stay within `modest`."""

    def __init__(self, total: int, modest: int) -> None:
        self._total = total
        self._modest = modest
        self._used = 0
        self._shares: dict[Hashable, int] = {}

    def allows(self, sender: Hashable, amount: int) -> bool:
        share, quarter = self._shares.get(sender, 0) + amount, self._total // 4
        return share <= quarter and self._used + amount <= (
            self._total if share <= self._modest else 3 * quarter
        )

    def take(self, sender: Hashable, amount: int) -> None:
        self._used += amount
        self._shares[sender] = self._shares.get(sender, 0) + amount

    def give_back(self, sender: Hashable, amount: int) -> None:
        self._used -= amount
        self._shares[sender] -= amount
        if not self._shares[sender]:
            del self._shares[sender]
