"""The switch's half of keying: it holds the SAs and the private key, and the owner holds the rest."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from ipaddress import IPv6Address

from hipwan_agent._backends.interface import Backend, BackendError
from hipwan_channel import (
    AgentMessage,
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
from hipwan_hip import Endpoint, EspSuite, HipError, PrivateIdentity, SecurityAssociation, Signer, peek

_log = logging.getLogger(__name__)

_FIRST_USE_POLL = 0.25
_REGRANT_PAUSE = 1.0
# HIP packets relayed for each peer. A base exchange takes two.
_RELAY_BURST = 20.0
_RELAY_RATE = 10.0

Owner = Callable[[AgentMessage], None]


class _Allowance:
    """A token bucket."""

    def __init__(self) -> None:
        self._tokens = _RELAY_BURST
        self._at = time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        self._tokens = min(_RELAY_BURST, self._tokens + (now - self._at) * _RELAY_RATE)
        self._at = now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True


class Keyring:
    def __init__(self, identity: PrivateIdentity, backend: Backend) -> None:
        self._hit = identity.hit
        self._signer = Signer(identity)
        self._backend = backend
        self._numbers: Mapping[IPv6Address, int] = {}
        self._allowances: Mapping[IPv6Address, _Allowance] = {}
        self._owner: Owner | None = None
        self._epoch = 0
        self._unused: dict[tuple[int, int], IPv6Address] = {}
        self._has_unused = asyncio.Event()

    def set_peers(self, tunnels: Iterable[Tunnel]) -> None:
        self._numbers = {tunnel.hit: tunnel.number for tunnel in tunnels}
        self._allowances = {hit: self._allowances.get(hit) or _Allowance() for hit in self._numbers}

    async def grant(self, owner: Owner) -> None:
        """Give keying to `owner` under a new epoch, which voids every order still on its way."""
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
        allowance = self._allowances.get(header.sender)
        if self._owner and header.receiver == self._hit and allowance and allowance.take():
            self._owner(HipReceived(packet=packet, address=source.address, port=source.port))

    async def carry_out(self, keying: Keying) -> None:
        owner = self._owner
        if owner is None or keying.epoch != self._epoch:
            return
        try:
            for order in keying.orders:
                await self._obey(order)
        except (BackendError, HipError, ValueError) as error:
            # What follows a failed order may announce an SA that is not there. The owner must start afresh.
            _log.warning("keying starts over: %s", error)
            self.withdraw()
            await asyncio.sleep(_REGRANT_PAUSE)
            await self.grant(owner)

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
            if peek(order.packet).receiver in self._numbers:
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
