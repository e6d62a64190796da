"""The other end of a connection: its address, and the segments that are sure to reach it."""

from ipaddress import IPv4Address, IPv6Address, ip_address

SAFE_MSS = 1220
"""Fits a path of 1,280 bytes, so that a switch behind a narrow link needs no ICMP to reach its controller."""


def plain_address(given: str | IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """A socket for both families shows an IPv4 client as ::ffff:192.0.2.1, and may add a zone to others."""
    address = ip_address(given)
    if isinstance(address, IPv6Address):
        return address.ipv4_mapped or IPv6Address(address.packed)
    return address
