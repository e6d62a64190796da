"""The flow tables of a switch, as pure functions of what it is attached to."""

from collections import deque
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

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
    tokens,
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
    TokenFilter,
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
    "TokenFilter",
    "TunnelAttachment",
    "Way",
    "compile_bridge",
    "tunnel_port",
]


@dataclass(frozen=True)
class Program:
    flows: tuple[Flow, ...]
    meters: tuple[Meter, ...]
    shared: "Program | None" = field(default=None, compare=False, repr=False)
    """What it has in common with the programs of like switches, which is kept while any of them is."""


_SHARED = WeakValueDictionary[Bridge, Program]()
_RECENT = deque[Program](maxlen=128)


def compile_bridge(bridge: Bridge) -> Program:
    """A fleet has many spokes that differ in nothing but their name and number, and those share the work."""
    if (shared := _SHARED.get(anonymous := bridge.anonymous())) is None:
        _RECENT.append(shared := _compile(anonymous))
        _SHARED[anonymous] = shared
    own = {flow.key: flow for flow in probes.echoes(bridge)}
    return Program((*shared.flows, *own.values()), shared.meters, shared)


def _compile(bridge: Bridge) -> Program:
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
        *(tokens.flows(bridge.tokens, meters) if bridge.tokens else ()),
    )
    return Program(tuple({flow.key: flow for flow in flows}.values()), meters.made())
