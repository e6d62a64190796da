"""The messages between an agent and the owner of its keying. `peer` is a HIT throughout."""

from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address


@dataclass(frozen=True, kw_only=True)
class Protection:
    """What one end allows of a tunnel's keys, in the network file's words. An empty list allows all."""

    ciphers: tuple[str, ...] = ()
    """The best first."""
    dh_groups: tuple[str, ...] = ()
    identities: tuple[str, ...] = ()
    post_quantum: str = "prefer"
    rekey_interval_s: int = 3600
    rekey_volume: int = 256 * 10**9
    """Bytes in one direction."""
    impossible: bool = False
    """The intent leaves the two ends nothing in common, so no running keys are allowed."""


# From the agent.


@dataclass(frozen=True, kw_only=True)
class RunningSas:
    peer: IPv6Address
    inbound: tuple[int, ...] = ()
    outbound: int | None = None


@dataclass(frozen=True, kw_only=True)
class Grant:
    """The receiver owns this switch's keying from now on, and inherits these SAs."""

    epoch: int
    sas: tuple[RunningSas, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Terms:
    """It comes before all else about a peer, so that a new owner keys nothing on terms of its own."""

    peer: IPv6Address
    protection: Protection
    lacking: tuple[str, ...] = ()
    """Ciphers that the switch has found that it cannot use."""


@dataclass(frozen=True, kw_only=True)
class Dial:
    """Asks for a new base exchange."""

    peer: IPv6Address
    address: IPv4Address | IPv6Address
    port: int


@dataclass(frozen=True, kw_only=True)
class Rekey:
    """Asks for new keys, by the cheapest means. The peer was last found at this address."""

    peer: IPv6Address
    address: IPv4Address | IPv6Address
    port: int


@dataclass(frozen=True, kw_only=True)
class Moved:
    """This switch now sends from `own_address`, or without that, the peer's ESP comes from here."""

    peer: IPv6Address
    address: IPv4Address | IPv6Address
    port: int
    own_address: IPv4Address | IPv6Address | None = None


@dataclass(frozen=True, kw_only=True)
class HipReceived:
    packet: bytes
    address: IPv4Address | IPv6Address
    port: int


@dataclass(frozen=True, kw_only=True)
class SaUsed:
    """An inbound SA has carried its first authentic packet."""

    peer: IPv6Address
    spi: int


KeyingNews = Terms | Dial | Rekey | Moved | HipReceived | SaUsed


# From the owner.


@dataclass(frozen=True, kw_only=True)
class SendHip:
    """Sign this packet and send it."""

    packet: bytes
    address: IPv4Address | IPv6Address
    port: int


@dataclass(frozen=True, kw_only=True)
class InstallSa:
    peer: IPv6Address
    inbound: bool
    spi: int
    suite: int
    encryption_key: bytes = field(repr=False)
    authentication_key: bytes = field(repr=False)
    address: IPv4Address | IPv6Address
    port: int
    identity: str | None = None
    """This and the rest say what the keys of an outbound SA rest on."""
    dh_group: str | None = None
    post_quantum: bool = False
    awaits_post_quantum: bool = False


@dataclass(frozen=True, kw_only=True)
class RemoveInboundSa:
    peer: IPv6Address
    spi: int


@dataclass(frozen=True, kw_only=True)
class RemoveAllSas:
    peer: IPv6Address


@dataclass(frozen=True, kw_only=True)
class NoteMismatch:
    """The peer answers, but the two cannot agree."""

    peer: IPv6Address
    reason: str


Order = SendHip | InstallSa | RemoveInboundSa | RemoveAllSas | NoteMismatch


@dataclass(frozen=True, kw_only=True)
class Keying:
    """Orders to carry out in sequence, under the epoch of a `Grant`. One that fails ends the epoch."""

    epoch: int
    orders: tuple[Order, ...]
