"""The switch's half of keying: it holds the SAs and the private key, and the owner holds the rest."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv6Address

from hipwan_agent._backends.interface import Backend, BackendError, InstalledSa, MissingCipherError
from hipwan_agent._routes import source_towards
from hipwan_agent._running_keys import KeyNotes, RunningKeys
from hipwan_agent._throttle import Throttle
from hipwan_channel import (
    Dial,
    Grant,
    HipReceived,
    InstallSa,
    Keying,
    KeyingNews,
    Moved,
    NoteMismatch,
    Order,
    Protection,
    Rekey,
    RemoveAllSas,
    RemoveInboundSa,
    RunningSas,
    SaUsed,
    SendHip,
    Terms,
    Tunnel,
)
from hipwan_hip import (
    Endpoint,
    EspSuite,
    HipError,
    PacketType,
    PrivateIdentity,
    SecurityAssociation,
    Signer,
    peek,
)

_log = logging.getLogger(__name__)

_FIRST_USE_POLL = 0.25
# An attempt that goes on repeats its complaint sooner than this.
_MISMATCH_LIFE = 30.0
# From new keys until the probes have brought the tunnel up.
_PROBES_UP = 3.0
# With so few tunnels, taking the keying over costs little.
_FEW_PEERS = 8
# Of the inbound SAs that a peer has left behind, these many may still have packets on their way.
_OUTDATED_KEPT = 3

Owner = Callable[[Grant | KeyingNews], None]


@dataclass
class Exchange:
    """What this agent has seen of the keying with a peer."""

    keys: RunningKeys | None = None
    i1_sent_at: float | None = None
    round_trip: float | None = None
    """From I1 to R1. Only the end that dialled knows it."""
    mismatch: tuple[str, float] | None = None
    """Why the two cannot agree, and until when to believe it."""


class Keyring:
    def __init__(self, identity: PrivateIdentity, backend: Backend, notes: KeyNotes) -> None:
        self._hit = identity.hit
        self._signer = Signer(identity)
        self._backend = backend
        self._notes = notes
        self._numbers: Mapping[IPv6Address, int] = {}
        self._hits: Mapping[int, IPv6Address] = {}
        self._terms: Mapping[IPv6Address, Protection] = {}
        self._lacking: tuple[str, ...] = ()
        self._callers: Collection[int] = ()
        self.throttle = Throttle()
        self.exchanges: Mapping[IPv6Address, Exchange] = {}
        self.needs_owner = asyncio.Event()
        """Set whenever a keyed tunnel may be waiting for the owner."""
        self._turn = asyncio.Lock()
        self._owner: Owner | None = None
        self._epoch = 0
        self._unused: dict[tuple[int, int], IPv6Address] = {}
        self._has_unused = asyncio.Event()

    def set_peers(self, tunnels: Collection[Tunnel]) -> None:
        for number, _ in self._hits.items() - {(tunnel.number, tunnel.hit) for tunnel in tunnels}:
            self._notes.forget(number)
        self._callers = {tunnel.number for tunnel in tunnels if not tunnel.initiates}
        self._numbers = {tunnel.hit: tunnel.number for tunnel in tunnels}
        self._hits = {tunnel.number: tunnel.hit for tunnel in tunnels}
        self.exchanges = {hit: self.exchanges.get(hit) or Exchange() for hit in self._numbers}
        self.throttle.keep_only(self._numbers)
        before, self._terms = self._terms, {tunnel.hit: tunnel.protection for tunnel in tunnels}
        for peer, protection in self._terms.items():
            if protection != before.get(peer):
                self.tell(Terms(peer=peer, protection=protection, lacking=self._lacking))

    def hit_of(self, number: int) -> IPv6Address | None:
        return self._hits.get(number)

    def keys(self) -> dict[IPv6Address, RunningKeys]:
        return {peer: exchange.keys for peer, exchange in self.exchanges.items() if exchange.keys}

    @property
    def keyed_at(self) -> dict[IPv6Address, float]:
        return {peer: keys.installed_at for peer, keys in self.keys().items()}

    def mismatches(self) -> dict[IPv6Address, str]:
        now = time.monotonic()
        return {p: e.mismatch[0] for p, e in self.exchanges.items() if e.mismatch and e.mismatch[1] > now}

    async def grant(self, owner: Owner) -> None:
        """Give keying to `owner` under a new epoch, which voids every order still on its way."""
        async with self._turn:
            self.withdraw()
            installed = await self._without_outdated(await self._backend.sas())
        hits = self._hits
        inbound: dict[int, list[int]] = {sa.peer: [] for sa in installed if sa.peer in hits}
        for sa in installed:
            if sa.inbound and sa.peer in hits:
                inbound[sa.peer].append(sa.spi)
        outbound = {sa.peer: sa.spi for sa in installed if not sa.inbound}
        for number, spi in outbound.items():
            if number in hits and not (exchange := self.exchanges[hits[number]]).keys:
                exchange.keys = self._notes.read(number, spi)
        sas = (
            RunningSas(peer=hits[n], inbound=tuple(s), outbound=outbound.get(n)) for n, s in inbound.items()
        )
        self._owner = owner
        owner(Grant(epoch=self._epoch, sas=tuple(sas)))
        for peer, protection in self._terms.items():
            owner(Terms(peer=peer, protection=protection, lacking=self._lacking))
        for sa in installed:
            if sa.inbound and sa.packets and sa.peer in hits:
                owner(SaUsed(peer=hits[sa.peer], spi=sa.spi))
        # The SAs have died with the engine. A spoke would call only once it had missed its probes.
        for number in self._callers:
            if number not in outbound and (lost := self._notes.last(number)):
                self.throttle.trust(hits[number], lost.remote.address)
                owner(Rekey(peer=hits[number], address=lost.remote.address, port=lost.remote.port))

    async def _without_outdated(self, installed: Sequence[InstalledSa]) -> list[InstalledSa]:
        """Remove inbound SAs that the peer has left behind.

        Owners in quick succession would pile them up, until one made room by dropping the SA in use.
        """
        inbound: dict[int, list[InstalledSa]] = defaultdict(list)
        for sa in installed:
            if sa.inbound:
                inbound[sa.peer].append(sa)
        outdated: set[InstalledSa] = set()
        for peer, sas in inbound.items():
            if len(sas) > _OUTDATED_KEPT + 1:
                ranks = {spi: rank for rank, spi in enumerate(self._notes.inbound(peer))}
                in_use = max(ranks.get(sa.spi, -1) if sa.packets else -1 for sa in sas)
                older = [sa for sa in sas if ranks.get(sa.spi, -1) < in_use]
                outdated.update(sorted(older, key=lambda sa: ranks.get(sa.spi, -1))[:-_OUTDATED_KEPT])
        for sa in outdated:
            await self._backend.remove_inbound(sa.peer, sa.spi)
        return [sa for sa in installed if sa not in outdated]

    @property
    def has_owner(self) -> bool:
        return self._owner is not None

    def withdraw(self) -> None:
        self._epoch += 1
        self._owner = None
        self._unused.clear()

    def relay(self, packet: bytes, source: Endpoint) -> None:
        """Pass a HIP packet up if a peer may have sent it. Strangers never cost the controller anything."""
        try:
            header = peek(packet)
        except HipError:
            return
        from_a_peer = header.receiver == self._hit and header.sender in self._numbers
        if self._owner and from_a_peer and self.throttle.admits(header, source.address, time.monotonic()):
            exchange = self.exchanges[header.sender]
            if header.type is PacketType.R1 and exchange.i1_sent_at is not None:
                exchange.round_trip, exchange.i1_sent_at = time.monotonic() - exchange.i1_sent_at, None
            may_be_a_move = exchange.keys and (
                source != exchange.keys.remote or len(self._hits) <= _FEW_PEERS
            )
            if may_be_a_move and header.type in (PacketType.I1, PacketType.UPDATE):
                self.needs_owner.set()
            self._owner(HipReceived(packet=packet, address=source.address, port=source.port))

    def dial(self, peer: IPv6Address, endpoint: Endpoint) -> None:
        if peer in self._numbers:
            self.throttle.trust(peer, endpoint.address)
            self.tell(Dial(peer=peer, address=endpoint.address, port=endpoint.port))

    def tell(self, news: KeyingNews) -> None:
        if self._owner:
            self._owner(news)
            if isinstance(news, Moved):
                self.needs_owner.set()

    async def drop(self, peer: IPv6Address) -> None:
        async with self._turn:
            await self._obey(RemoveAllSas(peer=peer))

    async def carry_out(self, keying: Keying) -> None:
        """An order that fails leaves the keying without an owner, until it is granted anew."""
        async with self._turn:
            if keying.epoch != self._epoch:
                return
            try:
                for order in keying.orders:
                    await self._obey(order)
            except (BackendError, HipError, ValueError) as error:
                # What follows a failed order may announce an SA that is not there.
                _log.warning("keying starts over: %s", error)
                self.withdraw()

    async def report_first_use(self) -> None:
        """Tell the owner when a new inbound SA carries traffic, so that it can retire the old ones."""
        while True:
            await self._has_unused.wait()
            await asyncio.sleep(_FIRST_USE_POLL)
            awaited = list(self._unused)
            packets = {(sa.peer, sa.spi): sa.packets for sa in await self._backend.sas() if sa.inbound}
            for key in awaited:
                if key not in packets:
                    self._unused.pop(key, None)
                elif packets[key] and (peer := self._unused.pop(key, None)) and self._owner:
                    self._owner(SaUsed(peer=peer, spi=key[1]))
            if not self._unused:
                self._has_unused.clear()

    async def _obey(self, order: Order) -> None:
        if isinstance(order, SendHip):
            if (header := peek(order.packet)).receiver in self._numbers:
                if header.type is PacketType.I1:
                    self.exchanges[header.receiver].i1_sent_at = time.monotonic()
                self._backend.send_hip(self._signer.sign(order.packet), Endpoint(order.address, order.port))
            return
        # An order for a peer that has just left the wiring is late, not wrong.
        if (number := self._numbers.get(order.peer)) is None:
            return
        exchange = self.exchanges[order.peer]
        match order:
            case InstallSa():
                await self._install(number, order, exchange)
            case RemoveInboundSa():
                await self._backend.remove_inbound(number, order.spi)
            case RemoveAllSas():
                await self._backend.remove_all(number)
                exchange.keys = None
                self._notes.forget(number)
            case NoteMismatch():
                exchange.mismatch = order.reason, time.monotonic() + _MISMATCH_LIFE

    async def _install(self, number: int, order: InstallSa, exchange: Exchange) -> None:
        sa = SecurityAssociation(
            order.spi, EspSuite(order.suite), order.encryption_key, order.authentication_key
        )
        remote = Endpoint(order.address, order.port)
        if order.inbound:
            self._notes.add_inbound(number, sa.spi)
            try:
                await self._backend.install_inbound(number, sa, remote)
            except MissingCipherError:
                # The next owner will not offer it.
                self._lacking += (sa.cipher.value,)
                raise
            self._unused[number, order.spi] = order.peer
            self._has_unused.set()
            return
        # Looked up first, so that an address which changes meanwhile shows as a move.
        local = source_towards(order.address)
        await self._backend.install_outbound(number, sa, remote)
        self.throttle.trust(order.peer, order.address)
        if exchange.mismatch:
            reason, until = exchange.mismatch
            exchange.mismatch = reason, min(until, time.monotonic() + _PROBES_UP)
        exchange.keys = RunningKeys(
            spi=sa.spi,
            awaits_post_quantum=order.awaits_post_quantum,
            cipher=sa.cipher,
            dh_group=order.dh_group,
            identity=order.identity,
            post_quantum=order.post_quantum,
            local=local,
            remote=remote,
            installed_ms=math.ceil(1000 * time.monotonic()),
        )
        self._notes.write(number, exchange.keys)
