"""Holding running keys to the wiring's terms. Replacing them on time is the HIP host's business.

Keys that the terms forbid mostly stay until they are replaced, with an alarm: the peer may only be late, or
cut off from the controller, and a site must not be lost to a change of cipher.
"""

import logging
import time
from collections.abc import Collection, Iterable, Iterator
from ipaddress import IPv6Address

from hipwan_agent._backends.interface import InstalledSa
from hipwan_agent._keying import Keyring
from hipwan_agent._running_keys import RunningKeys
from hipwan_channel import Complaint, Protection, Tunnel

_log = logging.getLogger(__name__)

# Time to undo a change that the ends are known not to agree on.
_GRACE = 10.0
# Time for a controller to key all of a large hub's tunnels anew.
_PATIENCE = 60.0


class KeyLimits:
    def __init__(self, keyring: Keyring) -> None:
        self._keyring = keyring
        self._tunnels: dict[IPv6Address, Tunnel] = {}
        self._flaws: dict[IPv6Address, tuple[str, float]] = {}

    def set_tunnels(self, tunnels: Iterable[Tunnel]) -> list[IPv6Address]:
        """Returns the peers whose terms have changed."""
        before, self._tunnels = self._tunnels, {tunnel.hit: tunnel for tunnel in tunnels}
        changed = [
            h for h, t in self._tunnels.items() if h in before and before[h].protection != t.protection
        ]
        self._flaws = {peer: flaw for peer, flaw in self._flaws.items() if peer not in changed}
        return changed

    def worn_out(self, sas: Iterable[InstalledSa]) -> list[IPv6Address]:
        """The peers to which too much has been sent under one key."""
        sent = {sa.peer: sa.bytes for sa in sas if not sa.inbound}
        return [h for h, t in self._tunnels.items() if sent.get(t.number, 0) >= t.protection.rekey_volume]

    async def enforce(self) -> None:
        now, mismatches = time.monotonic(), self._keyring.mismatches()
        before, self._flaws, doomed = self._flaws, {}, []
        for peer, keys in self._keyring.keys().items():
            if (tunnel := self._tunnels.get(peer)) and (flaw := _flaw(tunnel.protection, keys, now)):
                since = before[peer][1] if peer in before else now
                self._flaws[peer] = flaw, since
                is_hopeless = tunnel.protection.impossible or peer in mismatches
                must_go = tunnel.protection.impossible or _lacks_required(tunnel.protection, keys)
                if must_go and now - since >= (_GRACE if is_hopeless else _PATIENCE):
                    doomed.append(tunnel)
        for tunnel in doomed:
            _log.warning("dropping the keys to %s, which the intent no longer allows", tunnel.peer)
            await self._keyring.drop(tunnel.hit)

    def complaints(self, alive: Collection[int]) -> Iterator[Complaint]:
        """`alive` holds OpenFlow ports. A dead tunnel has an alarm of its own."""
        now, mismatches = time.monotonic(), self._keyring.mismatches()
        for peer, (flaw, since) in self._flaws.items():
            if now - since >= _PATIENCE and (tunnel := self._tunnels.get(peer)) and tunnel.ofport in alive:
                cause = mismatches.get(peer, "check that HIP packets of up to 1,280 bytes pass both ways")
                yield Complaint(kind="keys", message=f"the keys to {tunnel.peer} {flaw}: {cause}")


def _flaw(terms: Protection, keys: RunningKeys, now: float) -> str | None:
    lists = (
        (terms.ciphers, keys.cipher),
        (terms.dh_groups, keys.dh_group),
        (terms.identities, keys.identity),
    )
    is_unlisted = any(allowed and used not in allowed for allowed, used in lists)
    if is_unlisted or terms.impossible or _lacks_required(terms, keys):
        return "are no longer allowed, and have not been replaced"
    if keys.awaits_post_quantum:
        return "lack ML-KEM, though both ends agreed on it"
    return "are overdue for replacing" if now - keys.installed_at > terms.rekey_interval_s else None


def _lacks_required(terms: Protection, keys: RunningKeys) -> bool:
    return terms.post_quantum == "require" and not keys.post_quantum
