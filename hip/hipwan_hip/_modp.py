"""Diffie-Hellman in the MODP groups of RFC 3526, which RFC 7401 still requires.

`cryptography` has deprecated them. Where it no longer has them, they are not offered.
"""

import warnings
from functools import cache
from typing import Any

from ._error import HipError
from ._suites import DhGroup

_GENERATOR = 2
_PRIMES = {
    DhGroup.MODP1536: int(
        "FFFFFFFFFFFFFFFFC90FDAA22168C234C4C6628B80DC1CD129024E088A67CC74020BBEA63B139B22514A08798E3404DD"
        "EF9519B3CD3A431B302B0A6DF25F14374FE1356D6D51C245E485B576625E7EC6F44C42E9A637ED6B0BFF5CB6F406B7ED"
        "EE386BFB5A899FA5AE9F24117C4B1FE649286651ECE45B3DC2007CB8A163BF0598DA48361C55D39A69163FA8FD24CF5F"
        "83655D23DCA3AD961C62F356208552BB9ED529077096966D670C354E4ABC9804F1746C08CA237327FFFFFFFFFFFFFFFF",
        16,
    ),
    DhGroup.MODP2048: int(
        "FFFFFFFFFFFFFFFFC90FDAA22168C234C4C6628B80DC1CD129024E088A67CC74020BBEA63B139B22514A08798E3404DD"
        "EF9519B3CD3A431B302B0A6DF25F14374FE1356D6D51C245E485B576625E7EC6F44C42E9A637ED6B0BFF5CB6F406B7ED"
        "EE386BFB5A899FA5AE9F24117C4B1FE649286651ECE45B3DC2007CB8A163BF0598DA48361C55D39A69163FA8FD24CF5F"
        "83655D23DCA3AD961C62F356208552BB9ED529077096966D670C354E4ABC9804F1746C08CA18217C32905E462E36CE3B"
        "E39E772C180E86039B2783A2EC07A28FB5C55DF06F4C52C9DE2BCBF6955817183995497CEA956AE515D2261898FA0510"
        "15728E5A8AACAA68FFFFFFFFFFFFFFFF",
        16,
    ),
    DhGroup.MODP3072: int(
        "FFFFFFFFFFFFFFFFC90FDAA22168C234C4C6628B80DC1CD129024E088A67CC74020BBEA63B139B22514A08798E3404DD"
        "EF9519B3CD3A431B302B0A6DF25F14374FE1356D6D51C245E485B576625E7EC6F44C42E9A637ED6B0BFF5CB6F406B7ED"
        "EE386BFB5A899FA5AE9F24117C4B1FE649286651ECE45B3DC2007CB8A163BF0598DA48361C55D39A69163FA8FD24CF5F"
        "83655D23DCA3AD961C62F356208552BB9ED529077096966D670C354E4ABC9804F1746C08CA18217C32905E462E36CE3B"
        "E39E772C180E86039B2783A2EC07A28FB5C55DF06F4C52C9DE2BCBF6955817183995497CEA956AE515D2261898FA0510"
        "15728E5A8AAAC42DAD33170D04507A33A85521ABDF1CBA64ECFB850458DBEF0A8AEA71575D060C7DB3970F85A6E1E4C7"
        "ABF5AE8CDB0933D71E8C94E04A25619DCEE3D2261AD2EE6BF12FFA06D98A0864D87602733EC86A64521F2B18177B200C"
        "BBE117577A615D6C770988C0BAD946E208E24FA074E5AB3143DB5BFCE0FD108E4B82D120A93AD2CAFFFFFFFFFFFFFFFF",
        16,
    ),
}


def _library() -> Any:
    """The two classes of numbers, or None. Only looking them up warns."""
    with warnings.catch_warnings(action="ignore"):
        try:
            from cryptography.hazmat.primitives.asymmetric.dh import DHParameterNumbers, DHPublicNumbers
        except ImportError:
            return None
    return DHParameterNumbers, DHPublicNumbers


_NUMBERS = _library()
GROUPS = tuple(_PRIMES) if _NUMBERS else ()


class ModpKey:
    def __init__(self, group: DhGroup) -> None:
        self._group = group
        self._size = _PRIMES[group].bit_length() // 8
        with warnings.catch_warnings(action="ignore"):
            self._key = _parameters(group).generate_private_key()
            self.value: bytes = self._key.public_key().public_numbers().y.to_bytes(self._size)

    def agree(self, value: bytes) -> bytes:
        prime, y = _PRIMES[self._group], int.from_bytes(value)
        # The prime is safe, so its only small subgroups are those of 1 and -1.
        if len(value) > self._size or not 1 < y < prime - 1:
            raise HipError(f"the public value is not in the group {self._group.label}")
        parameter_numbers, public_numbers = _NUMBERS
        with warnings.catch_warnings(action="ignore"):
            try:
                peer = public_numbers(y, parameter_numbers(prime, _GENERATOR)).public_key()
                secret: bytes = self._key.exchange(peer)
            except ValueError:
                raise HipError(f"the public value is not in the group {self._group.label}") from None
        return secret.rjust(self._size, b"\0")


@cache
def _parameters(group: DhGroup) -> Any:
    return _NUMBERS[0](_PRIMES[group], _GENERATOR).parameters()
