"""The flow tables of a switch, as pure functions of what it is attached to."""

from hipwan_controller._pipeline import admission, bridging
from hipwan_controller._pipeline.bridge import Bridge, Segment
from hipwan_controller._pipeline.flows import Flow

__all__ = ["Bridge", "Segment", "compile_flows"]


def compile_flows(bridge: Bridge) -> tuple[Flow, ...]:
    return (*admission.flows(bridge), *bridging.flows(bridge))
