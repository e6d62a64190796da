"""What a gateway says unasked: that it is here, and its router advertisements (RFC 4861 §6.2)."""

import heapq
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from random import Random

from hipwan_agent._gateway import _discovery
from hipwan_agent._gateway._port import Port

# The first may come before the port's flows do, or before a switch on the LAN forwards.
_ANNOUNCEMENTS_AFTER = (0.0, 1.0, 3.0, 7.0)
_QUICK_ADVERTISEMENTS, _QUICK_INTERVAL = 3, 4.0
_INTERVAL = 150.0, 250.0
_ROUTER_LIFETIME = 1800
# §10: MIN_DELAY_BETWEEN_RAS and MAX_RA_DELAY_TIME.
_LEAST_PAUSE, _LONGEST_DELAY = 3.0, 0.5
_BATCH = 32


@dataclass(slots=True)
class _Plan:
    announcements: list[float]
    advertisement: float
    advertised: int = 0
    last_advertised: float = -inf

    @property
    def due(self) -> float:
        return min([self.advertisement, *self.announcements])


class Announcing:
    def __init__(self, send: Callable[[bytes], None], random: Random) -> None:
        self._send = send
        self._random = random
        self._plans: dict[Port, _Plan] = {}
        self._timers: list[tuple[float, int, Port]] = []
        """A heap. An entry that is not at its port's `due` time is void."""
        self._serials = itertools.count()

    def set_ports(self, ports: set[Port], now: float) -> None:
        """Those that can be heard on their LANs."""
        self._plans = {port: plan for port, plan in self._plans.items() if port in ports}
        for port in ports - self._plans.keys():
            announcements = [now + delay for delay in _ANNOUNCEMENTS_AFTER]
            self._plans[port] = _Plan(announcements, now if _advertises(port) else inf)
            self._set_timer(port)

    def take_leave(self, old: Port, new: Port | None) -> None:
        """Take back what a port has advertised and its successor will not (§6.2.5)."""
        if old not in self._plans or not _advertises(old):
            return
        withdrawn = [s for s in old.subnets if s.version == 6 and not (new and s in new.subnets)]
        stays = new is not None and _advertises(new) and new.link_local == old.link_local
        if withdrawn or not stays:
            for frame in _discovery.router_advertisement(
                old, _ROUTER_LIFETIME if stays else 0, (), withdrawn
            ):
                self._send(frame)

    def solicit(self, port: Port, now: float) -> None:
        """§6.2.6. One advertisement to all answers however many have asked."""
        if (plan := self._plans.get(port)) is None or not _advertises(port):
            return
        earliest = max(now, plan.last_advertised + _LEAST_PAUSE)
        if plan.advertisement > earliest + _LONGEST_DELAY:
            plan.advertisement = earliest + self._random.uniform(0, _LONGEST_DELAY)
            self._set_timer(port)

    def deadline(self) -> float | None:
        return self._timers[0][0] if self._timers else None

    def expire(self, now: float) -> None:
        for _ in range(_BATCH):
            if not self._timers or self._timers[0][0] > now:
                return
            due, _, port = heapq.heappop(self._timers)
            if (plan := self._plans.get(port)) and plan.due == due:
                self._speak(port, plan, now)
                self._set_timer(port)

    def _speak(self, port: Port, plan: _Plan, now: float) -> None:
        if plan.announcements and plan.announcements[0] <= now:
            plan.announcements = [at for at in plan.announcements if at > now]
            for own in port.addresses:
                self._send(_discovery.announcement(port, own))
        if plan.advertisement <= now:
            plan.advertised, plan.last_advertised = plan.advertised + 1, now
            quick = plan.advertised < _QUICK_ADVERTISEMENTS
            plan.advertisement = now + (_QUICK_INTERVAL if quick else self._random.uniform(*_INTERVAL))
            for frame in _discovery.router_advertisement(port, _ROUTER_LIFETIME, port.subnets):
                self._send(frame)

    def _set_timer(self, port: Port) -> None:
        if (due := self._plans[port].due) < inf:
            heapq.heappush(self._timers, (due, next(self._serials), port))


def _advertises(port: Port) -> bool:
    return port.gateway.advertises and port.has_ipv6
