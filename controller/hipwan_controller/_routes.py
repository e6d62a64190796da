"""The routing table of one network: who offers each prefix, and how little of that a spoke needs to know."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from ipaddress import ip_network
from typing import Any

from hipwan_controller._pipeline import Prefix, Summary
from hipwan_controller.intent import Network, Port

_MOST_SUMMARIES = 16


class RoutingTable:
    def __init__(self, network: Network) -> None:
        offers = defaultdict[Prefix, dict[int, tuple[int, int]]](dict)
        for index, port in enumerate(network.ports):
            rank = port.redundancy.rank if port.redundancy else 0
            for gateway in port.gateways:
                offers[gateway.network][index] = port.preference, rank
            for route in port.routes:
                offers[route.to][index] = route.preference, rank
        self._sorted = sorted(offers, key=_position)
        self.offers: Mapping[Prefix, tuple[Port, ...]] = {
            prefix: tuple(
                network.ports[index] for index in sorted(offers[prefix], key=offers[prefix].__getitem__)
            )
            for prefix in self._sorted
        }
        """The ports that offer each prefix, the best first. A prefix comes before those inside it."""
        self._of_switch = defaultdict[str, list[Prefix]](list)
        for prefix, ports in self.offers.items():
            for switch in {port.switch for port in ports}:
                self._of_switch[switch].append(prefix)

    def offered_by(self, switch: str) -> Sequence[Prefix]:
        return self._of_switch.get(switch, ())

    def summaries(self, switch: str) -> Iterator[Summary]:
        """A bounded number for each of a switch's own prefixes, to cover what other sites have inside it."""
        own = self.offered_by(switch)
        enclosed = defaultdict[Prefix, list[Prefix]](list)
        for outermost in (prefix for prefix, parent in enclosing(own, own) if parent is None):
            for prefix, parent in enclosing(self._within(outermost), own):
                if parent and all(port.switch != switch for port in self.offers[prefix]):
                    enclosed[parent].append(prefix)
        for inside, prefixes in enclosed.items():
            yield from _summarise(
                inside, [prefix for prefix, parent in enclosing(prefixes, prefixes) if parent is None]
            )

    def _within(self, prefix: Prefix) -> Sequence[Prefix]:
        last: tuple[int, int, int] = (prefix.version, int(prefix.broadcast_address), prefix.max_prefixlen)
        start = bisect_left(self._sorted, _position(prefix), key=_position)
        return self._sorted[start : bisect_right(self._sorted, last, key=_position)]


def enclosing(
    prefixes: Sequence[Prefix], among: Collection[Prefix]
) -> Iterator[tuple[Prefix, Prefix | None]]:
    """Each of the sorted prefixes, with the longest before it that holds it and is among those given."""
    candidates = set(among)
    open_ones: list[Any] = []
    for prefix in prefixes:
        while open_ones and not (open_ones[-1].version == prefix.version and prefix.subnet_of(open_ones[-1])):
            open_ones.pop()
        yield prefix, open_ones[-1] if open_ones else None
        if prefix in candidates:
            open_ones.append(prefix)


def _position(prefix: Prefix) -> tuple[int, int, int]:
    return prefix.version, int(prefix.network_address), prefix.prefixlen


def _summarise(inside: Prefix, disjoint: list[Prefix]) -> Iterator[Summary]:
    """Start with one prefix for all, and keep halving whichever covers most that it should not."""
    groups = [_cover(disjoint)]
    while len(groups) < _MOST_SUMMARIES and (worst := max(groups, key=lambda group: group[0]))[0]:
        groups.remove(worst)
        _, cover, members = worst
        middle = int(cover.network_address) + cover.num_addresses // 2
        split = bisect_left(members, middle, key=lambda member: int(member.network_address))
        groups += _cover(members[:split]), _cover(members[split:])
    return (Summary(cover, exact=not excess, inside=inside) for excess, cover, _ in groups)


def _cover(members: list[Prefix]) -> tuple[int, Prefix, list[Prefix]]:
    """The smallest prefix that holds them all, between how many addresses too many it has and themselves."""
    first, last = members[0].network_address, members[-1].broadcast_address
    cover = ip_network((first, first.max_prefixlen - (int(first) ^ int(last)).bit_length()), strict=False)
    return cover.num_addresses - sum(member.num_addresses for member in members), cover, members
