"""What a routed network's flows leave to the agent, without I/O: neighbour discovery and ICMP."""

from hipwan_agent._gateway._refreshing import REVIEW_INTERVAL, Neighbour
from hipwan_agent._gateway._router import Router
from hipwan_agent._packets import icmp

__all__ = ["REVIEW_INTERVAL", "Neighbour", "Router", "icmp"]
