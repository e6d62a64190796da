"""Bearer secrets, of which the store keeps only a digest."""

import hashlib
import secrets


def new_secret() -> str:
    return secrets.token_urlsafe(32)


def digest(secret: str) -> str:
    """With 256 random bits there is nothing to guess, so the hash needs neither salt nor slowness."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
