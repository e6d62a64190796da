"""How many HIP packets are passed up. Anyone can use a peer's HIT, and must not starve the peer by it."""

from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address

from hipwan_agent._bucket import Bucket
from hipwan_hip import Header, PacketType

# A base exchange takes one packet of each type.
_BURST = 10.0
_RATE = 5.0
# A rekey with ML-KEM takes up to four UPDATEs, and rekeys may follow each other closely.
_UPDATE_FACTOR = 6
# The addresses that a peer is not known at share this many times the allowance of one.
_STRANGE_SOURCES = 4

_Address = IPv4Address | IPv6Address


class Throttle:
    def __init__(self) -> None:
        self.refused = 0
        self._trusted: dict[IPv6Address, _Address] = {}
        self._buckets: dict[tuple[IPv6Address, int], dict[_Address | None, Bucket]] = {}

    def trust(self, peer: IPv6Address, address: _Address) -> None:
        """Reserve an allowance for the address where the peer was last found."""
        self._trusted[peer] = address

    def keep_only(self, peers: Collection[IPv6Address]) -> None:
        self._trusted = {peer: address for peer, address in self._trusted.items() if peer in peers}
        self._buckets = {key: buckets for key, buckets in self._buckets.items() if key[0] in peers}

    def admits(self, header: Header, source: _Address, now: float) -> bool:
        trusted = self._trusted.get(header.sender)
        factor = _UPDATE_FACTOR if header.type is PacketType.UPDATE else 1
        burst, rate = factor * _BURST, factor * _RATE
        buckets = self._buckets.setdefault(
            (header.sender, header.type),
            {None: Bucket(burst * _STRANGE_SOURCES, rate * _STRANGE_SOURCES, now)},
        )
        if source not in buckets:
            if len(buckets) > 2 * _STRANGE_SOURCES:
                del buckets[next(address for address in buckets if address not in (None, trusted))]
            buckets[source] = Bucket(burst, rate, now)
        admitted = buckets[source].take(now) and (source == trusted or buckets[None].take(now))
        self.refused += not admitted
        return admitted
