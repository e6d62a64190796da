"""A mapping that forgets."""

from collections import OrderedDict
from typing import Generic, TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Memory(Generic[_Key, _Value]):
    """An entry lasts for `lifetime` from when it was last put. When it is full, the oldest goes."""

    def __init__(self, lifetime: float, size: int) -> None:
        self._lifetime = lifetime
        self._size = size
        self._entries = OrderedDict[_Key, tuple[float, _Value]]()

    def put(self, key: _Key, value: _Value, now: float) -> None:
        self._entries[key] = now + self._lifetime, value
        self._entries.move_to_end(key)
        if len(self._entries) > self._size:
            self._entries.popitem(last=False)

    def get(self, key: _Key, now: float) -> _Value | None:
        entry = self._entries.get(key)
        return entry[1] if entry and now < entry[0] else None

    def pop(self, key: _Key, now: float) -> _Value | None:
        value = self.get(key, now)
        self._entries.pop(key, None)
        return value

    def deadline(self) -> float | None:
        return next((due for due, _ in self._entries.values()), None)

    def expire(self, now: float) -> list[_Value]:
        gone = []
        while (due := self.deadline()) is not None and due <= now:
            gone.append(self._entries.popitem(last=False)[1][1])
        return gone
