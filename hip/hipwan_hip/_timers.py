"""One deadline for each peer, with the earliest cheap to find."""

import heapq

from ._hit import Hit


class Timers:
    def __init__(self) -> None:
        self._deadlines: dict[Hit, float] = {}
        # It also holds deadlines that have since been changed, though never at its top.
        self._heap: list[tuple[float, Hit]] = []

    def set(self, peer: Hit, deadline: float | None) -> None:
        if self._deadlines.get(peer) == deadline:
            return
        if deadline is None:
            del self._deadlines[peer]
        else:
            self._deadlines[peer] = deadline
            heapq.heappush(self._heap, (deadline, peer))
        if len(self._heap) > 2 * len(self._deadlines):
            self._heap = [(at, each) for each, at in self._deadlines.items()]
            heapq.heapify(self._heap)
        while self._heap and self._deadlines.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)

    def earliest(self) -> float | None:
        return self._heap[0][0] if self._heap else None

    def take_due(self, now: float) -> list[Hit]:
        due = []
        while self._heap and self._heap[0][0] <= now:
            due.append(self._heap[0][1])
            self.set(due[-1], None)
        return due
