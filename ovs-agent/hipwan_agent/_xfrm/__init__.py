"""The kernel's IPsec databases, over netlink. Nothing here knows about peers, VXLAN or HIP."""

from hipwan_agent._xfrm.client import Xfrm, exempt_from_policies, statistics
from hipwan_agent._xfrm.flushes import Flushes
from hipwan_agent._xfrm.mappings import Mappings
from hipwan_agent._xfrm.records import (
    Aead,
    Direction,
    EncryptThenMac,
    Policy,
    Sa,
    SaUsage,
    Selector,
    Template,
    Transform,
)

__all__ = [
    "Aead",
    "Direction",
    "EncryptThenMac",
    "Flushes",
    "Mappings",
    "Policy",
    "Sa",
    "SaUsage",
    "Selector",
    "Template",
    "Transform",
    "Xfrm",
    "exempt_from_policies",
    "statistics",
]
