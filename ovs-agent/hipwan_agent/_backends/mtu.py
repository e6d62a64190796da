"""How much of a path's MTU a tunnel leaves for a frame's payload."""

from hipwan_channel import Datapath
from hipwan_hip import EspCipher

_IP_HEADER = {4: 20, 6: 40}
# UDP, then ESP's SPI, sequence number and ICV.
_OUTSIDE = 8 + 8 + 16
# UDP, VXLAN and Ethernet, then ESP's pad length and next header.
_INSIDE = 8 + 8 + 14 + 2
# The kernel leaves room for BEET's pseudo-header, which only IP options would need.
_PSEUDO_HEADER = 8


def payload_mtu(path: int, *, version: int, cipher: EspCipher, datapath: Datapath) -> int:
    """The longest payload of an untagged frame that crosses a WAN of this IP `version` in one piece."""
    iv, block = (16, 16) if cipher.authentication_key_size else (8, 4)
    room = path - _IP_HEADER[version] - _OUTSIDE - iv
    if datapath is Datapath.USERSPACE:
        return room // block * block - _INSIDE
    # It also rounds to whole blocks with IPv6's longer header counted twice, and then gives that back.
    growth = _IP_HEADER[version] - _IP_HEADER[4]
    return (room - _PSEUDO_HEADER - growth) // block * block + growth - _INSIDE
