"""The address of the other end of a connection."""

from ipaddress import IPv4Address, IPv6Address, ip_address


def plain_address(given: str | IPv4Address | IPv6Address) -> IPv4Address | IPv6Address:
    """A socket for both families shows an IPv4 client as ::ffff:192.0.2.1, and may add a zone to others."""
    address = ip_address(given)
    if isinstance(address, IPv6Address):
        return address.ipv4_mapped or IPv6Address(address.packed)
    return address
