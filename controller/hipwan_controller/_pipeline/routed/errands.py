"""Handing a packet to the agent, and taking one from it."""

from collections.abc import Iterator
from enum import StrEnum

from hipwan_channel import SLOW_PATH_OFPORT, Errand, errand_address
from hipwan_controller._pipeline.bridge import LanAttachment
from hipwan_controller._pipeline.flows import Action, Flow, Match, Output, Resubmit, SetField, flow, match
from hipwan_controller._pipeline.meters import Meters
from hipwan_controller._pipeline.tables import Table

_FRAMES_A_SECOND = 1000
_RATIONS = 16
_OUT = (SetField("in_port_nxm", 0), Output(SLOW_PATH_OFPORT))


class Allowance(StrEnum):
    """Each has its own meter, so that a flood of pings does not keep hosts from finding the gateway."""

    DISCOVERY = "ARP and neighbour discovery"
    ICMP = "pings and errors"
    TOO_BIG = "notices of packets that are too big"


def allowance(meters: Meters, kind: Allowance, owner: LanAttachment | int) -> int:
    """`owner` is a port, or a network's number."""
    name = f"network {owner}" if isinstance(owner, int) else f"port {owner.port_id}"
    return meters.frames(f"{kind} of {name}", _FRAMES_A_SECOND)


def to_agent(errand: Errand, owner: LanAttachment | int) -> tuple[Action, ...]:
    return SetField("eth_dst", _address(errand, owner)), *_OUT


def to_agent_rationed(errand: Errand, owner: LanAttachment | int) -> tuple[Action, ...]:
    """For what a scan makes in bulk. Senders share the meters out by MAC, so a scanner uses up only one."""
    return SetField("eth_dst", _address(errand, owner)), Resubmit(Table.RATION)


def rations(meters: Meters) -> Iterator[Flow]:
    for share in range(_RATIONS):
        senders = match(eth_src=(share.to_bytes(6).hex(":"), (_RATIONS - 1).to_bytes(6).hex(":")))
        meter = meters.frames(f"ration {share}", _FRAMES_A_SECOND)
        yield flow(
            "the agent takes so many undeliverable packets", Table.RATION, 0, senders, *_OUT, meter=meter
        )


def from_agent(errand: Errand, owner: LanAttachment | int) -> Match:
    return match(in_port=SLOW_PATH_OFPORT, eth_dst=_address(errand, owner))


def _address(errand: Errand, owner: LanAttachment | int) -> str:
    where = (0, owner) if isinstance(owner, int) else (owner.ofport, owner.wire_vlan)
    return errand_address(errand, *where).hex(":")
