"""The loop guard's protocol, without I/O: of the gates that share a LAN, exactly one is open."""

from hipwan_agent._loopguard._guard import LoopGuard
from hipwan_agent._loopguard._handover import SHARE_INTERVAL

__all__ = ["SHARE_INTERVAL", "LoopGuard"]
