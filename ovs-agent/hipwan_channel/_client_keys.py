"""The keys with which flow tokens are made, and what a gateway needs to check them.

A client key is derived from its gateway's secret, the user's number and a nonce, all but the first of which
travel in each token. The nonce begins with the key's expiry, so that cannot be changed either.
"""

import hmac
import struct
from dataclasses import dataclass, field

from hipwan_channel._services import Service

KEY_SLOT_BITS = 12
MAX_USER_NUMBER = (1 << 32 - KEY_SLOT_BITS) - 1

_HOLDER = struct.Struct("!II8s")


@dataclass(frozen=True, kw_only=True)
class KeyHolder:
    """The public part of a client key."""

    user: int
    expires: int
    """In seconds since 1970. With `serial`, it makes the nonce."""
    serial: bytes

    SIZE = _HOLDER.size

    def __post_init__(self) -> None:
        if not (0 <= self.user < 1 << 32 and 0 <= self.expires < 1 << 32 and len(self.serial) == 8):
            raise ValueError("the user's number or the nonce is out of range")

    @classmethod
    def unpack(cls, data: bytes) -> "KeyHolder":
        user, expires, serial = _HOLDER.unpack_from(data)
        return cls(user=user, expires=expires, serial=serial)

    def pack(self) -> bytes:
        return _HOLDER.pack(self.user, self.expires, self.serial)

    @property
    def mark(self) -> int:
        """What connection tracking keeps of the key. No two stored keys share one."""
        return self.user << KEY_SLOT_BITS | int.from_bytes(self.serial) % (1 << KEY_SLOT_BITS)

    def key(self, gateway_secret: bytes) -> bytes:
        return hmac.digest(gateway_secret, b"hipwan client key" + self.pack(), "sha256")


@dataclass(frozen=True, kw_only=True)
class GatewayKey:
    gateway: str
    key: bytes = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class ClientKey:
    """The file that a user gets for signing in."""

    format: int = 1
    user: str
    holder: KeyHolder
    keys: tuple[GatewayKey, ...]
    services: tuple[Service, ...]
    """Those that the user may reach."""
    chosen: tuple[str, ...] | None = None
    """The names of those that the user wants tokens sent to. None if they have not said."""


@dataclass(frozen=True, kw_only=True)
class TokenUser:
    name: str
    number: int


@dataclass(frozen=True, kw_only=True)
class Permit:
    service: Service
    users: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class TokenGateway:
    secret: bytes = field(repr=False)
    permits: tuple[Permit, ...] = ()
    users: tuple[TokenUser, ...] = ()
    revoked: tuple[int, ...] = ()
    """The marks of keys."""
