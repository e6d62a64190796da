"""All switches, kept in step with the desired state and with what they report."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable

from hipwan_channel import Datapath, Tunnel
from hipwan_controller._live.agent import Agent
from hipwan_controller._live.alarms import Alarms
from hipwan_controller._live.counters import read_acl_counters
from hipwan_controller._live.paths import HubPaths, status_of
from hipwan_controller._live.switch import LiveSwitch
from hipwan_controller._live.tunnel_alarms import TunnelAlarms
from hipwan_controller._live.turns import Turns, Work
from hipwan_controller._plan import Plan, Planner
from hipwan_controller._state import AclCounters, Conditions, Desired, Observed, TunnelState, TunnelStatus
from hipwan_controller._topology import Link
from hipwan_controller.intent import Role

_COMPLAINTS = ("port", "loop", "mac_flap", "mac_limit", "keys", "mtu", "drift", "tokens")
_POLL = 0.02


class Fleet:
    def __init__(
        self, desired: Desired, conditions: Conditions, on_conditions_change: Callable[[], None]
    ) -> None:
        self.alarms = Alarms()
        self.turns = Turns()
        self._addresses = dict(conditions.addresses)
        self._hub_paths = HubPaths(conditions.broken_paths, self._conditions_changed)
        self._on_conditions_change = on_conditions_change
        self._switches: dict[str, LiveSwitch] = {}
        self._tunnel_alarms = TunnelAlarms(self.alarms, self._switches, lambda: self._planner)
        self.update(desired)
        self._seen_before = [switch for name, switch in self._switches.items() if name in self._addresses]

    def switch_with(self, certificate_sha256: bytes) -> LiveSwitch | None:
        return self._by_certificate.get(certificate_sha256)

    @property
    def planner(self) -> Planner:
        return self._planner

    def agents(self) -> dict[str, Agent]:
        """Those of the switches that are online."""
        return {name: switch.agent for name, switch in self._switches.items() if switch.agent}

    def update(self, desired: Desired) -> None:
        for name, switch in list(self._switches.items()):
            if desired.enrolments.get(name) != switch.enrolment:
                self._switches.pop(name).dismiss()
        for name, enrolment in desired.enrolments.items():
            if name not in self._switches:
                self._switches[name] = LiveSwitch(name, enrolment, self)
        self._by_certificate = {s.enrolment.certificate_sha256: s for s in self._switches.values()}
        intent = desired.intent
        self._hubs = {
            name
            for name in self._switches
            if name in intent.switches and intent.switches[name].role is Role.HUB
        }
        self._hub_paths.keep_only({path for path in self._hub_paths.broken if path <= self._hubs})
        self._replan(desired)

    def observe(self) -> Observed:
        planner = self._planner
        sightings = ((name, switch.sighting()) for name, switch in self._switches.items())
        return Observed(
            sightings={name: sighting for name, sighting in sightings if sighting},
            hubs=planner.topology.hubs,
            tunnels=tuple(map(self._status_of, planner.topology.links)),
            alarms=self.alarms.raised(),
            broken_paths=self._hub_paths.broken,
        )

    async def acl_counters(self) -> AclCounters:
        return await read_acl_counters(self._planner, self._switches)

    async def lacking_key_book(self, patience: float) -> set[str]:
        """The token gateways that have not confirmed the last revocation. It waits for those online."""
        deadline = time.monotonic() + patience
        while True:
            desired = self._planner.desired
            gateways = filter(None, map(self._switches.get, desired.intent.tokens.gateways))
            lacking = [switch for switch in gateways if switch.key_book != desired.key_book]
            if time.monotonic() > deadline or not any(s.agent and not s.hold.cause for s in lacking):
                return {switch.name for switch in lacking}
            await asyncio.sleep(_POLL)

    async def plan(self, switch: str, datapath: Datapath) -> Plan:
        """Many wait for a hub, and a switch that has just come waits for everything."""
        agent = live.agent if (live := self._switches.get(switch)) else None
        is_urgent = switch in self._hubs or not agent or agent.report.revision is None
        await self.turns.take(Work.URGENT_PLAN if is_urgent else Work.PLAN)
        return self._planner.plan(switch, datapath)

    def miss_absent(self, *, metered: bool) -> None:
        """Raise `offline` for the switches that an earlier run saw, and this one has not.

        Those on metered links count only if `metered`.
        """
        defined = self._planner.desired.intent.switches
        for switch in self._seen_before:
            name = switch.name
            is_current = name in defined and self._switches.get(name) is switch
            is_due = is_current and (metered or not defined[name].metered)
            if is_due and switch.sighting() is None and not self.alarms.has(name, "offline"):
                self.alarms.set(name, "offline", ["the agent has not called since the controller started"])

    def note_change(self, switch: LiveSwitch) -> None:
        name, agent = switch.name, switch.agent
        if agent and self._addresses.get(name) != agent.hello.address:
            self._addresses[name] = agent.hello.address
            if name in self._dialled:
                # The planner reads `_addresses` as it is now, and no other plan has this one.
                for peer in self._planner.peers(name):
                    self._switches[peer].replan()
                self._on_conditions_change()
        if name in self._hubs:
            for hub in self._hubs & self._planner.peers(name).keys():
                self._hub_paths.examine(switch, self._switches[hub])
        self._raise_complaints(switch)
        self._tunnel_alarms.note_change(switch)

    def note_ready(self, switch: LiveSwitch, tunnels: Iterable[Tunnel]) -> None:
        for tunnel in tunnels:
            if not tunnel.initiates and (peer := self._switches.get(tunnel.peer)) and peer.agent:
                peer.agent.redial(switch.enrolment.identity.hit)

    def _conditions_changed(self) -> None:
        self._replan(self._planner.desired)
        self._on_conditions_change()

    def _replan(self, desired: Desired) -> None:
        broken = self._hub_paths.broken
        self._planner = Planner(desired, Conditions(addresses=self._addresses, broken_paths=broken))
        topology = self._planner.topology
        meshes = (name for name, network in desired.intent.networks.items() if network.mesh)
        dialled = self._hubs.union(*(topology.sites[name] for name in meshes))
        self._dialled = {name for name in dialled if not desired.intent.switches[name].endpoint}
        """The switches whose own address is in the plans of their peers."""

        shortfalls = defaultdict(list)
        for name, sentence in topology.shortfalls:
            shortfalls[name].append(sentence)
        for name in desired.intent.switches:
            self.alarms.set(name, "unreachable", shortfalls[name])
        for switch in self._switches.values():
            switch.replan()

    def _raise_complaints(self, switch: LiveSwitch) -> None:
        """An offline switch's complaints are no longer known."""
        report = switch.agent.report if switch.agent else None
        messages: dict[str, list[str]] = {kind: [] for kind in _COMPLAINTS}
        if report:
            messages["port"] += (f"port {f.interface} is not in use: {f.cause}" for f in report.port_faults)
            for complaint in report.complaints:
                messages.get(complaint.kind, messages["port"]).append(complaint.message)
        for kind, texts in messages.items():
            self.alarms.set(switch.name, kind, texts)

    def _status_of(self, link: Link) -> TunnelStatus:
        a, b = self._switches.get(link.responder), self._switches.get(link.initiator)
        if a and b:
            return status_of(a, b)
        return TunnelStatus(a=link.responder, b=link.initiator, state=TunnelState.DOWN)
