"""What the MAC addresses of a routed frame say between its two gateways.

The source stays that of the sending host, so that the last switch can judge a MAC rule about two hosts. The
destination counts the attempts: which of the ports that offer the packet's prefix it is on its way to.
"""

MOST_OFFERS = 4

GATEWAY_MADE = "02:68:69:70:67:00"
"""The source of ICMP that a switch has made, to which no ACL applies."""
# The engine, too, knows a routed frame by this.
ANY_ATTEMPT = ("02:68:69:70:72:00", "ff:ff:ff:ff:ff:00")


def attempt(number: int) -> str:
    return f"02:68:69:70:72:{number:02x}"
