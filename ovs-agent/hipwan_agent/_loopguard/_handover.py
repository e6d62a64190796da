"""The MACs that one gate passes to its successor, or announces for its predecessor."""

import secrets
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import islice

from hipwan_agent._loopguard._frames import MAC_SIZE, MACS_PER_PARCEL, NONCE_SIZE, Parcel

MAX_MACS = 16384
COPIES = 2
"""Parcels are not acknowledged, so each is sent more than once."""
_LABELS_REMEMBERED = 256


def pack(macs: Sequence[bytes]) -> deque[tuple[bytes, tuple[bytes, ...]]]:
    """The label and the contents of each parcel, in the order of sending."""
    hosts = _hosts(macs)[:MAX_MACS]
    parcels = [
        (secrets.token_bytes(NONCE_SIZE), hosts[at : at + MACS_PER_PARCEL])
        for at in range(0, len(hosts), MACS_PER_PARCEL)
    ]
    return deque(parcels * COPIES)


class Inheritance:
    """MACs that have been handed to a gate, and that it has yet to announce."""

    def __init__(self) -> None:
        self._macs: deque[bytes] = deque()
        self._labels: deque[bytes] = deque(maxlen=_LABELS_REMEMBERED)

    def __bool__(self) -> bool:
        return bool(self._macs)

    def accept(self, parcel: Parcel) -> None:
        if parcel.label not in self._labels:
            self._labels.append(parcel.label)
            self._macs.extend(islice(_hosts(parcel.macs), MAX_MACS - len(self._macs)))

    def take(self, limit: int) -> list[bytes]:
        return [self._macs.popleft() for _ in range(min(limit, len(self._macs)))]

    def renounce(self) -> None:
        self._macs.clear()


def _hosts(macs: Iterable[bytes]) -> tuple[bytes, ...]:
    """Each address that can be the source of a frame, once."""
    return tuple(dict.fromkeys(mac for mac in macs if len(mac) == MAC_SIZE and any(mac) and not mac[0] & 1))
