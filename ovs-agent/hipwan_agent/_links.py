"""The switch's own network interfaces."""

import socket
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pyroute2 import IPRoute

_SYSCTL = Path("/proc/sys/net")
_SILENCE = (
    ("ipv6", "disable_ipv6", "1"),
    ("ipv4", "forwarding", "0"),
    ("ipv4", "arp_ignore", "8"),
    # On an interface with no address, the reverse-path filter refuses every packet.
    ("ipv4", "rp_filter", "1"),
)
_IFF_UP = 1
_IFA_F_PERMANENT = 0x80
_SCOPE_UNIVERSE = 0


@dataclass(frozen=True)
class Link:
    index: int
    up: bool
    in_use: str | None
    """What the switch itself uses this interface for, if anything."""


def survey() -> Mapping[str, Link]:
    """Read every interface. This blocks, and pyroute2 must not be called on an asyncio loop."""
    with IPRoute() as netlink:
        links = {link["index"]: link for link in netlink.get_links()}
        addresses = [a for a in netlink.get_addr() if a["scope"] == _SCOPE_UNIVERSE]
    names = {index: link.get_attr("IFLA_IFNAME") for index, link in links.items()}
    uses: dict[int, str] = {}
    for index, link in links.items():
        if (master := names.get(link.get_attr("IFLA_MASTER"))) not in (None, "ovs-system"):
            uses[index] = f"it is a member of {master}"
    for address in addresses:
        link = links.get(address["index"])
        text = address.get_attr("IFA_LOCAL") or address.get_attr("IFA_ADDRESS")
        # An IPv6 address that a router advertisement left behind says nothing about what the port is for.
        if link is None or (address["family"] == socket.AF_INET6 and not address["flags"] & _IFA_F_PERMANENT):
            continue
        uses[address["index"]] = f"it has the address {text}, so it may be the WAN"
        if link.get_attr("IFLA_LINK") and link.get_attr("IFLA_LINK_NETNSID") is None:
            uses.setdefault(link.get_attr("IFLA_LINK"), f"{names[address['index']]} ({text}) runs over it")
    return {names[i]: Link(i, bool(link["flags"] & _IFF_UP), uses.get(i)) for i, link in links.items()}


def bring_up(link: Link) -> None:
    with IPRoute() as netlink:
        netlink.link("set", index=link.index, state="up")


def silence(interface: str) -> None:
    """Keep the switch's own IP stack from talking on an interface, or answering or routing what it hears.

    Open vSwitch's netdev datapath only takes a copy of each frame, and the stack gets the original.
    """
    for family, setting, value in _SILENCE:
        if (_SYSCTL / family).exists():
            (_SYSCTL / family / "conf" / interface / setting).write_text(value)
