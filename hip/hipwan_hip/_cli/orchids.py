"""The parts of any HIT, and the making of a hierarchical one (RFC 9374 §3)."""

from dataclasses import dataclass
from ipaddress import IPv6Address, IPv6Network
from typing import NamedTuple

from .._error import HipError

LARGEST_AUTHORITY = (1 << 14) - 1

_HIPV1 = IPv6Network("2001:10::/28")
_HIPV2 = IPv6Network("2001:20::/28")
_HIERARCHICAL = IPv6Network("2001:30::/28")
_CONTEXT_ID = bytes.fromhex("00b5a69c795df5d5f0087f56843f2c40")
_EDDSA = 5
_SUITES = {
    0: "reserved",
    1: "RSA,DSA/SHA-256",
    2: "ECDSA/SHA-384",
    3: "ECDSA_LOW/SHA-1",
    _EDDSA: "EdDSA/cSHAKE128",
    254: "HDA private use 1",
    255: "HDA private use 2",
}


class Hierarchy(NamedTuple):
    raa: int
    """The Registered Assigning Authority."""
    hda: int
    """The HHIT Domain Authority under it."""


@dataclass(frozen=True)
class Parts:
    kind: str
    prefix: IPv6Network
    hierarchy: Hierarchy | None
    suite: int | None
    hash: str
    """In hexadecimal."""

    @property
    def suite_name(self) -> str | None:
        return None if self.suite is None else _SUITES.get(self.suite, "unknown")


def take_apart(address: IPv6Address) -> Parts | None:
    """None if no kind of HIT has that prefix."""
    digits = address.packed.hex()[7:]
    if address in _HIERARCHICAL:
        hierarchy = Hierarchy(*divmod(int(digits[:7], 16), LARGEST_AUTHORITY + 1))
        return Parts("hierarchical", _HIERARCHICAL, hierarchy, int(digits[7:9], 16), digits[9:])
    if address in _HIPV2:
        return Parts("hipv2", _HIPV2, None, int(digits[0], 16), digits[1:])
    if address in _HIPV1:
        return Parts("hipv1", _HIPV1, None, None, digits)
    return None


def derive_hierarchical(public_key: bytes, hierarchy: Hierarchy) -> IPv6Address:
    """RFC 9374 §3.5.2. Its HOST_ID is the bare key, with no curve label, as RFC 9886's examples show."""
    try:
        from Cryptodome.Hash import cSHAKE128
    except ImportError:
        raise HipError(
            "a hierarchical HIT needs cSHAKE128 from pycryptodomex; in a checkout: pip install '.[hhit]'"
        ) from None
    prefix = int(_HIERARCHICAL.network_address) >> 64
    head = (prefix | hierarchy.raa << 22 | hierarchy.hda << 8 | _EDDSA).to_bytes(8)
    return IPv6Address(head + cSHAKE128.new(head + public_key, custom=_CONTEXT_ID).read(8))
