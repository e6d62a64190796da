"""The `tunnel` alarms: what a switch reports of a dead tunnel, and what the controller can add."""

import asyncio
from collections.abc import Callable, Iterator, Mapping

from hipwan_channel import TunnelReport
from hipwan_controller._live.alarms import Alarms
from hipwan_controller._live.paths import report_of
from hipwan_controller._live.switch import LiveSwitch
from hipwan_controller._obstacles import End, Vantage, explain_silence
from hipwan_controller._plan import Planner
from hipwan_controller._protection import mismatches

# When a hub can be reached again, its spokes return within this. Their alarms should clear, not be reworded.
_SETTLED_AFTER = 15.0


class TunnelAlarms:
    def __init__(
        self, alarms: Alarms, switches: Mapping[str, LiveSwitch], planner: Callable[[], Planner]
    ) -> None:
        self._alarms = alarms
        self._switches = switches
        self._planner = planner
        self._vantages: dict[str, Vantage] = {}
        """Of the switches that are online."""
        self._review: asyncio.TimerHandle | None = None

    def note_change(self, switch: LiveSwitch) -> None:
        before = self._vantages.pop(switch.name, None)
        if now := self._vantage_of(switch):
            self._vantages[switch.name] = now
        self._raise(switch)
        # A report comes only with news, so a peer's alarm about this switch must follow what happens to it.
        if bool(before) != bool(now):
            for peer in self._planner().peers(switch.name):
                self._raise(self._switches[peer])
        elif before != now and not self._review:
            self._review = asyncio.get_running_loop().call_later(_SETTLED_AFTER, self._reword)

    def _vantage_of(self, switch: LiveSwitch) -> Vantage | None:
        if not (switch.agent and switch.origin):
            return None
        links = self._planner().peers(switch.name)
        reaches = frozenset(peer.name for peer, report in self._reports(switch) if report.alive)
        answers = any(links[peer].initiator == peer for peer in reaches)
        return Vantage(own=switch.agent.hello.address, seen=switch.origin, reaches=reaches, answers=answers)

    def _reword(self) -> None:
        self._review = None
        for switch in self._switches.values():
            if self._alarms.has(switch.name, "tunnel"):
                self._raise(switch)

    def _raise(self, switch: LiveSwitch) -> None:
        """A tunnel to a switch that is offline needs no alarm besides."""
        has_faults = switch.agent and any(report.fault for report in switch.agent.report.tunnels)
        messages = [
            f"the tunnel to {peer.name} is down: {self._cause(switch.name, peer.name, report)}"
            for peer, report in (self._reports(switch) if has_faults else ())
            if report.fault and peer.agent
        ]
        self._alarms.set(switch.name, "tunnel", messages)

    def _reports(self, switch: LiveSwitch) -> Iterator[tuple[LiveSwitch, TunnelReport]]:
        for name in self._planner().peers(switch.name):
            if report := report_of(switch, peer := self._switches[name]):
                yield peer, report

    def _cause(self, near: str, far: str, report: TunnelReport) -> str | None:
        if report.refused:
            return report.fault
        planner = self._planner()
        link = planner.peers(near)[far]
        # A refusal that is lost or never sent looks like silence, and the network would get the blame.
        if mismatch := next(mismatches(planner.desired, link), None):
            return (
                f"{link.initiator} has {mismatch.initiator}, and {link.responder} has {mismatch.responder}; "
                f'make "{mismatch.key}" agree'
            )
        intent, sites = planner.desired.intent, planner.topology.sites
        ends = (End(intent.switches[name], self._vantages[name]) for name in (near, far))
        meshes = [n.name for n in intent.networks.values() if n.mesh and {near, far} <= sites[n.name]]
        explanation = explain_silence(*ends, hubs=planner.topology.core, meshes=meshes)
        return f"{explanation} ({near} reports: {report.fault})"
