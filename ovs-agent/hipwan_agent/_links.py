"""The switch's own network interfaces."""

from pathlib import Path

_SYSCTL = Path("/proc/sys/net")
_SILENCE = (
    ("ipv6", "disable_ipv6", "1"),
    ("ipv4", "forwarding", "0"),
    ("ipv4", "arp_ignore", "8"),
    # On an interface with no address, the reverse-path filter refuses every packet.
    ("ipv4", "rp_filter", "1"),
)


def silence(interface: str) -> None:
    """Keep the switch's own IP stack from talking on an interface, and from answering or routing what it hears.

    Open vSwitch's netdev datapath only takes a copy of each frame, and the stack gets the original.
    """
    for family, setting, value in _SILENCE:
        if (_SYSCTL / family).exists():
            (_SYSCTL / family / "conf" / interface / setting).write_text(value)
