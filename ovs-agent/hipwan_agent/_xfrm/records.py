"""SAs and policies as values. Every SA is ESP in UDP, in BEET mode, with 64-bit sequence numbers."""

from dataclasses import dataclass, field
from enum import IntEnum
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network

from hipwan_hip import Endpoint

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network


class Direction(IntEnum):
    IN = 0
    OUT = 1


@dataclass(frozen=True)
class Selector:
    """UDP from one network to a port in another. In a BEET SA, these are the inner addresses."""

    source: Network
    destination: Network
    port: int


@dataclass(frozen=True)
class Aead:
    algorithm: str
    """The kernel's name for it."""
    key: bytes = field(repr=False)
    icv_bits: int


@dataclass(frozen=True)
class EncryptThenMac:
    cipher: str
    cipher_key: bytes = field(repr=False)
    mac: str
    mac_key: bytes = field(repr=False)
    icv_bits: int


Transform = Aead | EncryptThenMac


@dataclass(frozen=True, kw_only=True)
class Sa:
    """An SA without its key. The kernel tells SAs apart by destination address and SPI."""

    spi: int
    reqid: int
    source: Endpoint
    destination: Endpoint
    selector: Selector


@dataclass(frozen=True, kw_only=True)
class SaUsage:
    packets: int
    bytes: int
    replayed: int
    unauthentic: int


@dataclass(frozen=True, kw_only=True)
class Template:
    """The SAs that a policy demands. An SPI of zero, and an unspecified address, stand for any."""

    reqid: int
    spi: int = 0
    source: Address = field(default=IPv4Address(0))
    destination: Address = field(default=IPv4Address(0))


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The kernel tells policies apart by direction and selector."""

    direction: Direction
    selector: Selector
    priority: int
    """Of the policies that match a packet, the one with the lowest number applies."""
    template: Template | None
    """With none, the policy blocks."""
