"""All that a switch does by itself, with or without a controller."""

import asyncio
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import aclosing, suppress
from ipaddress import IPv4Address, IPv6Address
from typing import NoReturn

from hipwan_agent import _mac_watch, _routes
from hipwan_agent._backends.interface import Backend, Deed, Peer, port_name
from hipwan_agent._bridge_keeper import BridgeKeeper
from hipwan_agent._dialling import Call
from hipwan_agent._drift import DriftLog
from hipwan_agent._guarding import Guarding
from hipwan_agent._home import Home, Membership
from hipwan_agent._hub_choice import Choice, HubChoice
from hipwan_agent._ovs import bridge, flows, settings
from hipwan_agent._ovs.database import Row, watch
from hipwan_agent._ports import Ports
from hipwan_agent._routing import Routing
from hipwan_agent._saved_flows import SavedFlows
from hipwan_agent._standing import Standing
from hipwan_agent._tokens.gateway import Gatekeeping
from hipwan_agent._tunnel_keeper import TunnelKeeper
from hipwan_channel import Complaint, LocalTable, Report, Wiring
from hipwan_hip import PrivateIdentity

_TICK, _QUICK_TICK = 0.5, 0.05
_QUICK_FOR = 0.5
_REPAIR_INTERVAL, _SLOWEST_REPAIR = 5.0, 30.0
# Looking waits until a failover would be over, unless Open vSwitch has restarted.
_REPAIR_DELAY = 0.5
_AUTONEGOTIATION = 5.0


