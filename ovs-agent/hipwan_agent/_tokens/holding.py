"""The packets that wait for a token. Anyone may send them, so there is a limit to all of them together."""

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass

from hipwan_agent._tokens.frames import Frame

_MOST_FRAMES, _MOST_BYTES = 4096, 8 << 20


@dataclass(frozen=True, eq=False)
class _Held:
    frame: Frame
    until: float
    keys: tuple[Hashable, ...]


class Holding:
    """Each is found by any of its keys, the oldest first. When there is no room, the oldest of all goes."""

    def __init__(self, lifetime: float) -> None:
        self._lifetime = lifetime
        self._all = OrderedDict[_Held, None]()
        self._by_key: dict[Hashable, dict[_Held, None]] = {}
        self._bytes = 0

    def add(self, frame: Frame, keys: tuple[Hashable, ...], now: float) -> None:
        self._all[held := _Held(frame, now + self._lifetime, keys)] = None
        self._bytes += len(frame.packet.data)
        for key in keys:
            self._by_key.setdefault(key, {})[held] = None
        self.expire(now)

    def under(self, key: Hashable, now: float) -> list[Frame]:
        self.expire(now)
        return [held.frame for held in self._by_key.get(key, ())]

    def take(self, key: Hashable, now: float) -> list[Frame]:
        frames = self.under(key, now)
        for held in list(self._by_key.get(key, ())):
            self._drop(held)
        return frames

    def deadline(self) -> float | None:
        return next((held.until for held in self._all), None)

    def expire(self, now: float) -> None:
        while oldest := next(iter(self._all), None):
            if now < oldest.until and len(self._all) <= _MOST_FRAMES and self._bytes <= _MOST_BYTES:
                break
            self._drop(oldest)

    def _drop(self, held: _Held) -> None:
        del self._all[held]
        self._bytes -= len(held.frame.packet.data)
        for key in held.keys:
            del self._by_key[key][held]
            if not self._by_key[key]:
                del self._by_key[key]
