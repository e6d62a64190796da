"""Which switches hold a tunnel to which, and whose frames go through which hub.

The hubs of the *core* all reach each other, and what one gets from another goes to no third, so there is no
loop. A hub that may not or cannot reach one of them leaves the core, and attaches its own LANs as a spoke
does. If it reaches none, it is an *island*: the last resort of its spokes.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations, starmap

from hipwan_controller._firewall import permits
from hipwan_controller._state import Desired
from hipwan_controller.intent import Network, Role

Pair = frozenset[str]


@dataclass(frozen=True, order=True)
class Link:
    """A tunnel. The initiator keys it, so only the responder needs a known address."""

    initiator: str
    responder: str


@dataclass(frozen=True)
class Topology:
    core: frozenset[str]
    hubs: Mapping[str, tuple[str, ...]]
    """The hubs of each switch that acts as a spoke, the best first."""
    links: tuple[Link, ...]
    sites: Mapping[str, frozenset[str]]
    """The switches at which each network has a port or a management address."""
    shortfalls: tuple[tuple[str, str], ...]
    """Where the intent cannot be met: a switch, and a sentence."""


def compute_topology(desired: Desired, broken_paths: Collection[Pair] = ()) -> Topology:
    return _Survey(desired, broken_paths).topology()


class _Survey:
    def __init__(self, desired: Desired, broken_paths: Collection[Pair]) -> None:
        self._desired = desired
        self._switches = desired.intent.switches
        self._broken = broken_paths
        self._permits = cache(partial(permits, desired))
        self._all_hubs = sorted(name for name, switch in self._switches.items() if switch.role is Role.HUB)
        self._ease = {n: (s.role is Role.HUB, s.endpoint is not None) for n, s in self._switches.items()}
        self._working = [hub for hub in self._all_hubs if hub in desired.enrolments] or self._all_hubs
        self._sites = {name: self._sites_of(network) for name, network in desired.intent.networks.items()}
        self._starred = Counter(
            site
            for name, sites in self._sites.items()
            if len(sites) > 1 and not desired.intent.networks[name].mesh
            for site in sites
        )
        self._core = self._choose_core()
        outside = (hub for hub in self._working if hub not in self._core)
        self._islands = {hub for hub in outside if not any(self._reaches(hub, other) for other in self._core)}

    def topology(self) -> Topology:
        spokes = [name for name, switch in sorted(self._switches.items()) if switch.role is Role.SPOKE]
        spokes += [hub for hub in self._working if hub not in self._core and hub not in self._islands]
        hubs = {name: self._hubs_of(name) for name in spokes}
        return Topology(
            core=frozenset(self._core),
            hubs=hubs,
            links=tuple(starmap(Link, sorted(set(map(self._oriented, self._pairs(hubs)))))),
            sites=self._sites,
            shortfalls=tuple(self._shortfalls(hubs)),
        )

    def _sites_of(self, network: Network) -> frozenset[str]:
        managed = (
            s.name for s in self._switches.values() if s.management and s.management.network == network.name
        )
        return frozenset((*(port.switch for port in network.ports), *managed))

    def _reaches(self, a: str, b: str) -> bool:
        return self._permits(a, b) and not (self._broken and frozenset((a, b)) in self._broken)

    def _choose_core(self) -> list[str]:
        """Drop the hub that is hardest to keep and cheapest to lose, until the rest all reach each other."""
        core = list(self._working)
        while conflicts := Counter(
            h for pair in combinations(core, 2) if not self._reaches(*pair) for h in pair
        ):
            core.remove(
                max(
                    conflicts,
                    key=lambda hub: (
                        -self._dependants(hub, core),
                        conflicts[hub],
                        hub in self._desired.drained,
                        -self._starred[hub],
                        hub,
                    ),
                )
            )
        # One that was dropped early may fit among those that are left.
        for hub in self._working:
            if hub not in core and all(self._reaches(hub, other) for other in core):
                core.append(hub)
        return core

    def _dependants(self, hub: str, core: list[str]) -> int:
        """How many spokes the firewall allows no other of these hubs."""
        spokes = (name for name in self._starred if self._switches[name].role is Role.SPOKE)
        return sum([other for other in core if self._permits(spoke, other)] == [hub] for spoke in spokes)

    def _hubs_of(self, name: str) -> tuple[str, ...]:
        homes = self._desired.homes.get(name, ())
        wanted = len(self._switches[name].hubs) or 2
        fit = (
            h for h in homes if h in self._core and h not in self._desired.drained and self._reaches(name, h)
        )
        if len(homes) == wanted and tuple(fit) == homes:
            return homes
        # A hash spreads the spokes that need a stand-in evenly, and gives each the same one every time.
        stand_ins = sorted(self._core, key=lambda hub: hashlib.sha256(f"{name} {hub}".encode()).digest())
        usable = [
            hub
            for hub in dict.fromkeys((*homes, *stand_ins))
            if hub in self._core and self._reaches(name, hub)
        ]
        chosen = [hub for hub in usable if hub not in self._desired.drained][:wanted]
        # A drained hub stays on at the end of the list, so that its spokes leave it without losing a frame.
        chosen += [hub for hub in usable if hub in self._desired.drained and (hub in homes or not chosen)]
        return (*chosen, *(hub for hub in homes if hub in self._islands and self._permits(name, hub)))

    def _pairs(self, hubs: Mapping[str, tuple[str, ...]]) -> Iterator[tuple[str, str]]:
        """A tunnel that a fault has idled is kept, to tell when the fault is over and to be ready then."""
        pairs: list[Iterable[tuple[str, str]]] = [combinations(self._all_hubs, 2)]
        for name, chosen in hubs.items():
            pairs.append([(name, hub) for hub in {*chosen, *self._desired.homes.get(name, ())}])
        for name, network in self._desired.intent.networks.items():
            if network.mesh:
                pairs.append(combinations(sorted(self._sites[name]), 2))
        return (pair for group in pairs for pair in group if self._permits(*pair))

    def _oriented(self, pair: tuple[str, str]) -> tuple[str, str]:
        """The one that is easier to reach comes second, and of two alike, the first by name."""
        a, b = pair
        return pair if (self._ease[a], b) < (self._ease[b], a) else (b, a)

    def _shortfalls(self, hubs: Mapping[str, tuple[str, ...]]) -> Iterator[tuple[str, str]]:
        for name in sorted(self._starred):
            if name in self._islands:
                cause = (
                    "no other hub can reach it"
                    if self._is_broken(name)
                    else "the firewall denies it every other hub"
                )
                yield name, f"the LANs of hub {name} are cut off, because {cause}; restore a path to one"
            elif name in hubs and self._core and set(self._core).isdisjoint(hubs[name]):
                allowed = " or ".join(self._core)
                yield (
                    name,
                    f"{name} is cut off, because the firewall denies it a tunnel to {allowed}; allow one",
                )
        for name, network in self._desired.intent.networks.items():
            for a, b in combinations(sorted(self._sites[name]) if network.mesh else (), 2):
                if not self._permits(a, b):
                    cause = "the firewall denies their tunnel"
                    yield a, f"{a} and {b} cannot talk in mesh network {name}, because {cause}"

    def _is_broken(self, hub: str) -> bool:
        return any(hub in path for path in self._broken)
