"""The switch's half of keying: it holds the SAs and the private key, and the owner holds the rest."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from ipaddress import IPv6Address

from hipwan_agent._backends.interface import Backend, BackendError
from hipwan_agent._throttle import Throttle
from hipwan_channel import (
    Dial,
    Grant,
    HipReceived,
    InstallSa,
    Keying,
    Order,
    RemoveAllSas,
    RemoveInboundSa,
    RunningSas,
    SaUsed,
    SendHip,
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

Owner = Callable[[Grant | Dial | HipReceived | SaUsed], None]


@dataclass
class Exchange:
    """What may be told of the last base exchange with a peer."""

    cipher: str | None = None
    remote: Endpoint | None = None
    i1_sent_at: float | None = None
    round_trip: float | None = None
    """From I1 to R1. Only the end that dialled knows it."""


class Keyring:
    def __init__(self, identity: PrivateIdentity, backend: Backend) -> None:
        self._hit = identity.hit
        self._signer = Signer(identity)
        self._backend = backend
        self._numbers: Mapping[IPv6Address, int] = {}
        self.throttle = Throttle()
        self.keyed_at: dict[IPv6Address, float] = {}
        self.exchanges: Mapping[IPv6Address, Exchange] = {}
        self._turn = asyncio.Lock()
        self._owner: Owner | None = None
        self._epoch = 0
        self._unused: dict[tuple[int, int], IPv6Address] = {}
        self._has_unused = asyncio.Event()

    def set_peers(self, tunnels: Iterable[Tunnel]) -> None:
        self._numbers = {tunnel.hit: tunnel.number for tunnel in tunnels}
        self.keyed_at = {hit: at for hit, at in self.keyed_at.items() if hit in self._numbers}
        self.exchanges = {hit: self.exchanges.get(hit) or Exchange() for hit in self._numbers}
        self.throttle.keep_only(self._numbers)

    async def grant(self, owner: Owner) -> None:
        """Give keying to `owner` under a new epoch, which voids every order still on its way."""
        async with self._turn:
            self.withdraw()
            installed = await self._backend.sas()
        hits = {number: hit for hit, number in self._numbers.items()}
        inbound: dict[int, list[int]] = {sa.peer: [] for sa in installed if sa.peer in hits}
        for sa in installed:
            if sa.inbound and sa.peer in hits:
                inbound[sa.peer].append(sa.spi)
        outbound = {sa.peer: sa.spi for sa in installed if not sa.inbound}
        sas = (
            RunningSas(peer=hits[n], inbound=tuple(s), outbound=outbound.get(n)) for n, s in inbound.items()
        )
        self._owner = owner
        owner(Grant(epoch=self._epoch, sas=tuple(sas)))
        for sa in installed:
            if sa.inbound and sa.packets and sa.peer in hits:
                owner(SaUsed(peer=hits[sa.peer], spi=sa.spi))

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
            self._owner(HipReceived(packet=packet, address=source.address, port=source.port))

    def dial(self, peer: IPv6Address, endpoint: Endpoint) -> None:
        if self._owner and peer in self._numbers:
            self.throttle.trust(peer, endpoint.address)
            self._owner(Dial(peer=peer, address=endpoint.address, port=endpoint.port))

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
        match order:
            case InstallSa():
                await self._install(number, order)
            case RemoveInboundSa():
                await self._backend.remove_inbound(number, order.spi)
            case RemoveAllSas():
                await self._backend.remove_all(number)

    async def _install(self, number: int, order: InstallSa) -> None:
        sa = SecurityAssociation(
            order.spi, EspSuite(order.suite), order.encryption_key, order.authentication_key
        )
        remote = Endpoint(order.address, order.port)
        if order.inbound:
            await self._backend.install_inbound(number, sa, remote)
            self._unused[number, order.spi] = order.peer
            self._has_unused.set()
        else:
            await self._backend.install_outbound(number, sa, remote)
            self.keyed_at[order.peer] = time.monotonic()
            self.throttle.trust(order.peer, order.address)
            if exchange := self.exchanges.get(order.peer):
                # The key ends in four bytes of salt (RFC 4106 §8.1).
                exchange.cipher, exchange.remote = f"AES-{8 * (len(order.encryption_key) - 4)}-GCM", remote
