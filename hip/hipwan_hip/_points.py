"""Points on the NIST curves as HIP writes them: x, then y, with no format byte (RFC 5903 §7)."""

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from ._error import HipError

_UNCOMPRESSED = b"\x04"


def encode_point(key: ec.EllipticCurvePublicKey) -> bytes:
    return key.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint).removeprefix(_UNCOMPRESSED)


def decode_point(curve: ec.EllipticCurve, point: bytes) -> ec.EllipticCurvePublicKey:
    try:
        return ec.EllipticCurvePublicKey.from_encoded_point(curve, _UNCOMPRESSED + point)
    except ValueError:
        raise HipError(f"the public value is not a point on {curve.name}") from None
