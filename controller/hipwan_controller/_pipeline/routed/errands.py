"""Handing a packet to the agent, and taking one from it."""

from enum import StrEnum

from hipwan_channel import SLOW_PATH_OFPORT, Errand, errand_address
from hipwan_controller._pipeline.bridge import LanAttachment
from hipwan_controller._pipeline.flows import Action, Match, Output, SetField, match
from hipwan_controller._pipeline.meters import Meters

_FRAMES_A_SECOND = 1000


class Allowance(StrEnum):
    """Each has its own meter, so that neither a scan nor a flood of pings keeps hosts from the gateway."""

    DISCOVERY = "ARP and neighbour discovery"
    ICMP = "pings and errors"
    UNRESOLVED = "packets for unknown hosts"
    TOO_BIG = "notices of packets that are too big"


def allowance(meters: Meters, kind: Allowance, owner: LanAttachment | int) -> int:
    """`owner` is a port, or a network's number."""
    name = f"network {owner}" if isinstance(owner, int) else f"port {owner.port_id}"
    return meters.frames(f"{kind} of {name}", _FRAMES_A_SECOND)


def to_agent(errand: Errand, owner: LanAttachment | int) -> tuple[Action, ...]:
    return SetField("eth_dst", _address(errand, owner)), SetField("in_port_nxm", 0), Output(SLOW_PATH_OFPORT)


def from_agent(errand: Errand, owner: LanAttachment | int) -> Match:
    return match(in_port=SLOW_PATH_OFPORT, eth_dst=_address(errand, owner))


def _address(errand: Errand, owner: LanAttachment | int) -> str:
    where = (0, owner) if isinstance(owner, int) else (owner.ofport, owner.wire_vlan)
    return errand_address(errand, *where).hex(":")
