"""Tells the operator of gates that share a LAN without being meant to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from hipwan_agent._loopguard._frames import End
from hipwan_agent._loopguard._keeper import Keeper
from hipwan_channel import Complaint

SETTLING_ROUNDS = 3
"""By then the election is over and all of a trunk's VLANs have been heard, so the text will not change."""
_LONGEST_LIST = 8


def complaints(keepers: Iterable[Keeper]) -> tuple[Complaint, ...]:
    """One for each pair of a blocked port and an open one."""
    cables: defaultdict[tuple[int, int, int], list[tuple[Keeper, End]]] = defaultdict(list)
    for keeper in keepers:
        if intruder := keeper.intruder():
            cable = keeper.gate.ofport, intruder.sender.number, intruder.sender.ofport
            cables[cable].append((keeper, intruder.end))
    return tuple(
        _complaint(loops)
        for _, loops in sorted(cables.items())
        if any(keeper.blocked_rounds >= SETTLING_ROUNDS for keeper, _ in loops)
    )


def _complaint(loops: Sequence[tuple[Keeper, End]]) -> Complaint:
    networks = sorted({f'"{keeper.gate.network}"' for keeper, _ in loops})
    blocked = _port([keeper.end for keeper, _ in loops])
    forwarding = _port([end for _, end in loops])
    return Complaint(
        kind="loop",
        message=f"{'network' if len(networks) == 1 else 'networks'} {_listed(networks)}: {blocked} and "
        f"{forwarding} are on the same LAN, which would make a loop, so {blocked} is blocked; remove the "
        "cable that joins them, or put both ports in one redundancy_group",
    )


def _port(ends: Sequence[End]) -> str:
    name = f"{ends[0].switch}/{ends[0].interface}"
    vlans = sorted({end.vlan for end in ends})
    if vlans == [0]:
        return name
    if len(vlans) == 1:
        return f"{name} (VLAN {vlans[0]})"
    return f"{name} (VLANs {_listed([str(vlan or 'untagged') for vlan in vlans])})"


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(names[:_LONGEST_LIST])
    return shown if len(names) <= _LONGEST_LIST else f"{shown} and {len(names) - _LONGEST_LIST} more"
