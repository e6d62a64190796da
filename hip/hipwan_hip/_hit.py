"""Host Identity Tags: ORCHIDv2 addresses made from public keys (RFC 7343, RFC 7401 §3.2)."""

import hashlib
from enum import IntEnum
from ipaddress import IPv6Address

from cryptography.hazmat.primitives import hashes

_CONTEXT_ID = bytes.fromhex("f0eff02fbff43d0fe7930c3c6e6174ea")
_PREFIX = 0x2001_0020  # 2001:20::/28; the suite fills the last four bits.
_HASH_BYTES = 12


class Hit(IPv6Address):
    """The name of a host. It equals, and hashes as, the IPv6 address with the same bits."""

    __slots__ = ()


class HitSuite(IntEnum):
    """RFC 7401 §5.2.10, in order of preference. The responder's suite gives an exchange its hash, RHASH."""

    ECDSA = 2
    RSA = 1

    @property
    def hash(self) -> hashes.HashAlgorithm:
        return hashes.SHA384() if self is HitSuite.ECDSA else hashes.SHA256()


def derive_hit(suite: HitSuite, host_identity: bytes) -> Hit:
    digest = hashlib.new(suite.hash.name, _CONTEXT_ID + host_identity).digest()
    middle = (len(digest) - _HASH_BYTES) // 2
    return Hit((_PREFIX | suite).to_bytes(4) + digest[middle : middle + _HASH_BYTES])


def has_known_suite(hit: Hit) -> bool:
    return any(int.from_bytes(hit.packed[:4]) == _PREFIX | suite for suite in HitSuite)