class Switch:
    """Lives for as long as the back end and Open vSwitch do. `on_change` is told when `report` may differ."""

    def __init__(
        self,
        home: Home,
        membership: Membership,
        identity: PrivateIdentity,
        backend: Backend,
        on_change: Callable[[], None],
    ) -> None:
        self.guarding = Guarding(membership.name, self._follow_gates)
        self._drift = DriftLog(home.run)
        self.saved_flows = SavedFlows(home, backend.datapath, self._drift)
        self.spoofed = 0
        self._backend = backend
        self._on_change = on_change
        wanted = settings.Settings(home, backend.datapath, membership.datapath_id, Standing(home.run).machine)
        self._ports = Ports(home, backend, BridgeKeeper(home.run, wanted, self._drift), identity.hit)
        self.keeper = TunnelKeeper(
            membership.name, home, identity, backend, self._ports.lifelines, self._stir
        )
        self.keeper.custody.set_edge(edge=bool(self.wiring and self.wiring.edge_keying))
        self.keyring = self.keeper.keyring
        self._routing = Routing()
        self.gatekeeping = Gatekeeping()
        self._tunnels = self.keeper.tunnels
        self._hub_choice = HubChoice()
        self._hubs = self.wiring.hubs if self.wiring else ()
        self._written_choice: Choice | None = None
        self._interfaces: Mapping[str, Row] | None = None
        self._carrier: set[int] = set()
        self._mac_complaints: tuple[Complaint, ...] = ()
        self._dark_since: dict[str, float] = {}
        self._stirred_at = 0.0
        self._stirred = asyncio.Event()
        self._suspicious = asyncio.Event()
        self._rewiring = False
        self._life = bridge.life()

    @property
    def wiring(self) -> Wiring | None:
        return self._ports.wiring

    @property
    def keys_itself(self) -> bool:
        return self.keeper.custody.is_own

    @property
    def carrier(self) -> Collection[int]:
        """The LAN ports that have a link."""
        return self._carrier

    def last_errors(self) -> Mapping[IPv6Address, str]:
        return self._tunnels.last_errors(time.monotonic())

    async def start(self) -> None:
        """Join what is running, or after a boot build it again from the saved plan."""
        await self._backend.attach(self.keeper.receive, self.keeper.roaming.follow)
        self._follow_wiring()
        await self._repair()
        self._hub_choice = HubChoice(self._written_choice.ofport if self._written_choice else None)

    def run(self, tasks: asyncio.TaskGroup) -> None:
        for work in (
            self._follow_interfaces(),
            self._follow_kernel(),
            self._keep_deciding(tasks),
            self._keep_repairing(),
            self.guarding.work(),
            self.guarding.hand_over(),
            self._routing.work(),
            self._routing.tend_neighbours(),
            self.gatekeeping.work(),
        ):
            tasks.create_task(work)
        self.keeper.run(tasks)

    def note_controller_at(self, address: IPv4Address | IPv6Address) -> None:
        self._ports.lifelines["the controller's address"] = address

    def set_controller(self, call: Call | None) -> None:
        self.saved_flows.set_controller(call.connection if call else None)
        self.keeper.set_call(call)
        self._stir()

    async def rewire(self, wiring: Wiring) -> None:
        self._rewiring = True
        self.keeper.expect(wiring)
        self._ports.eager = self._tunnels.eager(time.monotonic())
        # A gateway that goes needs its port for a last router advertisement.
        self._routing.set_gateways(wiring.gateways)
        try:
            await self._ports.rewire(wiring)
            await self.saved_flows.expect_change()
        finally:
            self._rewiring = False
            self._follow_wiring()

    def note_commit(self) -> None:
        """Only now do the flows know the wiring's hubs. A sooner choice would take effect unguarded."""
        self._hubs = self.wiring.hubs if self.wiring else ()
        self._stir()

    def redial(self, peer: IPv6Address) -> None:
        self._tunnels.owe(peer)
        self._stir()

    def report(self) -> Report:
        """Without revision and counters."""
        dark = (
            Complaint(kind="port", message=f"port {interface} has no link; check its cable")
            for interface, since in self._dark_since.items()
            if time.monotonic() - since > _AUTONEGOTIATION
        )
        return Report(
            tunnels=self._tunnels.reports(time.monotonic(), self.keeper.paths.report),
            port_faults=self._ports.faults,
            complaints=(
                *self.guarding.complaints(),
                *self.keeper.complaints(),
                *self.gatekeeping.complaints(),
                *self._mac_complaints,
                *self._ports.complaints,
                *dark,
                *self._drift.complaints(),
            ),
            active_hub=self._active_hub(),
        )

    def _active_hub(self) -> str | None:
        chosen = self._hub_choice.choice.ofport if self._hub_choice.choice else None
        alive = self._tunnels.alive_since()
        names = {tunnel.ofport: tunnel.peer for tunnel in self.wiring.tunnels} if self.wiring else {}
        return next(
            (names.get(hub) for hub in sorted(self._hubs, key=lambda hub: hub != chosen) if hub in alive),
            None,
        )

    def _interface(self, name: str) -> Row:
        return (self._interfaces or {}).get(name, {})

    def _stir(self) -> None:
        self._stirred_at = time.monotonic()
        self._stirred.set()

    def _follow_wiring(self) -> None:
        if wiring := self.wiring:
            self.keeper.follow(wiring)
            self._ports.eager = self._tunnels.eager(time.monotonic())
            self.guarding.listen()
            self._routing.listen()
            self._routing.set_gateways(wiring.gateways)
            self.gatekeeping.listen()
            self.gatekeeping.set_gateway(wiring.tokens)
            self._follow_links()
            self._stir()

    def _follow_links(self) -> None:
        if (wiring := self.wiring) is None or self._interfaces is None:
            return
        statuses = {
            t.ofport: self._interface(port_name(Peer(t.number, t.lsi))).get("bfd_status", {})
            for t in wiring.tunnels
        }
        alive = {ofport for ofport, status in statuses.items() if status.get("forwarding") == "true"}
        carrier = {p.ofport for p in wiring.ports if self._interface(p.interface).get("link_state") == "up"}
        now = time.monotonic()
        dark = (p.interface for p in wiring.ports if self._interface(p.interface).get("link_state") == "down")
        self._dark_since = {interface: self._dark_since.get(interface, now) for interface in dark}
        self.guarding.update(wiring, carrier, alive)
        self._carrier = carrier
        self._routing.set_links(carrier, self.guarding.open_gates)
        if alive != self._tunnels.alive_since().keys():
            self._tunnels.set_alive(alive, now)
            self._stir()

    def _follow_gates(self) -> None:
        self._routing.set_links(self._carrier, self.guarding.open_gates)
        self._on_change()

    async def _follow_interfaces(self) -> None:
        tables = {**settings.WATCHED, **bridge.WATCHED}
        tables["Interface"] += ("bfd_status", "link_state")
        known: dict[str, Row] = {}
        async with aclosing(watch(**tables)) as changes:
            async for rows in changes:
                # A restarted ovsdb-server has forgotten the links' states until ovs-vswitchd repeats them.
                known = {
                    uuid: row if row["link_state"] or row["error"] else known.get(uuid, row)
                    for uuid, row in rows["Interface"].items()
                }
                self._interfaces = {row["name"]: row for row in known.values()}
                self._follow_links()
                self._suspect()

    async def _follow_kernel(self) -> None:
        async with aclosing(_routes.changes()) as changes:
            async for _ in changes:
                self._ports.doubt()

    def _suspect(self) -> None:
        self._ports.doubt()
        self._suspicious.set()

    async def _keep_deciding(self, tasks: asyncio.TaskGroup) -> NoReturn:
        last_report = None
        while True:
            self._stirred.clear()
            if bridge.life() != self._life:
                self._suspect()
            await self._choose_hub()
            # A tunnel that is not wired yet would have its dial dropped.
            if await self.keeper.tend(tasks, may_dial=lambda: not self._rewiring):
                self._on_change()
            now = time.monotonic()
            if (eager := self._tunnels.eager(now)) != frozenset(self._ports.eager):
                self._ports.eager = eager
                self._suspect()
            if (report := self.report()) != last_report:
                last_report = report
                self._on_change()
            quick = self._hub_choice.unsettled or now - self._stirred_at < _QUICK_FOR
            with suppress(TimeoutError):
                async with asyncio.timeout(_QUICK_TICK if quick else _TICK):
                    await self._stirred.wait()

    async def _choose_hub(self) -> None:
        if (wiring := self.wiring) is None or len(self._hubs) < 2:
            return
        self._hub_choice.update(
            self._hubs, self._tunnels.alive_since(), wiring.hold_down_ms / 1000, time.monotonic()
        )
        if (choice := self._hub_choice.choice) and choice != self._written_choice:
            await flows.choose_hub(choice.ofport, deaf=choice.deaf)
            self._written_choice = choice

    async def _keep_repairing(self) -> NoReturn:
        pause = _REPAIR_INTERVAL
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._suspicious.wait()
                if bridge.life() in (self._life, None):
                    await asyncio.sleep(_REPAIR_DELAY)
            self._suspicious.clear()
            started = time.monotonic()
            await self._repair()
            # On a slow or busy switch, looking may take a twentieth of the time.
            pause = min(max(_REPAIR_INTERVAL, 20 * (time.monotonic() - started)), _SLOWEST_REPAIR)

    async def _repair(self) -> None:
        if (life := bridge.life()) != self._life:
            self._life = life
            self._ports.doubt()
        await self._ports.repair()
        await self.saved_flows.tend(metered=bool(self.wiring and self.wiring.metered))
        await self._audit()
        watched = await self.guarding.read_watched(self._drift)
        if not self._hub_choice.unsettled:
            chosen = (Choice(entry.loads) for entry in watched if entry.table == LocalTable.CHOSEN_HUB)
            self._written_choice = next(chosen, None)
        self._mac_complaints = _mac_watch.complaints(self.wiring, watched) if self.wiring else ()
        self.spoofed = await flows.count_spoofed() if self.wiring and self.wiring.routes else 0
        self.guarding.listen()
        self._routing.listen()
        self.gatekeeping.listen()
        self._follow_links()

    async def _audit(self) -> None:
        found = await self._backend.audit()
        tunnels = self.wiring.tunnels if self.wiring else ()
        self._drift.note_tampering(found, {tunnel.number: tunnel.peer for tunnel in tunnels})
        keyless = {each.peer for each in found if each.deed is Deed.SA_REMOVED}
        self.keeper.rekey(tunnel.hit for tunnel in tunnels if tunnel.number in keyless)
