"""Keeping every tunnel keyed: dialling, rekeying, and following addresses as they change."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import aclosing
from ipaddress import IPv6Address

from hipwan_agent import _routes
from hipwan_agent._backends.interface import Backend, InstalledSa
from hipwan_agent._custody import Custody
from hipwan_agent._dialling import Call
from hipwan_agent._home import Home
from hipwan_agent._key_limits import KeyLimits
from hipwan_agent._keying import Keyring
from hipwan_agent._mtu.discovery import Discovery
from hipwan_agent._mtu.notes import PathNotes
from hipwan_agent._own_keying import OwnKeying
from hipwan_agent._resolving import Resolver
from hipwan_agent._roaming import Roaming
from hipwan_agent._routes import Address, source_towards
from hipwan_agent._running_keys import KeyNotes
from hipwan_agent._standing import Standing
from hipwan_agent._tunnels import Tunnels
from hipwan_channel import Complaint, Rekey, Tunnel, Wiring
from hipwan_hip import Endpoint, PrivateIdentity


class TunnelKeeper:
    """`stir` asks for `tend` to be called soon. `lifelines` is told the address of each peer dialled."""

    def __init__(
        self,
        name: str,
        home: Home,
        identity: PrivateIdentity,
        backend: Backend,
        lifelines: dict[str, Address],
        stir: Callable[[], None],
    ) -> None:
        self.keyring = Keyring(identity, backend, KeyNotes(home.run))
        self.tunnels = Tunnels()
        self.roaming = Roaming(self.keyring)
        self._own_keying = OwnKeying(name, identity.public, self.keyring)
        self.standing = Standing(home.run)
        self.custody = Custody(self.keyring, self._own_keying, self.standing)
        self.paths = Discovery(identity.hit, backend, PathNotes(home.run))
        self._limits = KeyLimits(self.keyring)
        self._resolver = Resolver(home)
        self._lifelines = lifelines
        self._stir = stir
        self._call: Call | None = None
        self._routes_changed = False
        self._rekeys_due: set[IPv6Address] = set()
        self._dialled_at: dict[IPv6Address, Address] = {}
        self._resolved: dict[IPv6Address, Collection[Address]] = {}

    def run(self, tasks: asyncio.TaskGroup) -> None:
        for work in (self._own_keying.work(), self.keyring.report_first_use(), self._watch_routes()):
            tasks.create_task(work)
        tasks.create_task(self.custody.watch_for_stalls(self._stir))
        self.paths.run(tasks)

    def receive(self, packet: bytes, source: Endpoint) -> None:
        """Take what has come to the ESP port and is not ESP."""
        if not self.paths.take(packet, source):
            self.keyring.relay(packet, source)

    def set_call(self, call: Call | None) -> None:
        self._call = call
        self.custody.set_controller(call.connection if call else None)

    def expect(self, wiring: Wiring) -> None:
        """This wiring is about to be put in place."""
        self.custody.set_edge(edge=wiring.edge_keying)
        self.tunnels.set_tunnels(wiring.tunnels, time.monotonic())

    def follow(self, wiring: Wiring) -> None:
        self.keyring.set_peers(wiring.tunnels)
        self._own_keying.set_peers(wiring.tunnels)
        self.paths.set_tunnels(wiring.tunnels)
        self.tunnels.set_tunnels(wiring.tunnels, time.monotonic())
        self.rekey(self._limits.set_tunnels(wiring.tunnels))

    def complaints(self) -> Iterable[Complaint]:
        return *self._limits.complaints(self.tunnels.alive_since()), *self.paths.complaints()

    def note_usage(self, sas: Collection[InstalledSa]) -> None:
        self.paths.note_usage(sas)
        self.rekey(self._limits.worn_out(sas))

    def rekey(self, peers: Iterable[IPv6Address]) -> None:
        self._rekeys_due.update(peers)
        if self._rekeys_due:
            self._stir()

    async def tend(self, tasks: asyncio.TaskGroup, *, may_dial: Callable[[], bool]) -> bool:
        """Return whether the keying has a new owner."""
        if granted := await self.custody.settle():
            self.tunnels.owe()
            self.roaming.start_over()
            self._routes_changed = True
        if self.keyring.has_owner and may_dial():
            if self._routes_changed:
                self._routes_changed = False
                for peer in self.roaming.announce_moves():
                    # With no other way to the peer, its route may be about to return, and the keys still do.
                    if any(map(source_towards, self._resolved.get(peer, ()))):
                        self.tunnels.owe(peer)
            while self._rekeys_due:
                self._rekey(self._rekeys_due.pop())
            for tunnel in self.tunnels.take_due(self.keyring.keyed_at, time.monotonic()):
                tasks.create_task(self._dial(tunnel))
        await self._limits.enforce()
        if self.keyring.has_owner:
            self.paths.follow(self.keyring.keys(), self.tunnels.alive_since())
        self.tunnels.set_mismatches(self.keyring.mismatches())
        return granted

    def _rekey(self, peer: IPv6Address) -> None:
        if (exchange := self.keyring.exchanges.get(peer)) and (keys := exchange.keys):
            self.keyring.tell(Rekey(peer=peer, address=keys.remote.address, port=keys.remote.port))
        else:
            self.tunnels.owe(peer)

    async def _dial(self, tunnel: Tunnel) -> None:
        assert tunnel.host
        try:
            addresses = self._resolved[tunnel.hit] = await self._resolver.resolve(tunnel.host)
        except OSError as error:
            self.tunnels.note_trouble(
                tunnel.hit, f"this switch cannot resolve {tunnel.host} ({error.strerror})"
            )
            return
        routed = [address for address in addresses if source_towards(address)]
        trouble = f"this switch has no route to {' or '.join(map(str, addresses))}"
        self.tunnels.note_trouble(tunnel.hit, None if routed else trouble)
        if routed and (call := self._call) and not source_towards(call.remote):
            # The controller's IP version has gone, and the dial would wait for it.
            call.connection.abort()
        address = self._dialled_at[tunnel.hit] = self._choose(tunnel, routed or list(addresses))
        self._lifelines[f"the address of {tunnel.peer}"] = address
        if await self.standing.permits_dialling(has_route=bool(routed)):
            self.keyring.dial(tunnel.hit, Endpoint(address, tunnel.port))

    def _choose(self, tunnel: Tunnel, addresses: list[Address]) -> Address:
        """Stay with an address that works. While none does, take each in turn."""
        if (last := self._dialled_at.get(tunnel.hit)) not in addresses:
            return addresses[0]
        is_failing = self.tunnels.is_failing(tunnel.hit, time.monotonic())
        return addresses[(addresses.index(last) + is_failing) % len(addresses)]

    async def _watch_routes(self) -> None:
        async with aclosing(_routes.changes()) as changes:
            async for _ in changes:
                # TCP would go on sending from the old address until the heartbeat gave up.
                if (call := self._call) and source_towards(call.remote) not in (None, call.local):
                    call.connection.abort()
                if self.standing.awaits_route:
                    self.tunnels.owe()
                self._routes_changed = True
                self.paths.note_routes_changed()
                self._stir()
