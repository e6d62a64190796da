"""A gateway's addresses and routes, arranged for look-up."""

from collections import defaultdict
from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network

from hipwan_agent._packets import Address, is_one_host
from hipwan_channel import NAMELESS_IPV4, NAMELESS_IPV6, Gateway, link_local

NAMELESS: dict[int, Address] = {4: NAMELESS_IPV4, 6: NAMELESS_IPV6}


class Port:
    """Compared by identity: a gateway that changes gets a new one."""

    def __init__(self, gateway: Gateway) -> None:
        self.gateway = gateway
        self.link_local = link_local(gateway.mac)
        self.subnets = tuple(dict.fromkeys(own.network for own in gateway.addresses))
        self.has_ipv6 = any(own.version == 6 for own in gateway.addresses)
        self.addresses: frozenset[Address] = frozenset(
            [own.ip for own in gateway.addresses] + ([self.link_local] if self.has_ipv6 else [])
        )
        # RFC 3021: a /31 has no broadcast address.
        self._broadcasts = {
            address
            for subnet in self.subnets
            if subnet.version == 4 and subnet.prefixlen < 31
            for address in (subnet.network_address, subnet.broadcast_address)
        }
        self._own = _Prefixes((own.network, own.ip) for own in gateway.addresses)
        self._routers = _Prefixes(
            [*((subnet, None) for subnet in self.subnets), *((r.to, r.via) for r in gateway.routes)]
        )

    def is_other_host(self, address: Address) -> bool:
        return is_one_host(address) and address not in self._broadcasts and address not in self.addresses

    def next_hop(self, destination: Address) -> Address | None:
        return self._routers.look_up(destination, direct=destination)

    def address_beside(self, neighbour: Address) -> Address | None:
        """The gateway's address in a neighbour's subnet."""
        if neighbour.version == 6 and neighbour.is_link_local:
            return self.link_local
        return self._own.look_up(neighbour)

    def address_for_errors(self, *beside: Address) -> Address:
        """One that can be routed: in the subnet of the first of these that is on the LAN, if any is."""
        version = beside[0].version
        near = (own for address in beside if (own := self._own.look_up(address)))
        any_own = (own.ip for own in self.gateway.addresses if own.version == version)
        return next(near, None) or next(any_own, NAMELESS[version])


class _Prefixes:
    """Longest match, in one step for each length in use. Of equal prefixes the first counts."""

    def __init__(self, entries: Iterable[tuple[IPv4Network | IPv6Network, Address | None]]) -> None:
        self._by_mask: dict[int, dict[int, dict[int, Address | None]]] = defaultdict(dict)
        for prefix, value in sorted(entries, key=lambda entry: -entry[0].prefixlen):
            alike = self._by_mask[prefix.version].setdefault(int(prefix.netmask), {})
            alike.setdefault(int(prefix.network_address), value)

    def look_up(self, address: Address, direct: Address | None = None) -> Address | None:
        """`direct` is the answer for a prefix that has no value."""
        bits = int(address)
        for mask, alike in self._by_mask[address.version].items():
            if bits & mask in alike:
                return alike[bits & mask] or direct
        return None
