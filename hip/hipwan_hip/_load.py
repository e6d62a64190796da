"""How much work strangers are causing a host, and what it does about that (RFC 7401 §4.1.1, §6.7).

Only I2s that solve their puzzle make the puzzle harder, since only they cost public-key operations. If I1s
counted, anyone could forge them for nothing, and only real initiators would pay.
"""

import math
from collections import Counter
from ipaddress import IPv4Address, IPv6Address

from ._error import HipError
from ._policy import Policy

_CALM_SECONDS_A_BIT = 5
_NOTIFY_RATE = 20
_TRIES_A_SOLUTION = 3
_SOLUTIONS_KEPT = 8192


class Load:
    def __init__(self) -> None:
        self._second = 0
        self._r1s: Counter[IPv4Address | IPv6Address] = Counter()
        self._i2s = 0
        self._notifies = 0
        self._extra_bits = 0.0
        self._tries: Counter[bytes] = Counter()

    def count_i1(self, address: IPv4Address | IPv6Address, policy: Policy, now: float) -> None:
        """An R1 is ten times the size of the I1, whose source may be forged."""
        self._advance(policy, now)
        if (count := self._r1s[address]) >= policy.r1_rate:
            raise HipError(f"more than {policy.r1_rate} I1s came from {address} in one second")
        self._r1s[address] = count + 1

    def count_i2(self, i: bytes, policy: Policy, now: float) -> None:
        """Under load, one solved puzzle does not pay for any number of I2s that fail afterwards."""
        self._advance(policy, now)
        if self._extra_bits:
            if self._tries[i] >= _TRIES_A_SOLUTION:
                raise HipError("the solution in this I2 has been tried too often")
            if len(self._tries) >= _SOLUTIONS_KEPT:
                self._tries.clear()
            self._tries[i] += 1
        self._i2s += 1

    def count_notify(self, policy: Policy, now: float) -> None:
        """A NOTIFY has a signature to check, and no puzzle or MAC before it."""
        self._advance(policy, now)
        if self._notifies >= _NOTIFY_RATE:
            raise HipError(f"more than {_NOTIFY_RATE} NOTIFYs came in one second")
        self._notifies += 1

    def difficulty(self, policy: Policy) -> int:
        return policy.puzzle_difficulty + math.ceil(self._extra_bits)

    def _advance(self, policy: Policy, now: float) -> None:
        if not (calm := int(now) - self._second):
            return
        if self._i2s > policy.busy_rate:
            room = policy.busy_puzzle_difficulty - policy.puzzle_difficulty
            self._extra_bits, calm = min(self._extra_bits + 1, room), calm - 1
        self._extra_bits = max(0.0, round(self._extra_bits - calm / _CALM_SECONDS_A_BIT, 6))
        if not self._extra_bits:
            self._tries.clear()
        self._second, self._r1s, self._i2s, self._notifies = int(now), Counter(), 0, 0
