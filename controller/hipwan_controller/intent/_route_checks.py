"""The faults in a routed network's table: who offers each prefix, and where each next hop lies."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from hipwan_controller.intent._problems import Faults, KeyPath, quote
from hipwan_controller.intent._routes import Address, Prefix
from hipwan_controller.intent._schema import NetworkEntry, PortEntry, RouteEntry
from hipwan_controller.intent._values import reserved_as

_MAX_OFFERS = 4
_SHARED_IN_A_GROUP: dict[str, Callable[[PortEntry], object]] = {
    "vlan": lambda entry: entry.vlan,
    "gateways": lambda entry: entry.gateways,
    "routes": lambda entry: {route.prefix for route in entry.routes},
}


@dataclass(frozen=True, eq=False)
class _Place:
    """One of the ports that an entry stands for."""

    switch: str
    entry: PortEntry
    path: KeyPath

    def __str__(self) -> str:
        vlan = f" (VLAN {self.entry.vlan})" if self.entry.vlan else ""
        return f"{self.switch}/{self.entry.interface}{vlan}"


@dataclass(frozen=True)
class _Offer:
    place: _Place
    preference: int
    path: KeyPath


class _PrefixSet:
    """Finds the longest match in one look-up for each length in use, however many prefixes there are."""

    def __init__(self, prefixes: Iterable[Prefix]) -> None:
        by_size = defaultdict[tuple[int, int], dict[int, Prefix]](dict)
        for prefix in prefixes:
            host_bits = prefix.max_prefixlen - prefix.prefixlen
            by_size[prefix.version, host_bits][int(prefix.network_address) >> host_bits] = prefix
        self._by_size = sorted(by_size.items())

    def longest(self, address: Address) -> Prefix | None:
        number, family = int(address), address.version
        for (version, host_bits), prefixes in self._by_size:
            if version == family and number >> host_bits in prefixes:
                return prefixes[number >> host_bits]
        return None


def route_faults(name: str, network: NetworkEntry, line_of: Callable[[KeyPath], int]) -> Faults:
    # Ports beyond the limit add nothing to the refusal, and each would cost a pass over the entry's routes.
    entries = [
        [
            _Place(switch, entry, ("networks", name, "ports", index))
            for switch in list(dict.fromkeys(entry.switch))[: _MAX_OFFERS + 1]
        ]
        for index, entry in enumerate(network.ports)
        if entry.switch and entry.gateways
    ]
    table = _Table([places[0] for places in entries], line_of)
    for places in entries:
        yield from table.check(places)


class _Table:
    def __init__(self, places: list[_Place], line_of: Callable[[KeyPath], int]) -> None:
        self._line_of = line_of
        self._owners = {
            prefix: (place, path) for place in reversed(places) for prefix, _, path in _offered(place)
        }
        self._prefixes = _PrefixSet(self._owners)
        self._offers = defaultdict[Prefix, list[_Offer]](list)
        self._first_of_group: dict[str, _Place] = {}

    def check(self, places: list[_Place]) -> Faults:
        """Take in the ports of one entry, which differ only in their switch."""
        first = places[0]
        yield from self._unlike_its_group(first)
        yield from self._misplaced_addresses(first)
        seen: dict[Prefix, KeyPath] = {}
        for prefix, preference, path in _offered(first):
            if prefix in seen:
                twice = "as its subnet" if prefix in first.entry.subnets else "by another route"
                line = self._line_of(seen[prefix])
                yield path, f"{first} already offers {prefix} {twice}, on line {line}; remove this route"
                continue
            seen[prefix] = path
            clashes = [self._offer(prefix, _Offer(place, preference, path)) for place in places]
            if clash := next(filter(None, clashes), None):
                yield path, clash

    def _offer(self, prefix: Prefix, new: _Offer) -> str | None:
        offers = self._offers[prefix]
        if len(offers) == _MAX_OFFERS:
            others = ", ".join(self._cite(offer.place, offer.path) for offer in offers)
            return (
                f"{new.place} cannot offer {prefix} as well as {others}; "
                f"a prefix can be offered by {_MAX_OFFERS} ports at most"
            )
        group = new.place.entry.redundancy_group
        rivals = [old for old in offers if not group or old.place.entry.redundancy_group != group]
        offers.append(new)
        for old in rivals:
            if old.preference == new.preference:
                return (
                    f"{prefix} is offered by both {self._cite(old.place, old.path)} and {new.place} with "
                    f'preference {new.preference}; give the better one a lower "preference", or, if they '
                    'share a LAN, both the same "redundancy_group"'
                )
        return None

    def _unlike_its_group(self, place: _Place) -> Faults:
        if not (group := place.entry.redundancy_group):
            return
        first = self._first_of_group.setdefault(group, place)
        for key, read in _SHARED_IN_A_GROUP.items():
            if read(place.entry) != read(first.entry):
                message = (
                    f"{self._cite(first, (*first.path, key))} and {place} are in redundancy group "
                    f'{quote(group)} but differ in "{key}"; they act as one router, so give both the same'
                )
                yield (*place.path, key), message

    def _misplaced_addresses(self, place: _Place) -> Faults:
        own = _PrefixSet(prefix for prefix, _, _ in _offered(place))
        for gateway in place.entry.gateways:
            if message := self._captured("gateway", gateway.ip, place, own):
                yield (*place.path, "gateways"), message
        for index, route in enumerate(place.entry.routes):
            if message := _bad_next_hop(route, place) or self._captured("next hop", route.via, place, own):
                yield (*place.path, "routes", index, "via"), message

    def _captured(self, role: str, address: Address, place: _Place, own: _PrefixSet) -> str | None:
        """Say so if the longest match for one of a port's addresses is another port's."""
        mine, best = own.longest(address), self._prefixes.longest(address)
        if not mine or not best or best.prefixlen <= mine.prefixlen:
            return None
        owner, path = self._owners[best]
        kind = "the subnet" if best in owner.entry.subnets else "a route"
        return (
            f"{role} {address} of {place} lies in {best}, {kind} of "
            f"{self._cite(owner, path)}, which is more specific than its own {mine}; "
            f"choose an address outside {best}"
        )

    def _cite(self, place: _Place, path: KeyPath) -> str:
        return f"{place} on line {self._line_of(path)}"


def _offered(place: _Place) -> Iterator[tuple[Prefix, int, KeyPath]]:
    """Each prefix that a port offers, with its preference and where the file says so."""
    entry = place.entry
    for subnet in entry.subnets:
        yield subnet, entry.preference, (*place.path, "gateways")
    for index, route in enumerate(entry.routes):
        yield route.prefix, route.preference or entry.preference, (*place.path, "routes", index)


def _bad_next_hop(route: RouteEntry, place: _Place) -> str | None:
    via, gateways = route.via, place.entry.gateways
    subject = f"next hop {via} of {place}"
    if via.version != route.prefix.version:
        return (
            f"{subject} is IPv{via.version} and {route.prefix} is IPv{route.prefix.version}; "
            f"give the router's IPv{route.prefix.version} address"
        )
    if via.version == 6 and via.is_link_local:
        remedy = 'add one, as in "2001:db8:1::1/64"'
        return None if place.entry.has_ipv6 else f"{subject} needs an IPv6 gateway on that port; {remedy}"
    remedy = "give the address of a router on that LAN"
    around = [gateway for gateway in gateways if via in gateway.network]
    if not around:
        subnets = ", ".join(map(str, place.entry.subnets))
        return f"{subject} is outside that port's subnets ({subnets}); {remedy}"
    for gateway in around:
        if via == gateway.ip:
            return f"{subject} is the switch's own gateway {gateway}; {remedy}"
        if what := reserved_as(via, gateway.network):
            return f"{subject} is the {what} of its subnet {gateway.network}; {remedy}"
    return None
