"""All switches and tunnels, kept in step with the desired state."""

import asyncio
from collections import defaultdict

from hipwan_channel import Datapath
from hipwan_controller._live.alarms import Alarms
from hipwan_controller._live.switch import LiveSwitch
from hipwan_controller._live.tunnels import LiveTunnel
from hipwan_controller._plan import Plan, Planner
from hipwan_controller._state import Desired, Observed, TunnelState, TunnelStatus
from hipwan_controller._topology import Link

_TENDING_INTERVAL = 1.0


class Fleet:
    def __init__(self, desired: Desired) -> None:
        self._alarms = Alarms()
        self._by_certificate: dict[bytes, LiveSwitch] = {}
        self._switches: dict[str, LiveSwitch] = {}
        self._tunnels: dict[Link, LiveTunnel] = {}
        self._tunnels_of: dict[str, list[LiveTunnel]] = {}
        self.update(desired)

    def switch_with(self, certificate_sha256: bytes) -> LiveSwitch | None:
        return self._by_certificate.get(certificate_sha256)

    def update(self, desired: Desired) -> None:
        self._planner = Planner(desired)
        self._update_switches(desired)
        self._update_tunnels(desired)
        for switch in self._switches.values():
            switch.replan()

    def observe(self) -> Observed:
        topology = self._planner.topology
        sightings = ((name, switch.sighting()) for name, switch in self._switches.items())
        return Observed(
            sightings={name: sighting for name, sighting in sightings if sighting},
            hubs=topology.hubs,
            tunnels=tuple(self._status_of(link) for link in topology.links),
            alarms=tuple(
                a for a in self._alarms.raised() if a.switch in self._planner.desired.intent.switches
            ),
        )

    async def keep_tending(self) -> None:
        while True:
            await asyncio.sleep(_TENDING_INTERVAL)
            for tunnel in self._tunnels.values():
                tunnel.tend()
            for name in self._switches:
                own = (t for t in self._tunnels_of.get(name, ()) if t.initiator.name == name)
                self._alarms.set(name, "tunnel", (tunnel.fault for tunnel in own if tunnel.fault))

    def _update_switches(self, desired: Desired) -> None:
        for name, switch in list(self._switches.items()):
            if desired.enrolments.get(name) != switch.enrolment:
                self._switches.pop(name).disconnect()
        for name, enrolment in desired.enrolments.items():
            if name not in self._switches:
                self._switches[name] = LiveSwitch(name, enrolment, self._alarms, self._plan, self._tend)
        self._by_certificate = {s.enrolment.certificate_sha256: s for s in self._switches.values()}

    def _update_tunnels(self, desired: Desired) -> None:
        before, self._tunnels = self._tunnels, {}
        self._tunnels_of = defaultdict(list)
        for link in self._planner.topology.links:
            initiator, responder = self._switches.get(link.initiator), self._switches.get(link.responder)
            if not (initiator and responder):
                continue
            ends = (initiator, responder, desired.intent.switches[link.responder].endpoint)
            old = before.get(link)
            unchanged = old is not None and (old.initiator, old.responder, old.endpoint) == ends
            tunnel = self._tunnels[link] = before.pop(link) if unchanged else LiveTunnel(*ends)
            self._tunnels_of[link.initiator].append(tunnel)
            self._tunnels_of[link.responder].append(tunnel)
        for tunnel in before.values():
            tunnel.stop()

    def _plan(self, switch: str, datapath: Datapath) -> Plan:
        return self._planner.plan(switch, datapath)

    def _tend(self, switch: str) -> None:
        for tunnel in self._tunnels_of.get(switch, ()):
            tunnel.tend()

    def _status_of(self, link: Link) -> TunnelStatus:
        tunnel = self._tunnels.get(link)
        return TunnelStatus(
            a=link.responder, b=link.initiator, state=tunnel.state() if tunnel else TunnelState.DOWN
        )
