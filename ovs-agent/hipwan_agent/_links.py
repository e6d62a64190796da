"""The switch's own network interfaces. pyroute2 blocks, and must not be called on an asyncio loop."""

import errno
import os
import re
import socket
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Interface, IPv6Address, IPv6Interface, ip_address, ip_interface
from pathlib import Path
from typing import Any

from pyroute2.iproute import IPRoute
from pyroute2.netlink.exceptions import NetlinkError

Address = IPv4Interface | IPv6Interface

_SYSCTL = Path("/proc/sys/net")
_ANSWER_NO_ARP = "8"
_SILENCE = (
    ("ipv6", "disable_ipv6", "1"),
    ("ipv4", "forwarding", "0"),
    ("ipv4", "arp_ignore", _ANSWER_NO_ARP),
    # On an interface with no address, the reverse-path filter refuses every packet.
    ("ipv4", "rp_filter", "1"),
)
# Answer for the interface's own address alone, and route nothing between the overlay and the WAN.
_HOST_ONLY = (("ipv4", "forwarding", "0"), ("ipv4", "arp_ignore", "1"), ("ipv6", "accept_ra", "0"))
_IFF_UP, _IFF_LOOPBACK = 1, 8
_IFA_F_PERMANENT = 0x80
_SCOPE_UNIVERSE = 0
_BY_RA = 9


@dataclass(frozen=True)
class Link:
    index: int
    up: bool
    addresses: tuple[Address, ...]
    in_use: str | None
    """What the switch itself uses this interface for, if anything."""
    is_uplink: bool
    """The switch's own traffic leaves by it, so it is certainly a WAN."""
    mac: str = ""


def survey(ways: Mapping[int, str] | None = None) -> Mapping[str, Link]:
    """`ways` names, by interface index, something that the switch must go on reaching over it."""
    with _netlink() as netlink:
        links = {link["index"]: link for link in netlink.get_links()}
        listed = [address for address in netlink.get_addr() if _is_assigned(address)]
        defaults = list(netlink.get_default_routes(family=socket.AF_INET))
        # Any LAN may have a router that advertises itself.
        ipv6 = netlink.get_default_routes(family=socket.AF_INET6)
        defaults += (
            route for route in ipv6 if route["family"] == socket.AF_INET6 and route["proto"] != _BY_RA
        )
    names = {index: link.get_attr("IFLA_IFNAME") for index, link in links.items()}
    addresses: dict[int, list[Address]] = defaultdict(list)
    for address in listed:
        text = address.get_attr("IFA_LOCAL") or address.get_attr("IFA_ADDRESS")
        addresses[address["index"]].append(ip_interface(f"{text}/{address['prefixlen']}"))

    uplinks = {
        index: f"it is the WAN: the route to {what} leads over it" for index, what in (ways or {}).items()
    }
    uplinks |= {
        route.get_attr("RTA_OIF"): "it is the WAN: the default route leads over it" for route in defaults
    }
    pppoe = _under_pppoe()
    uplinks |= {index: "it is the WAN: PPPoE runs over it" for index, name in names.items() if name in pppoe}
    uses = {
        index: f"it has the address {own[0].ip}, so it may be the WAN" for index, own in addresses.items()
    }
    for index, link in links.items():
        if link["flags"] & _IFF_LOOPBACK:
            uses[index] = "it is the loopback interface"
        if (master := names.get(link.get_attr("IFLA_MASTER"))) not in (None, "ovs-system"):
            uses.setdefault(index, f"it is a member of {master}")
        if (
            link.get_attr("IFLA_LINK")
            and link.get_attr("IFLA_LINK_NETNSID") is None
            and _kind(link) != "veth"
        ):
            for reasons in (reasons for reasons in (uplinks, uses) if index in reasons):
                reasons.setdefault(
                    link.get_attr("IFLA_LINK"), f"{names[index]} runs over it, and {reasons[index]}"
                )
    return {
        names[index]: Link(
            index,
            bool(link["flags"] & _IFF_UP),
            tuple(addresses[index]),
            uplinks.get(index) or uses.get(index),
            index in uplinks,
            link.get_attr("IFLA_ADDRESS") or "",
        )
        for index, link in links.items()
    }


def bring_up(link: Link) -> None:
    with _netlink() as netlink:
        netlink.link("set", index=link.index, state="up")


def delete(link: Link) -> bool:
    """Return False if it has gone already, or is of a kind that cannot be deleted."""
    try:
        with _netlink() as netlink:
            netlink.link("del", index=link.index)
    except OSError as error:
        if error.errno not in (errno.ENODEV, errno.EOPNOTSUPP):
            raise
        return False
    return True


def assign(interface: str, link: Link, address: Address) -> None:
    """Make this the only address of an interface that belongs to the agent."""
    _set(interface, _HOST_ONLY)
    if link.addresses == (address,):
        return
    with _netlink() as netlink:
        for old in link.addresses:
            netlink.addr("del", index=link.index, address=str(old.ip), prefixlen=old.network.prefixlen)
        netlink.addr(
            "replace", index=link.index, address=str(address.ip), prefixlen=address.network.prefixlen
        )


def silence(interface: str) -> None:
    """Keep the switch's own IP stack from talking on an interface, or answering or routing what it hears.

    Open vSwitch's netdev datapath only takes a copy of each frame, and the stack gets the original.
    """
    _set(interface, _SILENCE)


def release(interface: str) -> bool:
    """Undo `silence`, by giving the interface the settings that a new one would have. Say if it was so."""
    try:
        if (_SYSCTL / "ipv4/conf" / interface / "arp_ignore").read_text().strip() != _ANSWER_NO_ARP:
            return False
    except FileNotFoundError:
        return False
    for family, setting, _ in _SILENCE:
        with suppress(FileNotFoundError):
            settings = _SYSCTL / family / "conf"
            (settings / interface / setting).write_text((settings / "default" / setting).read_text())
    return True


def name_servers() -> Iterator[IPv4Address | IPv6Address]:
    with suppress(OSError):
        for text in re.findall(r"(?m)^nameserver\s+(\S+)", Path("/etc/resolv.conf").read_text()):
            with suppress(ValueError):
                yield ip_address(text)


@contextmanager
def _netlink() -> Iterator[Any]:
    try:
        with IPRoute() as netlink:
            yield netlink
    except NetlinkError as error:
        raise OSError(error.code, os.strerror(error.code)) from error


def _set(interface: str, settings: tuple[tuple[str, str, str], ...]) -> None:
    for family, setting, value in settings:
        # An interface may have gone, or have no IPv6.
        with suppress(FileNotFoundError):
            (_SYSCTL / family / "conf" / interface / setting).write_text(value)


def _is_assigned(address: Any) -> bool:
    # An IPv6 address that a router advertisement left behind says nothing about what the port is for.
    deliberate = address["family"] == socket.AF_INET or address["flags"] & _IFA_F_PERMANENT
    return bool(address["scope"] == _SCOPE_UNIVERSE and deliberate)


def _kind(link: Any) -> object:
    return link.get_nested("IFLA_LINKINFO", "IFLA_INFO_KIND")


def _under_pppoe() -> set[str]:
    try:
        return {line.split()[-1] for line in Path("/proc/net/pppoe").read_text().splitlines()[1:]}
    except FileNotFoundError:
        return set()
