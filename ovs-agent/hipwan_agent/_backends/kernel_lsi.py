"""The dummy device that has this switch's LSI, and the route to all the others.

What is routed there and not taken by a policy goes nowhere, so the route alone keeps VXLAN off the WAN.
"""

import os
import socket
from ipaddress import IPv4Address, IPv4Network

from pyroute2.iproute import IPRoute
from pyroute2.netlink.exceptions import NetlinkError

from hipwan_agent._links import silence

DEVICE = "hipwan-lsi"
LSI_NETWORK = IPv4Network("241.0.0.0/16")

# A tunnel's MTU is the lesser of this and what the WAN leaves, and the WAN should decide.
_MTU = 65000
# Keeps the LSI from being chosen as the source of anything that leaves by another device.
_SCOPE_LINK = 253


def assign(lsi: IPv4Address) -> bool:
    """Make the device, its address and its route what they should be, and say if it had the address."""
    try:
        with IPRoute() as netlink:
            if not netlink.link_lookup(ifname=DEVICE):
                netlink.link("add", ifname=DEVICE, kind="dummy")
            index = socket.if_nametoindex(DEVICE)
            silence(DEVICE)
            netlink.link("set", index=index, mtu=_MTU, state="up")
            listed = netlink.get_addr(family=socket.AF_INET, index=index)
            held = {each.get_attr("IFA_LOCAL"): each["prefixlen"] for each in listed}
            for address in held.keys() - {str(lsi)}:
                netlink.addr("del", index=index, address=address, prefixlen=held[address])
            # With a shorter prefix, the last LSI would be a broadcast address.
            netlink.addr("replace", index=index, address=str(lsi), prefixlen=32, scope=_SCOPE_LINK)
            netlink.route("replace", dst=str(LSI_NETWORK), oif=index, scope=_SCOPE_LINK)
    except NetlinkError as error:
        raise OSError(error.code, os.strerror(error.code)) from error
    return str(lsi) in held
