"""Which machine is a switch, when more than one has its keys.

The same machine again, from wherever it calls, is let in at once. Another is a clone only if the first
still answers: a reboot or a replacement leaves a connection behind that does not.
"""

import time
from ipaddress import IPv4Address, IPv6Address
from typing import NamedTuple, Protocol

from hipwan_channel import CLONE, CONTESTED, SETTLED_MS, Claim, Hello, Refusal
from hipwan_controller._live.agent import Agent, Presence
from hipwan_controller._live.alarms import Alarms

# How long a switch must have been away before a machine that was refused as its clone may stand in.
_VACANCY = 30.0
# After a reboot, peers go on reporting a live tunnel until they miss it, or the controller misses them.
_SLOWEST_WITNESS_MS, _STALE_FOR = 10_000, 30.0

_AS_CLONE = Refusal(
    reason="another machine is running with this switch's keys; stop one of them, or give this one its own",
    verdict=CLONE,
)
_AS_CONTESTED = Refusal(
    reason="another machine has been running with this switch's keys, and may not have gone",
    verdict=CONTESTED,
)


class Witness(NamedTuple):
    """One of the switch's peers."""

    alive: bool | None
    """What it reports of their tunnel. None while it is offline."""
    detection_ms: int


class Contested(Protocol):
    name: str
    agent: Agent | None
    origin: IPv4Address | IPv6Address | None
    away_since: float

    contested: tuple[str, float, float] | None
    """A machine without keys that keeps calling while the switch forwards, and its first and last call."""

    def witnesses(self) -> list[Witness]: ...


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
    return _judge_in_absence(switch, hello, origin, alarms)


def _judge_in_absence(
    switch: Contested, hello: Hello, origin: IPv4Address | IPv6Address, alarms: Alarms
) -> Refusal | None:
    """A switch whose agent is away may well be forwarding."""
    claim, now = hello.claim, time.monotonic()
    if claim.barred:
        verdicts = {witness.alive for witness in switch.witnesses()}
        if now - switch.away_since < _VACANCY or True in verdicts or verdicts == {None}:
            return _refuse(switch.name, hello, origin, alarms)
    elif hello.machine and not (claim.served_ms or claim.has_keys) and _is_seen_forwarding(switch):
        machine, first, last = switch.contested or (None, now, now)
        first = first if machine == hello.machine and now - last < _STALE_FOR else now
        switch.contested = hello.machine, first, now
        return _AS_CONTESTED if now - first < _STALE_FOR else _refuse(switch.name, hello, origin, alarms)
    return None


def _is_seen_forwarding(switch: Contested) -> bool:
    return any(each.alive and each.detection_ms <= _SLOWEST_WITNESS_MS for each in switch.witnesses())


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
