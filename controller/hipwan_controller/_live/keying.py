"""The controller as the owner of one switch's keying, taking turns with all the others."""

import asyncio
from collections.abc import Callable, Collection
from ipaddress import IPv6Address

from hipwan_channel import Dial, Grant, HipReceived, InstallSa, Keying, KeyingNews, Rekey, Tunnel
from hipwan_controller._live.turns import Turns, Work
from hipwan_hip import PublicIdentity
from hipwan_keying import Keyer


class PacedKeyer:
    def __init__(
        self,
        switch: str,
        identity: PublicIdentity,
        grant: Grant,
        send: Callable[[Keying], None],
        turns: Turns,
    ) -> None:
        self._keyer = Keyer(switch, identity, grant, self._pass_on, when_due=self._note_due)
        self._send = send
        self._turns = turns
        self._wishes: dict[IPv6Address, Dial | Rekey] = {}
        self._under_way: dict[IPv6Address, tuple[Dial | Rekey, Callable[[], None]]] = {}
        self._beginning: asyncio.Task[None] | None = None
        self._expiring: asyncio.Task[None] | None = None
        self._stopped = False

    def set_peers(self, tunnels: Collection[Tunnel]) -> None:
        self._keyer.set_peers(tunnels)
        for gone in {*self._wishes, *self._under_way} - {tunnel.hit for tunnel in tunnels}:
            self._wishes.pop(gone, None)
            self._under_way.pop(gone, None)

    async def handle(self, news: KeyingNews) -> None:
        """While this waits, the switch's next messages stay unread, so it cannot fill the memory."""
        if isinstance(news, HipReceived):
            await self._turns.take(Work.PACKET)
        if self._stopped:
            return
        if not isinstance(news, Dial | Rekey):
            self._keyer.handle(news)
        # A base exchange brings new keys too.
        elif isinstance(news, Dial) or not isinstance(self._wishes.get(news.peer), Dial):
            self._wishes[news.peer] = news
            if not self._beginning or self._beginning.done():
                self._beginning = asyncio.create_task(self._begin_exchanges())

    def stop(self) -> None:
        self._stopped = True
        self._wishes.clear()
        self._keyer.stop()

    async def _begin_exchanges(self) -> None:
        while self._wishes:
            finish = await self._turns.admit_exchange()
            if not self._wishes:
                finish()
                return
            wish = self._wishes.pop(next(iter(self._wishes)))
            self._under_way[wish.peer] = wish, finish
            self._keyer.handle(wish)

    def _note_due(self, expire: Callable[[], None]) -> None:
        async def in_turn() -> None:
            await self._turns.take(Work.TIMER)
            if not self._stopped:
                expire()

        if not self._expiring or self._expiring.done():
            self._expiring = asyncio.create_task(in_turn())

    def _pass_on(self, keying: Keying) -> None:
        for order in keying.orders:
            if isinstance(order, InstallSa) and not order.inbound and order.peer in self._under_way:
                wish, finish = self._under_way[order.peer]
                # The agent repeats a dial while the tunnel is dead, and would have it keyed twice.
                if isinstance(wish, Dial) and self._wishes.get(order.peer) == wish:
                    del self._wishes[order.peer]
                if not order.awaits_post_quantum:
                    del self._under_way[order.peer]
                    finish()
        self._send(keying)
