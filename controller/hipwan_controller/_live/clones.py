"""Which machine is a switch, when more than one has its keys.

The same machine again, from wherever it calls, is let in at once. Another is a clone only if the first
still answers: a reboot or a replacement leaves a connection behind that does not.
"""

import time
from ipaddress import IPv4Address, IPv6Address
from typing import Protocol

from hipwan_channel import CLONE, CONTESTED, SETTLED_MS, Claim, Hello, Refusal
from hipwan_controller._live.agent import Agent, Presence
from hipwan_controller._live.alarms import Alarms

# How long a switch must have been away before a machine that was refused as its clone may stand in.
_VACANCY = 30.0

_AS_CLONE = Refusal(
    reason="another machine is running with this switch's keys; stop one of them, or give this one its own",
    verdict=CLONE,
)
_AS_CONTESTED = Refusal(
    reason="another machine has been running with this switch's keys, and may not have gone",
    verdict=CONTESTED,
)


class Contested(Protocol):
    name: str
    agent: Agent | None
    origin: IPv4Address | IPv6Address | None
    away_since: float

    def is_forwarding(self) -> bool:
        """A peer has a live tunnel to it."""


async def judge(
    switch: Contested, hello: Hello, origin: IPv4Address | IPv6Address, alarms: Alarms
) -> Refusal | None:
    """None lets the caller in, provided that it is served before anything else is awaited."""
    while holder := switch.agent:
        if hello.machine and hello.machine == holder.hello.machine:
            return None
        # Agents of an earlier release name no machine, so two of them may be one that has moved.
        may_be_a_move = not (hello.machine or holder.hello.machine)
        presence = Presence.THERE if hello.claim.barred else await holder.call_roll(hastily=may_be_a_move)
        if switch.agent is not holder:
            continue
        if presence is Presence.UNSURE:
            return None if may_be_a_move else _AS_CONTESTED
        if presence is Presence.THERE and switch.origin:
            if not _outranks(hello.claim, holder.claim()):
                return _refuse(switch.name, hello, origin, alarms)
            holder.turn_away(_refuse(switch.name, holder.hello, switch.origin, alarms))
        return None
    if hello.claim.barred and (time.monotonic() - switch.away_since < _VACANCY or switch.is_forwarding()):
        return _refuse(switch.name, hello, origin, alarms)
    return None


def _refuse(switch: str, hello: Hello, origin: IPv4Address | IPv6Address, alarms: Alarms) -> Refusal:
    place = str(origin) if hello.address == origin else f"{hello.address} behind {origin}"
    message = (
        f"a second machine, at {place}, has this switch's keys and is refused; switch it off, or delete its "
        f"data folder and enrol it under a name of its own; if it is not yours, `hipwan replace {switch}`"
    )
    alarms.note_caller(switch, CLONE, hello, message)
    return _AS_CLONE


def _outranks(caller: Claim, holder: Claim) -> bool:
    """A clone may have called first: while the switch was away, or when the controller started."""
    if caller.barred or holder.served_ms >= SETTLED_MS:
        return False
    return (not caller.doubted, caller.served_ms) > (not holder.doubted, holder.served_ms)
