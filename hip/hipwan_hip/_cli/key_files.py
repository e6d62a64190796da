"""Reading and writing the files that hold keys."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from .._error import HipError
from .._identity import PrivateIdentity
from .eddsa import read_eddsa

_Loaded = TypeVar("_Loaded")

_LARGEST_KEY_FILE = 1 << 16


def create(path: Path, contents: bytes) -> None:
    try:
        _create_private(path, contents)
    except FileExistsError:
        raise HipError(f"{path} exists, and a key is never overwritten; name another file") from None
    except OSError as error:
        raise HipError(f"cannot write {path}: {error.strerror}; name a file that you may create") from None


def load(path: Path, decode: Callable[[bytes], _Loaded]) -> _Loaded:
    try:
        with path.open("rb") as file:
            return decode(file.read(_LARGEST_KEY_FILE))
    except OSError as error:
        raise HipError(f"cannot read {path}: {error.strerror}; `hipwan-hip keygen` makes a key") from None
    except HipError as error:
        raise HipError(f"{path}: {error}") from None


def load_identity(path: Path) -> PrivateIdentity:
    return load(path, _decode_identity)


def _decode_identity(pem: bytes) -> PrivateIdentity:
    try:
        return PrivateIdentity.from_pem(pem)
    except HipError:
        if read_eddsa(pem):
            raise HipError(
                "an Ed25519 key has a hierarchical HIT, but runs no exchanges; "
                "use a key from `hipwan-hip keygen --type p384`, p256 or rsa"
            ) from None
        raise


def _create_private(path: Path, contents: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(contents)
            file.flush()
            os.fsync(descriptor)
    except OSError:
        path.unlink()
        raise
