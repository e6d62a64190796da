"""The health of each tunnel over time, and when to dial its peer. There is no I/O here."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from ipaddress import IPv6Address

from hipwan_agent._routes import spell
from hipwan_channel import PathReport, Tunnel, TunnelReport

# Long enough for a base exchange, and for BFD to come up after it.
_PATIENCE = 10.0
_METERED_PATIENCE = 120.0
_FIRST_REDIAL = 1.0
# When the switch's own WAN fails, its tunnels die within this of each other.
_TOGETHER = 0.3
_SLOW_PROBE_MS = 1000
_EAGER_FOR = 120.0


def is_slow(tunnel: Tunnel) -> bool:
    """Its BFD probes are few, as on a metered link."""
    return tunnel.probe_ms > _SLOW_PROBE_MS


@dataclass
class _Watched:
    tunnel: Tunnel
    since: float
    """When it last came up or went down, or was wired."""
    alive: bool = False
    died: bool = False
    dialled: float = float("-inf")
    owed: bool = True
    """It should be keyed anew, alive or not, if this end is the one to do that."""
    aimed_at: float = float("-inf")
    """When the place to dial last changed."""
    trouble: str | None = None
    last_died: float | None = None

    @property
    def detection(self) -> float:
        return self.tunnel.probe_ms * self.tunnel.misses / 1000


class Tunnels:
    def __init__(self) -> None:
        self._watched: dict[IPv6Address, _Watched] = {}
        self._mismatches: Mapping[IPv6Address, str] = {}

    def set_tunnels(self, tunnels: Iterable[Tunnel], now: float) -> None:
        before, self._watched = self._watched, {}
        for tunnel in tunnels:
            watched = self._watched[tunnel.hit] = before.get(tunnel.hit) or _Watched(tunnel, now)
            if (tunnel.host, tunnel.port) != (watched.tunnel.host, watched.tunnel.port):
                watched.owed, watched.aimed_at = True, now
            watched.tunnel = tunnel

    def set_alive(self, ofports: Collection[int], now: float) -> None:
        for watched in self._watched.values():
            if watched.alive != (watched.tunnel.ofport in ofports):
                watched.died, watched.alive, watched.since = watched.alive, not watched.alive, now
                watched.last_died = now if watched.died else watched.last_died

    def alive_since(self) -> Mapping[int, float]:
        """By OpenFlow port."""
        return {watched.tunnel.ofport: watched.since for watched in self._watched.values() if watched.alive}

    def owe(self, peer: IPv6Address | None = None) -> None:
        """One end's keying has a new owner. With no peer, it is this end's."""
        for hit, watched in self._watched.items():
            watched.owed |= peer in (None, hit)

    def take_due(self, keyed_at: Mapping[IPv6Address, float], now: float) -> list[Tunnel]:
        due = []
        for hit, watched in self._watched.items():
            tunnel, dead_for = watched.tunnel, 0.0 if watched.alive else now - watched.since
            patience = _METERED_PATIENCE if dead_for > _EAGER_FOR and is_slow(tunnel) else _PATIENCE
            last_try = max(watched.dialled, keyed_at.get(hit, watched.dialled))
            # A tunnel that has died since its last keying gets no credit for that.
            overdue = now - last_try >= patience or (watched.died and last_try < watched.since)
            if tunnel.host and (
                (watched.owed and tunnel.initiates) or (dead_for >= _FIRST_REDIAL and overdue)
            ):
                watched.dialled, watched.owed = now, False
                due.append(tunnel)
        return due

    def note_trouble(self, peer: IPv6Address, trouble: str | None) -> None:
        if watched := self._watched.get(peer):
            watched.trouble = trouble

    def set_mismatches(self, mismatches: Mapping[IPv6Address, str]) -> None:
        self._mismatches = mismatches

    def is_failing(self, peer: IPv6Address, now: float) -> bool:
        """It has died, or has had time to come up."""
        watched = self._watched.get(peer)
        return (
            watched is not None and not watched.alive and (watched.died or now - watched.since >= _PATIENCE)
        )

    def eager(self, now: float) -> frozenset[IPv6Address]:
        """The tunnels whose slow probes should be quick for now, or they would take minutes to come up."""
        return frozenset(
            hit
            for hit, watched in self._watched.items()
            if is_slow(watched.tunnel) and not watched.alive and now - watched.since < _EAGER_FOR
        )

    def reports(
        self, now: float, path_to: Callable[[IPv6Address], PathReport | None] = lambda _: None
    ) -> tuple[TunnelReport, ...]:
        return tuple(
            TunnelReport(
                peer=hit,
                alive=w.alive,
                failed=self._has_failed(w, now),
                fault=self._fault(w, now),
                refused=not w.alive and hit in self._mismatches,
                path=path_to(hit),
            )
            for hit, w in self._watched.items()
        )

    def last_errors(self, now: float) -> dict[IPv6Address, str]:
        """What is wrong with each tunnel, or else when it last failed."""
        past = {
            hit: f"its probes stopped {now - w.last_died:.0f} s ago"
            for hit, w in self._watched.items()
            if w.last_died is not None
        }
        faults = {hit: fault for hit, w in self._watched.items() if (fault := self._fault(w, now))}
        return {**past, **self._mismatches, **faults}

    def _has_failed(self, watched: _Watched, now: float) -> bool:
        """Another tunnel must show that the switch's WAN works, and a slow one takes a while to show it."""

        def shown_at(witness: _Watched) -> float:
            lag = max(0.0, witness.detection - watched.detection)
            if watched.died and witness.since < watched.since:
                return watched.since + _TOGETHER + lag
            return max(watched.since, witness.since) + _PATIENCE + lag

        return not watched.alive and any(now >= shown_at(w) for w in self._watched.values() if w.alive)

    def _fault(self, watched: _Watched, now: float) -> str | None:
        tunnel = watched.tunnel
        if watched.alive or not tunnel.initiates:
            return None
        if (mismatch := self._mismatches.get(tunnel.hit)) or now - max(
            watched.since, watched.aimed_at
        ) < _PATIENCE:
            return mismatch
        if watched.trouble:
            return watched.trouble
        return f"check that UDP reaches {spell(str(tunnel.host), tunnel.port)} and comes back"
