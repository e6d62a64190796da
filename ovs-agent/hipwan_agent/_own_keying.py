"""The agent as the owner of its keying: always with `keying: edge`, and else while it has no controller."""

import asyncio
from collections.abc import Iterable
from typing import NoReturn

from hipwan_agent._keying import Keyring
from hipwan_channel import Grant, Keying, KeyingNews, Tunnel
from hipwan_hip import PublicIdentity
from hipwan_keying import Keyer


class OwnKeying:
    def __init__(self, switch: str, identity: PublicIdentity, keyring: Keyring) -> None:
        self._switch = switch
        self._identity = identity
        self._keyring = keyring
        self._keyer: Keyer | None = None
        self._tunnels: tuple[Tunnel, ...] = ()
        self._orders = asyncio.Queue[Keying]()

    def set_peers(self, tunnels: Iterable[Tunnel]) -> None:
        self._tunnels = tuple(tunnels)
        if self._keyer:
            self._keyer.set_peers(self._tunnels)

    def hear(self, message: Grant | KeyingNews) -> None:
        if isinstance(message, Grant):
            self.resign()
            self._keyer = Keyer(self._switch, self._identity, message, self._orders.put_nowait)
            self._keyer.set_peers(self._tunnels)
        elif self._keyer:
            self._keyer.handle(message)

    def resign(self) -> None:
        if self._keyer:
            self._keyer.stop()
        self._keyer = None

    async def work(self) -> NoReturn:
        try:
            while True:
                await self._keyring.carry_out(await self._orders.get())
        finally:
            self.resign()
