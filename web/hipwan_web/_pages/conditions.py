"""How each switch and tunnel fares, in the few words that the map and the lists share."""

from dataclasses import dataclass
from enum import Enum

from hipwan_controller.service import Status, SwitchStatus, TunnelState


class Condition(Enum):
    """The worst first. Each has its words, and the class that colours them."""

    OFFLINE = "Offline", "bad"
    DEGRADED = "Online, degraded", "warn"
    REVOKED = "Revoked", "bad"
    UNSEEN = "Not started", ""
    UNENROLLED = "Not enrolled", ""
    ONLINE = "Online", "good"

    def __init__(self, label: str, tone: str) -> None:
        self.label, self.tone = label, tone

    @property
    def key(self) -> str:
        return self.name.lower()

    @property
    def rank(self) -> int:
        return _RANKS[self]

    @property
    def is_trouble(self) -> bool:
        return self.tone in ("bad", "warn")


_RANKS = {condition: rank for rank, condition in enumerate(Condition)}


class Use(Enum):
    """What a tunnel is doing. A map draws them in this order, and so the worst on top."""

    PLANNED = "Planned", ""
    STANDBY = "Standing by", "good"
    UP = "Up", "good"
    UNKNOWN = "Unknown", "warn"
    DOWN = "Down", "bad"

    def __init__(self, label: str, tone: str) -> None:
        self.label, self.tone = label, tone

    @property
    def key(self) -> str:
        return self.name.lower()


@dataclass(frozen=True)
class Survey:
    status: Status
    switches: dict[str, SwitchStatus]
    conditions: dict[str, Condition]
    tunnels: dict[tuple[str, str], Use]

    def tunnels_of(self, name: str) -> dict[str, Use]:
        """By peer."""
        return {a if b == name else b: use for (a, b), use in self.tunnels.items() if name in (a, b)}


def survey(status: Status) -> Survey:
    switches = {switch.name: switch for switch in status.switches}
    # The live side may be a revision behind the intent.
    tunnels = {
        (t.a, t.b): _use(t.state, switches[t.a], switches[t.b])
        for t in status.tunnels
        if t.a in switches and t.b in switches
    }
    ailing = {alarm.switch for alarm in status.alarms}
    for (a, b), use in tunnels.items():
        if use is Use.DOWN and switches[a].online and switches[b].online:
            # One spoke's path says nothing of a hub that serves hundreds.
            ailing.update([end for end in (a, b) if switches[end].hubs] or (a, b))
    conditions = {name: _condition(switch, name in ailing) for name, switch in switches.items()}
    return Survey(status, switches, conditions, tunnels)


def _condition(switch: SwitchStatus, is_ailing: bool) -> Condition:
    if not switch.enrolled:
        return Condition.REVOKED if switch.revoked else Condition.UNENROLLED
    if not switch.online:
        return Condition.OFFLINE if switch.last_seen else Condition.UNSEEN
    has_failed_over = switch.active_hub in switch.hubs[1:]
    return Condition.DEGRADED if is_ailing or has_failed_over else Condition.ONLINE


def _use(state: TunnelState, a: SwitchStatus, b: SwitchStatus) -> Use:
    if state is TunnelState.UP:
        ends = ((a, b.name), (b, a.name))
        is_spare = any(peer in end.hubs and peer != (end.active_hub or end.hubs[0]) for end, peer in ends)
        return Use.STANDBY if is_spare else Use.UP
    if not (a.last_seen and b.last_seen):
        return Use.PLANNED
    return Use.DOWN if state is TunnelState.DOWN else Use.UNKNOWN
