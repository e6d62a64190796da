"""Which hub a spoke settles on. The flows leave a dead hub by themselves, and only this brings them back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# How long a frame may be on its way through the hubs, and so could arrive a second time by the new one.
_IN_FLIGHT = 0.2
# After a start the flows take the best hub that is alive, and tunnels come up in any order.
_FIRST_CHOICE_WAIT = 3.0


@dataclass(frozen=True)
class Choice:
    ofport: int
    deaf: bool = False
    """Floods are refused."""


class HubChoice:
    def __init__(self, chosen: int | None = None) -> None:
        self.choice = None if chosen is None else Choice(chosen)
        self._changed_at = 0.0
        self._lost_at: float | None = None

    @property
    def unsettled(self) -> bool:
        """`update` should be called again very soon."""
        return self._lost_at is not None or bool(self.choice and self.choice.deaf)

    def update(
        self, hubs: Sequence[int], alive_since: Mapping[int, float], hold_down: float, now: float
    ) -> None:
        alive = [hub for hub in hubs if hub in alive_since]
        current = self.choice.ofport if self.choice else None
        if self.choice and self.choice.deaf and now - self._changed_at >= _IN_FLIGHT:
            self.choice = Choice(self.choice.ofport)
        if current is not None and current in alive:
            self._lost_at = None
            better = (hub for hub in alive[: alive.index(current)] if now - alive_since[hub] >= hold_down)
            if (best := next(better, None)) is not None:
                self.choice, self._changed_at = Choice(best, deaf=True), now
        elif not alive:
            self._lost_at = None
        elif current is None:
            if alive[0] == hubs[0] or now - alive_since[alive[0]] >= _FIRST_CHOICE_WAIT:
                # Until now the flows may have used another hub, whose floods are still on their way.
                deaf = len(alive) > 1
                self.choice, self._changed_at = Choice(alive[0], deaf=deaf), now
        else:
            # The flows have moved on already, and keep out this site's own floods until the choice follows.
            self._lost_at = now if self._lost_at is None else self._lost_at
            if now - self._lost_at >= _IN_FLIGHT:
                self.choice, self._lost_at = Choice(alive[0]), None
