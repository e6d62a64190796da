"""The label that tells the far end of a tunnel which network a frame belongs to.

On the wire it is the VNI. This is the only place where the two back ends differ: the kernel shows it as
`tun_id`, and the engine as an outer VLAN tag.
"""

from hipwan_channel import Datapath
from hipwan_controller._pipeline.flows import TAGGED, Action, Match, PopVlan, PushVlan, SetField, match


def has_label(datapath: Datapath, network: int) -> Match:
    if datapath is Datapath.KERNEL:
        return match(tunnel_id=network)
    return match(vlan_vid=TAGGED | network)


def strip_label(datapath: Datapath) -> tuple[Action, ...]:
    return () if datapath is Datapath.KERNEL else (PopVlan(),)


def add_label(datapath: Datapath, network: int) -> tuple[Action, ...]:
    if datapath is Datapath.KERNEL:
        return (SetField("tunnel_id", network),)
    return (PushVlan(), SetField("vlan_vid", TAGGED | network))
