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
SHARE_INTERVAL = 5.0
"""An open gate tells its standby what to announce at least this often, since it may die without a word."""
_GOOD_FOR = 2 * SHARE_INTERVAL + 3
_LAN_AGEING = 300.0


def pack(macs: Sequence[bytes]) -> deque[tuple[bytes, tuple[bytes, ...]]]:
    """The label and the contents of each parcel, in the order of sending."""
    hosts = _hosts(macs)[:MAX_MACS]
    parcels = [
        (secrets.token_bytes(NONCE_SIZE), hosts[at : at + MACS_PER_PARCEL])
        for at in range(0, len(hosts), MACS_PER_PARCEL)
    ]
    return deque(parcels * COPIES)


class Inheritance:
    """MACs that have been handed to a gate, for it to announce once it is open."""

    def __init__(self) -> None:
        self._due: dict[bytes, float] = {}
        self._announced: dict[bytes, float] = {}
        self._labels: deque[bytes] = deque(maxlen=_LABELS_REMEMBERED)

    def __bool__(self) -> bool:
        return bool(self._due)

    def accept(self, parcel: Parcel, now: float) -> None:
        if parcel.label not in self._labels:
            self._labels.append(parcel.label)
            _remember(self._due, _hosts(parcel.macs), now)

    def forget_stale(self, now: float) -> None:
        self._due = {mac: at for mac, at in self._due.items() if now - at <= _GOOD_FOR}

    def take(self, limit: int, now: float) -> list[bytes]:
        macs = list(islice(self._due, limit))
        for mac in macs:
            del self._due[mac]
        _remember(self._announced, macs, now)
        return macs

    def announced(self, now: float) -> list[bytes]:
        """The LAN has these behind this gate, though they may not have sent a frame since."""
        return [mac for mac, at in self._announced.items() if now - at < _LAN_AGEING]

    def renounce(self) -> None:
        self._due.clear()


def _remember(times: dict[bytes, float], macs: Iterable[bytes], now: float) -> None:
    for mac in macs:
        times.pop(mac, None)
        times[mac] = now
    for oldest in list(islice(times, max(0, len(times) - MAX_MACS))):
        del times[oldest]


def _hosts(macs: Iterable[bytes]) -> tuple[bytes, ...]:
    """Each address that can be the source of a frame, once."""
    return tuple(dict.fromkeys(mac for mac in macs if len(mac) == MAC_SIZE and any(mac) and not mac[0] & 1))
