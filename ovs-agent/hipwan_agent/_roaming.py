"""Noticing that either end of a tunnel has a new address, and asking the keying's owner for new SAs."""

import time
from ipaddress import IPv6Address

from hipwan_agent._keying import Keyring
from hipwan_agent._routes import Address, source_towards
from hipwan_channel import Moved
from hipwan_hip import Endpoint

# A check that fails takes this long, and there is no point in another meanwhile.
_SAME_SOURCE_AGAIN = 8.0
_OTHER_SOURCE_AGAIN = 0.25


class Roaming:
    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring
        self._announced: dict[IPv6Address, tuple[float | None, Address | None]] = {}
        self._followed: dict[IPv6Address, tuple[Endpoint, float | None, float]] = {}

    def start_over(self) -> None:
        """The keying has a new owner, who has been told nothing."""
        self._announced.clear()
        self._followed.clear()

    def announce_moves(self) -> list[IPv6Address]:
        """Returns the peers to whose address there has just ceased to be a route."""
        stranded = []
        for peer, keys in self._keyring.keys().items():
            source = source_towards(keys.remote.address)
            if source == keys.local:
                self._announced.pop(peer, None)
            elif self._announced.get(peer) != (keys.installed_at, source):
                self._announced[peer] = keys.installed_at, source
                if source:
                    self._tell(peer, keys.remote, source)
                else:
                    stranded.append(peer)
        return stranded

    def follow(self, number: int, source: Endpoint) -> None:
        """Authentic ESP has come from elsewhere than its SA was made for."""
        if not (peer := self._keyring.hit_of(number)):
            return
        keys, now = self._keyring.exchanges[peer].keys, time.monotonic()
        if keys and keys.remote == source:
            return
        case = source, keys.installed_at if keys else None
        last = self._followed.get(peer)
        if last and now < last[2] + (_SAME_SOURCE_AGAIN if last[:2] == case else _OTHER_SOURCE_AGAIN):
            return
        self._followed[peer] = *case, now
        self._tell(peer, source, None)

    def _tell(self, peer: IPv6Address, remote: Endpoint, own: Address | None) -> None:
        self._keyring.throttle.trust(peer, remote.address)
        self._keyring.tell(Moved(peer=peer, address=remote.address, port=remote.port, own_address=own))
