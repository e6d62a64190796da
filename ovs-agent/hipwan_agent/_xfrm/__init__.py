"""The kernel's IPsec databases, over netlink. Nothing here knows about peers, VXLAN or HIP."""

from hipwan_agent._xfrm.client import Xfrm, exempt_from_policies, statistics
from hipwan_agent._xfrm.records import Aead, Direction, Policy, Sa, SaUsage, Selector, Template

__all__ = [
    "Aead",
    "Direction",
    "Policy",
    "Sa",
    "SaUsage",
    "Selector",
    "Template",
    "Xfrm",
    "exempt_from_policies",
    "statistics",
]
