"""Holding running keys to the wiring's terms. Their age is the HIP host's business."""

import logging
import time
from collections.abc import Iterable
from ipaddress import IPv6Address

from hipwan_agent._backends.interface import InstalledSa
from hipwan_agent._keying import Keyring, RunningKeys
from hipwan_channel import Protection, Tunnel

_log = logging.getLogger(__name__)

# Time for the new terms to reach both ends, and for them to agree on new keys.
_GRACE = 10.0


class KeyLimits:
    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring
        self._tunnels: dict[IPv6Address, Tunnel] = {}
        self._forbidden_since: dict[IPv6Address, float] = {}

    def set_tunnels(self, tunnels: Iterable[Tunnel]) -> list[IPv6Address]:
        """Returns the peers whose terms have changed."""
        before, self._tunnels = self._tunnels, {tunnel.hit: tunnel for tunnel in tunnels}
        return [h for h, t in self._tunnels.items() if h in before and before[h].protection != t.protection]

    def worn_out(self, sas: Iterable[InstalledSa]) -> list[IPv6Address]:
        """The peers to which too much has been sent under one key."""
        sent = {sa.peer: sa.bytes for sa in sas if not sa.inbound}
        return [h for h, t in self._tunnels.items() if sent.get(t.number, 0) >= t.protection.rekey_volume]

    async def drop_forbidden(self) -> None:
        now = time.monotonic()
        self._forbidden_since = {
            peer: self._forbidden_since.get(peer, now)
            for peer, keys in self._keyring.keys().items()
            if peer in self._tunnels and not _allows(self._tunnels[peer].protection, keys)
        }
        for peer in [peer for peer, since in self._forbidden_since.items() if now - since >= _GRACE]:
            if tunnel := self._tunnels.get(peer):
                _log.warning("dropping the keys to %s, which the intent no longer allows", tunnel.peer)
                await self._keyring.drop(peer)


def _allows(terms: Protection, keys: RunningKeys) -> bool:
    lists = (
        (terms.ciphers, keys.cipher),
        (terms.dh_groups, keys.dh_group),
        (terms.identities, keys.identity),
    )
    is_listed = all(not allowed or used in allowed for allowed, used in lists)
    return is_listed and (keys.post_quantum or terms.post_quantum != "require")
