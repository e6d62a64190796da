"""IPv4 and IPv6 as flows name them, so that one piece of code can serve both."""

from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_network

from hipwan_channel import NAMELESS_IPV4, NAMELESS_IPV6, PortRange
from hipwan_controller._pipeline.flows import Match, match

Address = IPv4Address | IPv6Address
Prefix = IPv4Network | IPv6Network

ICMP, TCP, UDP = 1, 6, 17


@dataclass(frozen=True, kw_only=True)
class Family:
    version: int
    ethertype: int
    src: str
    dst: str
    first_src: str
    """The source of the first packet of this one's connection."""
    first_dst: str
    icmp_protocol: int
    gateways_icmp: tuple[int, ...]
    """The types that a gateway sends beyond its own LAN: errors, and the echo reply."""
    nameless: Address
    martians: tuple[Prefix, ...]
    """No packet from or to these is routed."""

    @property
    def any(self) -> Match:
        return match(eth_type=self.ethertype)

    def icmp(self, kind: int) -> Match:
        return self.any | match({f"icmpv{self.version}_type": kind}, ip_proto=self.icmp_protocol)

    def within(self, field: str, where: Prefix | Address) -> Match:
        prefix = ip_network(where)
        if not prefix.prefixlen:
            return self.any
        address = str(prefix.network_address)
        exact = prefix.prefixlen == prefix.max_prefixlen
        return self.any | match({field: address if exact else (address, str(prefix.netmask))})


V4 = Family(
    version=4,
    ethertype=0x0800,
    src="ipv4_src",
    dst="ipv4_dst",
    first_src="ct_nw_src",
    first_dst="ct_nw_dst",
    icmp_protocol=ICMP,
    gateways_icmp=(0, 3, 11),
    nameless=NAMELESS_IPV4,
    martians=tuple(
        map(IPv4Network, ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/4", "255.255.255.255"))
    ),
)
V6 = Family(
    version=6,
    ethertype=0x86DD,
    src="ipv6_src",
    dst="ipv6_dst",
    first_src="ct_ipv6_src",
    first_dst="ct_ipv6_dst",
    icmp_protocol=58,
    gateways_icmp=(1, 2, 3, 129),
    nameless=NAMELESS_IPV6,
    martians=tuple(map(IPv6Network, ("::/80", "fe80::/10", "ff00::/8"))),
)
FAMILIES = (V4, V6)


def family_of(where: Prefix | Address) -> Family:
    return V4 if where.version == 4 else V6


def coming_from(where: Prefix | Address) -> Match:
    return family_of(where).within(family_of(where).src, where)


def going_to(where: Prefix | Address) -> Match:
    return family_of(where).within(family_of(where).dst, where)


def port_masks(field: str, ranges: Iterable[PortRange]) -> list[Match]:
    """Without ranges, any port matches."""
    return [
        match({field: first if mask == 0xFFFF else (first, mask)}) if mask else match()
        for ports in ranges
        for first, mask in ports.masks()
    ] or [match()]
