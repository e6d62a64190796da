"""Host identities: key pairs, their encodings and their signatures (RFC 7401 §3, §5.2.9, §5.2.14)."""

import struct
from enum import StrEnum
from typing import Self

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes, PublicKeyTypes
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature, encode_dss_signature

from ._error import HipError
from ._hit import Hit, HitSuite, derive_hit
from ._points import decode_point, encode_point

_RSA, _ECDSA = 5, 7
_CURVES: dict[int, ec.EllipticCurve] = {1: ec.SECP256R1(), 2: ec.SECP384R1()}
_CURVE_LABELS = {curve.name: label for label, curve in _CURVES.items()}
_HOST_ID = struct.Struct("!HHH")  # HI length; DI type and length; algorithm

# RFC 7401 §5.2.9 asks for 112 bits of strength, and RFC 3110 §2 sets the upper limit.
_RSA_MIN_BITS, _RSA_MAX_BITS = 2048, 4096
_RSA_GENERATED_BITS = 3072


class KeyType(StrEnum):
    P384 = "p384"
    P256 = "p256"
    RSA = "rsa"


class PublicIdentity:
    """The public half of a host's key."""

    def __init__(self, key: PublicKeyTypes) -> None:
        if isinstance(key, ec.EllipticCurvePublicKey) and key.curve.name in _CURVE_LABELS:
            self._type = KeyType.P384 if key.key_size == 384 else KeyType.P256
            self._encoded = _CURVE_LABELS[key.curve.name].to_bytes(2) + encode_point(key)
        elif isinstance(key, rsa.RSAPublicKey):
            self._type = KeyType.RSA
            self._encoded = _encode_rsa(key)
        else:
            raise HipError("the key is of a kind that HIP does not use; use ECDSA P-384, ECDSA P-256 or RSA")
        self._key = key
        self._hit = derive_hit(suite_of(self), self._encoded)

    @classmethod
    def from_pem(cls, pem: bytes) -> Self:
        identity = cls(_load_public(pem))
        require_strength(identity)
        return identity

    def to_pem(self) -> bytes:
        return self._key.public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        )

    @property
    def hit(self) -> Hit:
        return self._hit

    @property
    def type(self) -> KeyType:
        return self._type

    def verify(self, signature: bytes, data: bytes) -> None:
        """Raise `HipError` unless the private half made `signature` over `data`."""
        digest = suite_of(self).hash
        if len(signature) != signature_size(self):
            raise HipError(f"the signature of {self._hit} has the wrong length")
        try:
            if isinstance(self._key, rsa.RSAPublicKey):
                # No RFC fixes the length of the salt, so any is taken.
                self._key.verify(signature, data, padding.PSS(padding.MGF1(digest), padding.PSS.AUTO), digest)
            else:
                half = len(signature) // 2
                r, s = int.from_bytes(signature[:half]), int.from_bytes(signature[half:])
                self._key.verify(encode_dss_signature(r, s), data, ec.ECDSA(digest))
        except InvalidSignature:
            raise HipError(f"the signature was not made by {self._hit}") from None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PublicIdentity) and self._encoded == other._encoded

    def __hash__(self) -> int:
        return hash(self._encoded)

    def __repr__(self) -> str:
        return f"<PublicIdentity {self._type} {self._hit}>"


class PrivateIdentity:
    """A host's key pair."""

    def __init__(self, key: PrivateKeyTypes) -> None:
        self._public = PublicIdentity(key.public_key())
        require_strength(self._public)
        assert isinstance(key, ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey)
        self._key = key

    @classmethod
    def generate(cls, key_type: KeyType = KeyType.P384) -> Self:
        match KeyType(key_type):
            case KeyType.P384:
                return cls(ec.generate_private_key(ec.SECP384R1()))
            case KeyType.P256:
                return cls(ec.generate_private_key(ec.SECP256R1()))
            case KeyType.RSA:
                return cls(rsa.generate_private_key(65537, _RSA_GENERATED_BITS))

    @classmethod
    def from_pem(cls, pem: bytes) -> Self:
        return cls(_load_private(pem))

    def to_pem(self) -> bytes:
        """The private key in PKCS #8, not encrypted."""
        return self._key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )

    @property
    def public(self) -> PublicIdentity:
        return self._public

    @property
    def hit(self) -> Hit:
        return self._public.hit

    def sign(self, data: bytes) -> bytes:
        """Sign with RSA-PSS and SHA-256, or with ECDSA and SHA-384 as r, then s (RFC 4754 §7)."""
        digest = suite_of(self._public).hash
        if isinstance(self._key, rsa.RSAPrivateKey):
            return self._key.sign(data, padding.PSS(padding.MGF1(digest), digest.digest_size), digest)
        r, s = decode_dss_signature(self._key.sign(data, ec.ECDSA(digest)))
        half = signature_size(self._public) // 2
        return r.to_bytes(half) + s.to_bytes(half)

    def __repr__(self) -> str:
        return f"<PrivateIdentity {self._public.type} {self.hit}>"


