"""The intent with defaults filled in and every reference checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from ipaddress import IPv4Address, IPv4Interface, IPv4Network, IPv6Address, IPv6Interface, IPv6Network
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator

from hipwan_hip import EspCipher, KeyType, PostQuantum

# Revisions are stored as JSON, and pydantic has no form for a range.
_Span = Annotated[
    range, PlainValidator(lambda ends: range(*ends)), PlainSerializer(lambda span: (span.start, span.stop))
]


class Role(StrEnum):
    HUB = "hub"
    SPOKE = "spoke"


class Verdict(StrEnum):
    ALLOW = "allow"
    DENY = "deny"


@dataclass(frozen=True, kw_only=True)
class HubEndpoint:
    host: str
    """A DNS name or an address, which has no brackets."""
    port: int = 10500

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True, kw_only=True)
class Management:
    network: str
    address: IPv4Interface | IPv6Interface


@dataclass(frozen=True, kw_only=True)
class Switch:
    name: str
    role: Role = Role.SPOKE
    endpoint: HubEndpoint | None = None
    hubs: tuple[str, ...] = ()
    """The hubs that a spoke asks for, primary first. Empty leaves the choice to the controller."""
    description: str = ""
    edge_keying: bool = False
    metered: bool = False
    detection_ms: int | None = None
    """How long a tunnel is silent before it counts as dead. None leaves that to the controller."""
    hold_down_ms: int = 5000
    management: Management | None = None
    ciphers: tuple[EspCipher, ...] = ()
    """The best first. Empty allows all, as it does in the next two."""
    dh_groups: tuple[str, ...] = ()
    identities: tuple[KeyType, ...] = ()
    """The kinds of key that its peers may have."""
    post_quantum: PostQuantum = PostQuantum.PREFER
    rekey_interval_s: int = 3600
    rekey_volume: int = 256 * 10**9
    """Bytes in one direction."""
    keepalive_ms: int = 20_000
    """The longest that one of its tunnels is silent."""


@dataclass(frozen=True, kw_only=True)
class MacPattern:
    """Two 48-bit numbers. `address` has no bit that `mask` lacks, and the default matches anything."""

    address: int = 0
    mask: int = 0


@dataclass(frozen=True, kw_only=True)
class MacRule:
    action: Verdict
    src: MacPattern = MacPattern()
    dst: MacPattern = MacPattern()
    both_ways: bool = False
    ethertype: int | None = None
    vlan: int | None = None
    """The VLAN that a trunk carries through, or 0 for the network's untagged frames."""


@dataclass(frozen=True, kw_only=True)
class MacAcl:
    default: Verdict = Verdict.ALLOW
    rules: tuple[MacRule, ...] = ()


@dataclass(frozen=True, kw_only=True)
class IpRule:
    """It matches a connection by its first packet, and then holds in both directions. Empty means any."""

    action: Verdict
    src: tuple[IPv4Network | IPv6Network, ...] = ()
    dst: tuple[IPv4Network | IPv6Network, ...] = ()
    both_ways: bool = False
    """Either side may open the connection."""
    protocols: tuple[int, ...] = ()
    """IP protocol numbers. 1 stands for ICMPv6 too, and 58 for that alone."""
    ports: tuple[_Span, ...] = ()
    """Destination ports. A rule with ports has no protocols but TCP and UDP."""
    source_ports: tuple[_Span, ...] = ()


@dataclass(frozen=True, kw_only=True)
class IpAcl:
    default: Verdict = Verdict.ALLOW
    rules: tuple[IpRule, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Route:
    to: IPv4Network | IPv6Network
    via: IPv4Address | IPv6Address
    preference: int = 100
    """Of the ports that offer one prefix, that with the lowest is used while it can be reached."""


@dataclass(frozen=True, kw_only=True)
class Redundancy:
    group: str
    rank: int
    """0 is the most preferred."""


@dataclass(frozen=True, kw_only=True)
class Port:
    """It takes untagged frames, or those of `vlan` with the tag removed, or those of `trunk` with it kept."""

    switch: str
    interface: str
    vlan: int | None = None
    trunk: tuple[int, ...] = ()
    rate_limit: int | None = None
    """Bits a second."""
    broadcast_limit: int | None = None
    """Frames a second, multicast included."""
    mac_limit: int = 16384
    mac_acl: MacAcl | None = None
    redundancy: Redundancy | None = None
    gateways: tuple[IPv4Interface | IPv6Interface, ...] = ()
    """The switch's addresses on this LAN. A port of a routed network has some, and no other port has."""
    routes: tuple[Route, ...] = ()
    preference: int = Route.preference
    """That of the gateways' subnets. Within a redundancy group, rank breaks a tie."""
    router_advertisements: bool = False


@dataclass(frozen=True, kw_only=True)
class Network:
    name: str
    ports: tuple[Port, ...] = ()
    description: str = ""
    mesh: bool = False
    mac_acl: MacAcl | None = None
    ageing_s: int = 300
    local_dhcp: bool = False
    drop_bpdus: bool = False
    isolate_spokes: bool = False
    routed: bool = False
    ip_acl: IpAcl | None = None


@dataclass(frozen=True, kw_only=True)
class Party:
    """One side of a firewall rule: a switch by name, by HIT, or with neither, any switch."""

    name: str | None = None
    hit: IPv6Address | None = None


@dataclass(frozen=True, kw_only=True)
class FirewallRule:
    """A tunnel has no direction, so neither has a rule."""

    action: Verdict
    a: Party
    b: Party


@dataclass(frozen=True, kw_only=True)
class Firewall:
    default: Verdict = Verdict.ALLOW
    rules: tuple[FirewallRule, ...] = ()


@dataclass(frozen=True, kw_only=True)
class TokenPorts:
    """The two interfaces between which a switch is a gateway for flow tokens."""

    outside: str
    inside: str


@dataclass(frozen=True, kw_only=True)
class ProtectedService:
    name: str
    gateway: str
    addresses: tuple[IPv4Network | IPv6Network, ...]
    protocols: tuple[int, ...] = ()
    """Empty means any, as it does for the ports."""
    ports: tuple[_Span, ...] = ()
    users: tuple[str, ...] = ()
    description: str = ""


@dataclass(frozen=True, kw_only=True)
class Tokens:
    gateways: Mapping[str, TokenPorts] = field(default_factory=dict)
    """By switch."""
    services: Mapping[str, ProtectedService] = field(default_factory=dict)
    key_lifetime_s: int = 12 * 3600


@dataclass(frozen=True, kw_only=True)
class Intent:
    switches: Mapping[str, Switch] = field(default_factory=dict)
    networks: Mapping[str, Network] = field(default_factory=dict)
    firewall: Firewall = Firewall()
    tokens: Tokens = field(default_factory=Tokens)
