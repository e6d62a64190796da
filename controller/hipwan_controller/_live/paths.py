"""What the reports from its two ends say about a tunnel."""

import asyncio
from collections.abc import Callable
from functools import lru_cache

from hipwan_channel import TunnelReport
from hipwan_controller._live.switch import LiveSwitch
from hipwan_controller._state import TunnelState, TunnelStatus
from hipwan_controller._topology import Pair

# A path that flaps must not move the spokes each time.
_MENDED_AFTER = 5.0


def report_of(near: LiveSwitch, far: LiveSwitch) -> TunnelReport | None:
    """None if the near end is offline."""
    hit = far.enrolment.identity.hit
    return (near.agent.tunnels.get(hit) or TunnelReport(peer=hit, alive=False)) if near.agent else None


def state_of(a: LiveSwitch, b: LiveSwitch) -> TunnelState:
    return _state(report_of(a, b), report_of(b, a))


def _state(*reports: TunnelReport | None) -> TunnelState:
    verdicts = [report.alive for report in reports if report]
    if not verdicts:
        return TunnelState.UNKNOWN
    return TunnelState.UP if all(verdicts) else TunnelState.DOWN


def status_of(a: LiveSwitch, b: LiveSwitch) -> TunnelStatus:
    reports = report_of(a, b), report_of(b, a)
    paths = [(p.mtu, p.payload_mtu, p.fragments_pass) for each in reports if each and (p := each.path)]
    return _status(a.name, b.name, _state(*reports), *paths)


# The status is asked for again and again, and few of its thousands of tunnels change meanwhile.
@lru_cache(1 << 15)
def _status(a: str, b: str, state: TunnelState, *paths: tuple[int, int, bool | None]) -> TunnelStatus:
    return TunnelStatus(
        a=a,
        b=b,
        state=state,
        path_mtu=min((mtu for mtu, _, _ in paths), default=None),
        payload_mtu=min((payload for _, payload, _ in paths), default=None),
        fragments_pass=min((passes for _, _, passes in paths if passes is not None), default=None),
    )


class HubPaths:
    """Finds the broken paths between live hubs. Spokes leave a dead hub by themselves."""

    def __init__(self, broken: frozenset[Pair], on_change: Callable[[], None]) -> None:
        self.broken = broken
        self._on_change = on_change
        self._mending: dict[Pair, asyncio.TimerHandle] = {}

    def examine(self, a: LiveSwitch, b: LiveSwitch) -> None:
        path = frozenset((a.name, b.name))
        if path not in self.broken:
            if all(report and report.failed for report in (report_of(a, b), report_of(b, a))):
                self.broken |= {path}
                self._on_change()
        elif state_of(a, b) is not TunnelState.UP:
            if timer := self._mending.pop(path, None):
                timer.cancel()
        elif path not in self._mending:
            self._mending[path] = asyncio.get_running_loop().call_later(_MENDED_AFTER, self._mend, path)

    def keep_only(self, paths: set[Pair]) -> None:
        self.broken &= paths

    def _mend(self, path: Pair) -> None:
        del self._mending[path]
        self.broken -= {path}
        self._on_change()