def suite_of(identity: PublicIdentity) -> HitSuite:
    return HitSuite.RSA if identity.type is KeyType.RSA else HitSuite.ECDSA


def algorithm_of(identity: PublicIdentity) -> int:
    """The number that HOST_ID and the signature parameters give this kind of key."""
    return _RSA if identity.type is KeyType.RSA else _ECDSA


def signature_size(identity: PublicIdentity) -> int:
    size = (identity._key.key_size + 7) // 8
    return size if identity.type is KeyType.RSA else 2 * size


def require_strength(identity: PublicIdentity) -> None:
    bits = identity._key.key_size
    if identity.type is KeyType.RSA and bits < _RSA_MIN_BITS:
        raise HipError(f"an RSA key of {bits} bits is too weak; use one of {_RSA_MIN_BITS} bits or more")


def hit_of_pem(pem: bytes) -> Hit:
    """The HIT of a public or private key, even of one too weak to use."""
    key = _load_private(pem).public_key() if b"PRIVATE KEY-----" in pem else _load_public(pem)
    return PublicIdentity(key).hit


def encode_host_id(identity: PublicIdentity) -> bytes:
    return _HOST_ID.pack(len(identity._encoded), 0, algorithm_of(identity)) + identity._encoded


def decode_host_id(contents: bytes) -> PublicIdentity:
    if len(contents) < _HOST_ID.size:
        raise HipError("HOST_ID is cut short")
    length, domain, algorithm = _HOST_ID.unpack_from(contents)
    if _HOST_ID.size + length + (domain & 0x0FFF) != len(contents):
        raise HipError("the lengths in HOST_ID do not add up")
    encoded = contents[_HOST_ID.size : _HOST_ID.size + length]
    if algorithm == _RSA:
        identity = PublicIdentity(_decode_rsa(encoded))
    elif algorithm == _ECDSA and (curve := _CURVES.get(int.from_bytes(encoded[:2]))):
        identity = PublicIdentity(decode_point(curve, encoded[2:]))
    else:
        raise HipError("HOST_ID holds a key that is not ECDSA P-384, ECDSA P-256 or RSA")
    # A second spelling of a key would give it a second HIT.
    if identity._encoded != encoded:
        raise HipError("the key in HOST_ID has leading zeros")
    return identity


def _encode_rsa(key: rsa.RSAPublicKey) -> bytes:
    """RFC 3110 §2."""
    numbers = key.public_numbers()
    if key.key_size > _RSA_MAX_BITS or numbers.e.bit_length() > 64:
        raise HipError(
            f"the RSA key is too large; use at most {_RSA_MAX_BITS} bits, and an exponent of at most 64"
        )
    exponent, modulus = (n.to_bytes((n.bit_length() + 7) // 8) for n in (numbers.e, numbers.n))
    return bytes([len(exponent)]) + exponent + modulus


def _decode_rsa(encoded: bytes) -> rsa.RSAPublicKey:
    split = 1 + int.from_bytes(encoded[:1])
    try:
        return rsa.RSAPublicNumbers(
            int.from_bytes(encoded[1:split]), int.from_bytes(encoded[split:])
        ).public_key()
    except ValueError:
        raise HipError("the RSA key in HOST_ID is not valid") from None


def _load_public(pem: bytes) -> PublicKeyTypes:
    try:
        return serialization.load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        raise HipError("this is not a public key in PEM form; `hipwan-hip keygen` makes a key") from None


def _load_private(pem: bytes) -> PrivateKeyTypes:
    try:
        return serialization.load_pem_private_key(pem, password=None)
    except TypeError:
        raise HipError("the private key has a password; remove it with `openssl pkey`") from None
    except (ValueError, UnsupportedAlgorithm):
        raise HipError("this is not a private key in PEM form; `hipwan-hip keygen` makes one") from None
