"""The tables of routed networks.

    from a LAN     LAN_ENTRY → GATEWAY → OWN → ORIGIN_KNOWN → FIRST_HOP → ROUTES
    from a tunnel  ARRIVAL → ROUTED_ARRIVAL → ORIGIN_KNOWN, if straight from its site → ROUTES
    to a tunnel    ROUTES → ATTEMPT → TARGET → WAY
    to a LAN       ROUTES → ATTEMPT → TARGET → PORT_CHECK → LAST_HOP → NEXT_HOP → RESOLVED → LEAVE

A target that cannot be reached leads through RETRY back to ATTEMPT.
"""

from collections.abc import Iterator

from hipwan_controller._pipeline.bridge import Bridge
from hipwan_controller._pipeline.flows import Flow
from hipwan_controller._pipeline.meters import Meters
from hipwan_controller._pipeline.routed import (
    arrival,
    errands,
    gateway,
    last_hop,
    neighbours,
    origins,
    routing,
)


def flows(bridge: Bridge, meters: Meters) -> Iterator[Flow]:
    if bridge.routed:
        yield from gateway.flows(bridge, meters)
        yield from neighbours.flows(bridge)
        yield from arrival.flows(bridge, meters)
        yield from origins.flows(bridge)
        yield from routing.flows(bridge)
        yield from last_hop.flows(bridge, meters)
        yield from errands.rations(meters)
