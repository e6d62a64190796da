"""The addresses that `serve` listens on and hands out."""

import re
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address

import click

_DNS_NAME = re.compile(r"(?=.{1,253}$)([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*(?!\d+$)[a-z0-9-]{1,63}")
_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>.*)\]|(?P<host>[^:]*))(?::(?P<port>[0-9]{1,5}))?")
_SCOPE_GLOBAL = 0
# IFA_F_TEMPORARY, IFA_F_DADFAILED and IFA_F_DEPRECATED. A switch keeps the address in its token for good.
_FLEETING = 0x01 | 0x08 | 0x20
_DISCARD = 9


def advertised_name(text: str) -> str:
    try:
        address = _address(text)
    except ValueError:
        name = text.lower().removesuffix(".")
        if _DNS_NAME.fullmatch(name):
            return name
        raise click.BadParameter(
            f"{text!r} is not a DNS name or an IP address; leave out any port."
        ) from None
    if address.is_unspecified or address.is_multicast or "%" in text:
        raise click.BadParameter(f"no switch can reach the controller at {text}.")
    return str(address)


def listening_host(text: str) -> str:
    try:
        address = _address("127.0.0.1" if text == "localhost" else text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not an IP address.") from None
    if address.version == 6 and not socket.has_dualstack_ipv6():
        raise click.BadParameter(f"this machine has no IPv6, so nothing can listen at {text}.")
    return str(address)


def listening_address(text: str) -> tuple[str, int | None]:
    """HOST, HOST:PORT, [IPV6]:PORT or :PORT."""
    match = _HOST_AND_PORT.fullmatch(f":{text}" if text.isdecimal() else text)
    if not match:
        return listening_host(text), None
    port = int(match["port"]) if match["port"] else None
    if port is not None and port > 65535:
        raise click.BadParameter(f"there is no port {port}.")
    return listening_host(match["ipv6"] or match["host"] or everywhere()), port


def everywhere() -> str:
    return "::" if socket.has_dualstack_ipv6() else "0.0.0.0"


def reach_locally(host: str) -> str:
    if not ip_address(host).is_unspecified:
        return host
    return "::1" if host == "::" and not _has_ipv4_loopback() else "127.0.0.1"


def own_names(web_host: str, switch_host: str) -> tuple[str, ...]:
    """A guess at how switches reach this machine, for when the operator has not said. IPv4 comes first."""
    if not ip_address(web_host).is_unspecified:
        return (web_host,)
    from pyroute2 import IPRoute

    with IPRoute() as netlink:
        entries = [entry for entry in netlink.get_addr() if entry["scope"] == _SCOPE_GLOBAL]
    addresses = [entry.get_attr("IFA_LOCAL") for entry in entries if entry["family"] == socket.AF_INET]
    if web_host == "::" and ":" in switch_host:
        addresses += (
            # Only an address with a peer has IFA_LOCAL, and IFA_ADDRESS is then the peer's.
            entry.get_attr("IFA_LOCAL") or entry.get_attr("IFA_ADDRESS")
            for entry in entries
            if entry["family"] == socket.AF_INET6 and not entry["flags"] & _FLEETING
        )
    return tuple(addresses) or (reach_locally(web_host),)


def _address(text: str) -> IPv4Address | IPv6Address:
    """IPv6 may be in brackets, as in a URL. Raises ValueError."""
    address = IPv6Address(text[1:-1]) if text.startswith("[") and text.endswith("]") else ip_address(text)
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _has_ipv4_loopback() -> bool:
    # A bind would not tell: the kernel allows any while the machine has no IPv4 address at all.
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            probe.connect(("127.0.0.1", _DISCARD))
    except OSError:
        return False
    return True
