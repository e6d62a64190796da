"""The flow tables of a switch, as pure functions of what it is attached to."""

from dataclasses import dataclass

from hipwan_controller._pipeline import (
    admission,
    arrival,
    delivery,
    forwarding,
    hub_choice,
    ip_acl,
    learning,
    policy,
    probes,
    routed,
    sending,
)
from hipwan_controller._pipeline.bridge import (
    UPLINK_IF_ALIVE,
    Bridge,
    GatewayAttachment,
    LanAttachment,
    RoutedSegment,
    RouteEntry,
    Segment,
    Summary,
    TunnelAttachment,
    Way,
    tunnel_port,
)
from hipwan_controller._pipeline.flows import Flow
from hipwan_controller._pipeline.ip import Prefix
from hipwan_controller._pipeline.meters import Meter, Meters
from hipwan_controller._pipeline.tables import UPLINK_PLACE, Side

__all__ = [
    "UPLINK_IF_ALIVE",
    "UPLINK_PLACE",
    "Bridge",
    "GatewayAttachment",
    "LanAttachment",
    "Prefix",
    "Program",
    "RouteEntry",
    "RoutedSegment",
    "Segment",
    "Side",
    "Summary",
    "TunnelAttachment",
    "Way",
    "compile_bridge",
    "tunnel_port",
]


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
        *ip_acl.flows(bridge),
        *routed.flows(bridge, meters),
    )
    return Program(tuple({flow.key: flow for flow in flows}.values()), meters.made())
