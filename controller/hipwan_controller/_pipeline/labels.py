"""The label that tells the far end of a tunnel a frame's network and kind.

On the wire it is the VNI: 3 bits of kind, a zero, and 12 bits of network. This is where the two back ends
differ: the kernel shows it as `tun_id`, and the engine as the TCI of an outer VLAN tag.
"""

from hipwan_channel import Datapath
from hipwan_controller._pipeline.flows import (
    TAGGED,
    Action,
    Bits,
    Match,
    Move,
    PopVlan,
    PushVlan,
    SetField,
    copy,
    match,
)
from hipwan_controller._pipeline.tables import KIND, NETWORK

_FIELD = {Datapath.KERNEL: "tunnel_id", Datapath.USERSPACE: "vlan_tci"}
_ALL_BUT_THE_KIND = (1 << 64) - 1 - 0xE000


def has_label(datapath: Datapath, network: int) -> Match:
    if datapath is Datapath.KERNEL:
        return match(tunnel_id=(network, _ALL_BUT_THE_KIND))
    return match(vlan_vid=TAGGED | network)


def take_label(datapath: Datapath) -> tuple[Action, ...]:
    """Remove the label, and leave its kind in KIND."""
    read = Move(Bits(_FIELD[datapath], 3, 13), Bits(KIND, 3))
    return (read,) if datapath is Datapath.KERNEL else (read, PopVlan())


def add_label(datapath: Datapath) -> tuple[Action, ...]:
    """Label the frame with NETWORK. Its kind is still to be written."""
    blank = SetField("tunnel_id", 0) if datapath is Datapath.KERNEL else PushVlan()
    return blank, copy(NETWORK, _FIELD[datapath], 12)


def write_kind(datapath: Datapath) -> Action:
    return Move(Bits(KIND, 3), Bits(_FIELD[datapath], 3, 13))
