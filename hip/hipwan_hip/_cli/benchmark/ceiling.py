"""What a responder's public-key operations cost on one core of this machine, with no HIP around them."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa

from ..._identity import PrivateIdentity
from ..._modp import ModpKey
from ..._suites import DhGroup

_CURVES = {DhGroup.P256: ec.SECP256R1(), DhGroup.P384: ec.SECP384R1(), DhGroup.P521: ec.SECP521R1()}
_MESSAGE = bytes(256)
_ROUNDS = 100
_LONGEST = 1.0

_Operation = Callable[[], object]


class Ceiling(NamedTuple):
    """Each is a median, in seconds."""

    diffie_hellman: float
    verify: float
    sign: float

    @property
    def per_second(self) -> float:
        return 1 / sum(self)


def measure_ceiling(group: DhGroup, initiator: PrivateIdentity, responder: PrivateIdentity) -> Ceiling:
    operations = (_agreeing(group), _signing(initiator)[1], _signing(responder)[0])
    rounds: list[list[float]] = []
    end = time.monotonic() + _LONGEST
    while len(rounds) < _ROUNDS and time.monotonic() < end:
        rounds.append([_time(each) for each in operations])
    return Ceiling(*map(statistics.median, zip(*rounds, strict=True)))


def _time(operation: _Operation) -> float:
    began = time.perf_counter()
    operation()
    return time.perf_counter() - began


def _agreeing(group: DhGroup) -> _Operation:
    if group not in _CURVES:
        return partial(ModpKey(group).agree, ModpKey(group).value)
    ours, theirs = (ec.generate_private_key(_CURVES[group]) for _ in range(2))
    return partial(ours.exchange, ec.ECDH(), theirs.public_key())


def _signing(identity: PrivateIdentity) -> tuple[_Operation, _Operation]:
    """Sign and verify, straight in `cryptography`, so that none of the library's own cost hides in them."""
    key = serialization.load_pem_private_key(identity.to_pem(), password=None)
    if isinstance(key, rsa.RSAPrivateKey):
        digest = hashes.SHA256()
        pss = padding.PSS(padding.MGF1(digest), digest.digest_size)
        sign = partial(key.sign, _MESSAGE, pss, digest)
        return sign, partial(key.public_key().verify, sign(), _MESSAGE, pss, digest)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    ecdsa = ec.ECDSA(hashes.SHA384())
    sign = partial(key.sign, _MESSAGE, ecdsa)
    return sign, partial(key.public_key().verify, sign(), _MESSAGE, ecdsa)
