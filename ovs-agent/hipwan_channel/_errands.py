"""What the flows and the agent ask of each other, through the slow path.

Frames there are untagged, and their destination MAC is an `errand_address`. That is a unicast address which
the slow path's interface does not have, so the switch's own IP stack ignores them. The source MAC is that of
the host that sent the packet, unless an errand says otherwise.
"""

from enum import IntEnum
from ipaddress import IPv4Address, IPv6Address

SPOOFED_TABLE = 89
"""Its one flow counts, and drops, the packets whose source is not behind their port."""

NEIGHBOUR_LIFETIME = 300
"""Seconds for which the flows keep a neighbour after its last ARP or neighbour discovery packet."""

# The source of an error from a switch that has no address of its own to give (RFC 7600, RFC 6666). The flows
# that deliver it put the receiver's own gateway there.
NAMELESS_IPV4 = IPv4Address("192.0.0.8")
NAMELESS_IPV6 = IPv6Address("100::8")


class Errand(IntEnum):
    # To the agent, each under a meter.
    ASKED = 1
    """From this port's LAN to its gateway: a solicitation, or IP for one of its addresses."""
    HEARD = 2
    """An ARP reply or neighbour advertisement from this port's LAN, which the flows have learned from."""
    UNRESOLVED = 3
    """A packet that is ready to leave by this port, but for the MAC of its next hop."""
    EXPIRED = 4
    """A packet whose TTL has run out, as it came in by this port or was to leave by it."""
    VISITING = 5
    """IP for an address of this port's gateway, from elsewhere in the network."""
    UNROUTABLE = 6
    """A packet with no route, or none that works. The port is 0, and the VLAN is the network's number."""

    # From the agent.
    EMIT = 17
    """Send this out of the port, from the gateway's MAC to the one that is given as the source."""
    RELEASE = 18
    """Try an UNRESOLVED packet again. It is dropped if the flows still lack its next hop."""
    ROUTE = 19
    """Route this ICMP error or echo reply. The port is 0, and the VLAN is the network's number."""

    # Of a gateway for flow tokens. The source MAC is that of the protected host.
    KNOCK = 32
    """To the agent: a token, or a packet that needs one."""
    ADMIT = 33
    """Deliver this packet and admit its connection. Port and VLAN together are the mark of the key."""
    RECEIPT = 34
    """Send this out, to the router that the knock came from."""


def errand_address(errand: Errand, ofport: int, vlan: int) -> bytes:
    return bytes((0x02, errand)) + ofport.to_bytes(2) + vlan.to_bytes(2)


def link_local(mac: bytes) -> IPv6Address:
    """RFC 4291, appendix A."""
    return IPv6Address(b"\xfe\x80" + bytes(6) + bytes((mac[0] ^ 2,)) + mac[1:3] + b"\xff\xfe" + mac[3:])
