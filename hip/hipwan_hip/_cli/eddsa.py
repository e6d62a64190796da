"""Ed25519 keys in files. They have hierarchical HITs, and run no exchanges."""

import re
from dataclasses import dataclass

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from .orchids import LARGEST_AUTHORITY, Hierarchy

# PKCS #8 has no place for the hierarchy, and readers of PEM pass over text outside its block.
_NOTE = re.compile(rb"^RAA (\d{1,5}), HDA (\d{1,5})\r?$", re.MULTILINE)


@dataclass(frozen=True)
class EddsaKey:
    public: bytes
    hierarchy: Hierarchy | None
    """As the file notes it."""


def generate_eddsa(hierarchy: Hierarchy) -> tuple[bytes, bytes]:
    """The public key, and the contents of the private key's file."""
    key = Ed25519PrivateKey.generate()
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return key.public_key().public_bytes_raw(), pem + b"RAA %d, HDA %d\n" % hierarchy


def read_eddsa(pem: bytes) -> EddsaKey | None:
    """None if this is anything but a public or private Ed25519 key."""
    try:
        if b"PRIVATE KEY-----" in pem:
            key = serialization.load_pem_private_key(pem, password=None).public_key()
        else:
            key = serialization.load_pem_public_key(pem)
    except (TypeError, ValueError, UnsupportedAlgorithm):
        return None
    if not isinstance(key, Ed25519PublicKey):
        return None
    note = _NOTE.search(pem)
    noted = Hierarchy(int(note[1]), int(note[2])) if note else None
    return EddsaKey(key.public_bytes_raw(), noted if noted and max(noted) <= LARGEST_AUTHORITY else None)
