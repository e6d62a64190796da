"""The addresses that `serve` listens on and hands out."""

import re
import socket
from ipaddress import ip_address

import click

_DNS_NAME = re.compile(r"(?=.{1,253}$)([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*(?!\d+$)[a-z0-9-]{1,63}")
_HOST_AND_PORT = re.compile(r"(?:\[(?P<ipv6>.*)\]|(?P<host>[^:]*))(?::(?P<port>[0-9]{1,5}))?")
_SCOPE_GLOBAL = 0

EVERYWHERE = "0.0.0.0"


def advertised_name(text: str) -> str:
    try:
        address = ip_address(text)
    except ValueError:
        name = text.lower().removesuffix(".")
        if _DNS_NAME.fullmatch(name):
            return name
        raise click.BadParameter(
            f"{text!r} is not a DNS name or an IP address; leave out any port."
        ) from None
    if address.is_unspecified or address.is_multicast:
        raise click.BadParameter(f"no switch can reach the controller at {text}.")
    return str(address)


def listening_host(text: str) -> str:
    try:
        return str(ip_address("127.0.0.1" if text == "localhost" else text))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not an IP address.") from None


def listening_address(text: str) -> tuple[str, int | None]:
    """HOST, HOST:PORT, [IPV6]:PORT or :PORT."""
    match = _HOST_AND_PORT.fullmatch(f":{text}" if text.isdecimal() else text)
    if not match:
        return listening_host(text), None
    port = int(match["port"]) if match["port"] else None
    if port is not None and port > 65535:
        raise click.BadParameter(f"there is no port {port}.")
    return listening_host(match["ipv6"] or match["host"] or EVERYWHERE), port


def reach_locally(host: str) -> str:
    return "127.0.0.1" if ip_address(host).is_unspecified else host


def own_names(web_host: str) -> tuple[str, ...]:
    """A guess at how switches reach this machine, for when the operator has not said."""
    if not ip_address(web_host).is_unspecified:
        return (web_host,)
    from pyroute2 import IPRoute

    with IPRoute() as netlink:
        addresses = tuple(
            entry.get_attr("IFA_LOCAL")
            for entry in netlink.get_addr(family=socket.AF_INET)
            if entry["scope"] == _SCOPE_GLOBAL
        )
    return addresses or ("127.0.0.1",)
