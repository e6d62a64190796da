"""From the network file's words to a HIP policy."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import TypeVar

from hipwan_channel import Protection
from hipwan_hip import DhGroup, EspCipher, HipError, KeyType, Policy, PostQuantum

_T = TypeVar("_T")

_GROUPS: Mapping[str, DhGroup] = {group.label: group for group in Policy().dh_groups}
_IDENTITIES = {kind.value: kind for kind in KeyType}
_STANCES = {stance.value: stance for stance in PostQuantum}


@lru_cache(256)
def policy_of(protection: Protection, lacking: tuple[str, ...] = ()) -> Policy:
    """Raises HipError if the switch or this software has nothing of what is allowed."""
    ciphers = {cipher.value: cipher for cipher in EspCipher if cipher not in lacking}
    return Policy(
        dh_groups=_known(protection.dh_groups, _GROUPS),
        identities=_known(protection.identities, _IDENTITIES),
        post_quantum=_known([protection.post_quantum], _STANCES)[0],
        rekey_after=protection.rekey_interval_s,
    ).with_esp(_known(protection.ciphers, ciphers))


def _known(names: Sequence[str], known: Mapping[str, _T]) -> tuple[_T, ...]:
    if allowed := tuple(known[name] for name in names or known if name in known):
        return allowed
    raise HipError(f"this switch cannot use {' or '.join(names)}; allow {' or '.join(known)}")
