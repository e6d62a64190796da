"""What the controller's flows and the agent must agree on inside a switch's bridge."""

from enum import IntEnum

MANAGEMENT_OFPORT = 32767
SLOW_PATH_OFPORT = 65001

LOCAL_COOKIE = 1 << 63
"""In the cookie of every flow that a switch learns or its agent writes. The controller leaves those alone."""
WATCHED_COOKIE = LOCAL_COOKIE | 1 << 62
"""The cookie of the few local flows that the agent reads regularly: its own, ARRIVALS and FULL."""

DOMAIN_REGISTER = "reg0"
"""A broadcast domain: the network's number, then 12 bits for the VLAN of a trunk or of a gateway."""
PORT_REGISTER = "reg1"
ANSWER_REGISTER = "reg4"
MAC_REGISTER = "metadata"
NEXT_HOP_REGISTER = "xxreg3"
"""Open vSwitch lists it as reg12 to reg15. An IPv4 address is in the last of those."""


class LocalTable(IntEnum):
    """The tables that the controller's flows consult and never write."""

    PLACES = 100
    """Learned. For a domain and a MAC, loads its port."""
    FRESH = 101
    """Learned. Answers 1 if the MAC has sent from that port within the ageing time."""
    LOCKS = 102
    """Learned. Answers 1 for a second after a MAC has moved."""
    ARRIVALS = 103
    """Learned. An entry lives for as long as its MAC keeps moving to a LAN port."""
    FULL = 104
    """Learned. Has an entry for a domain and a LAN port that has lately turned a host away."""
    NEIGHBOURS = 105
    """Learned. For a gateway's domain and port, and a next hop, loads the destination MAC and answers 1."""
    HEARD_OF = 106
    """Learned. Answers 1 for an IPv4 destination that NEIGHBOURS has, or has lately had."""
    OUTER_MACS = 107
    """Learned. For a destination behind a token gateway, loads the source MAC that last knocked for it."""
    GATES = 110
    """The agent's. Answers 1 for a domain and a LAN port that the loop guard has opened."""
    CHOSEN_HUB = 111
    """The agent's. Answers with the port of the hub that the switch has settled on."""
    DEAF = 112
    """The agent's. Answers 1 while floods are refused, during a change of hub."""


ARRIVAL_TIMEOUT = 6

BFD_MAC = "02:68:69:70:77:6e"
"""Where switches address the BFD probes in their tunnels, so that a customer's own BFD is left alone."""

# Loop probes. On the slow path they are untagged, and addressed to a `slow_path_address` in both directions.
# On the way out, flows change that to PROBE_MAC and add the port's tag, whether or not its gate is open.
# On the way in, they hand the agent all that is addressed to PROBE_MAC or ECHO_MAC, and forward none of it.
# An open gate also returns a frame for PROBE_MAC to its LAN, from the port's `stamp` to ECHO_MAC.
PROBE_ETHERTYPE = 0x88B6
PROBE_MAC = "03:68:69:70:77:6e"
ECHO_MAC = "03:68:69:70:77:6f"


def slow_path_address(ofport: int, vlan: int) -> bytes:
    """Names a LAN port, and the VLAN on its wire or 0."""
    return b"\x03\x00" + ofport.to_bytes(2) + vlan.to_bytes(2)


def stamp(switch_number: int, ofport: int) -> bytes:
    """The MAC address from which a LAN port sends probes and echoes."""
    return b"\x06\x68" + switch_number.to_bytes(2) + ofport.to_bytes(2)
