"""The flow tables of a switch, as pure functions of what it is attached to."""

from dataclasses import dataclass

from hipwan_controller._pipeline import (
    admission,
    arrival,
    delivery,
    forwarding,
    hub_choice,
    learning,
    policy,
    probes,
    sending,
)
from hipwan_controller._pipeline.bridge import Bridge, LanAttachment, Segment, TunnelAttachment
from hipwan_controller._pipeline.flows import Flow
from hipwan_controller._pipeline.meters import Meter, Meters
from hipwan_controller._pipeline.tables import Side

__all__ = ["Bridge", "LanAttachment", "Program", "Segment", "Side", "TunnelAttachment", "compile_bridge"]


@dataclass(frozen=True)
class Program:
    flows: tuple[Flow, ...]
    meters: tuple[Meter, ...]


def compile_bridge(bridge: Bridge) -> Program:
    meters = Meters()
    flows = (
        *admission.flows(bridge, meters),
        *hub_choice.flows(bridge),
        *probes.flows(bridge, meters),
        *arrival.flows(bridge),
        *policy.flows(bridge, meters),
        *learning.flows(bridge),
        *forwarding.flows(bridge),
        *delivery.flows(bridge, meters),
        *sending.flows(bridge),
    )
    return Program(tuple({flow.key: flow for flow in flows}.values()), meters.made())
