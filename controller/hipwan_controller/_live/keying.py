"""The controller as the owner of one switch's keying, taking turns with all the others."""

import asyncio
from collections.abc import Callable, Collection
from ipaddress import IPv6Address

from hipwan_channel import Dial, Grant, HipReceived, Keying, KeyingNews, Rekey, Tunnel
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
        self._keyer = Keyer(switch, identity, grant, send)
        self._turns = turns
        self._wishes: dict[IPv6Address, Dial | Rekey] = {}
        self._beginning: asyncio.Task[None] | None = None
        self._stopped = False

    def set_peers(self, tunnels: Collection[Tunnel]) -> None:
        self._keyer.set_peers(tunnels)
        peers = {tunnel.hit for tunnel in tunnels}
        self._wishes = {peer: wish for peer, wish in self._wishes.items() if peer in peers}

    async def handle(self, news: KeyingNews) -> None:
        """While this waits, the switch's next messages stay unread, so it cannot fill the memory."""
        if isinstance(news, Dial | Rekey):
            # A base exchange brings new keys too.
            if isinstance(news, Dial) or news.peer not in self._wishes:
                self._wishes[news.peer] = news
            if not self._beginning or self._beginning.done():
                self._beginning = asyncio.create_task(self._begin_exchanges())
            return
        if isinstance(news, HipReceived):
            await self._turns.take(Work.PACKET)
        if not self._stopped:
            self._keyer.handle(news)

    def stop(self) -> None:
        self._stopped = True
        self._wishes.clear()
        self._keyer.stop()

    async def _begin_exchanges(self) -> None:
        while self._wishes:
            await self._turns.take(Work.EXCHANGE)
            if self._wishes:
                self._keyer.handle(self._wishes.pop(next(iter(self._wishes))))
