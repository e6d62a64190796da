"""Who owns the switch's keying: the controller while it may and can, and else the agent.

A clone's has no owner, so it neither dials nor answers.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import NoReturn

from hipwan_agent._keying import Keyring
from hipwan_agent._own_keying import OwnKeying
from hipwan_agent._standing import Standing
from hipwan_channel import Connection

_log = logging.getLogger(__name__)

_REGRANT_PAUSE = 1.0
# For how long after the owner was last needed its silence counts. Otherwise the heartbeat decides.
_NEEDED_FOR = 2.0
_POLL = 0.05
_DISTRUST = 5.0


class Custody:
    def __init__(self, keyring: Keyring, own_keying: OwnKeying, standing: Standing) -> None:
        self.is_held = False
        """The controller knows another plan than the one that the switch runs."""
        self._standing = standing
        self._keyring = keyring
        self._own_keying = own_keying
        self._edge = False
        self._controller: Connection | None = None
        self._holder: Connection | None = None
        self._granted_at = float("-inf")
        self._stalled_at = float("-inf")

    @property
    def is_own(self) -> bool:
        return self._holder is None

    def set_controller(self, controller: Connection | None) -> None:
        self._controller, self._stalled_at = controller, float("-inf")
        if self._holder:
            self._keyring.withdraw()

    def set_edge(self, *, edge: bool) -> None:
        self._edge = edge
        if edge and self._holder:
            self._keyring.withdraw()

    async def watch_for_stalls(self, on_stall: Callable[[], None]) -> NoReturn:
        """A tunnel that has moved carries nothing while it waits for the owner."""
        while True:
            await self._keyring.needs_owner.wait()
            self._keyring.needs_owner.clear()
            until = time.monotonic() + _NEEDED_FOR
            while self._holder and time.monotonic() < until:
                if self._holder.is_stalled:
                    _log.warning("keying without the controller, which acknowledges nothing")
                    self._stalled_at = time.monotonic()
                    on_stall()
                    break
                await asyncio.sleep(_POLL)

    async def settle(self) -> bool:
        """Return whether the keying has just been granted anew."""
        if self._standing.is_barred:
            await self._give_up_keys()
            return False
        now = time.monotonic()
        if self._controller and now - self._stalled_at < _DISTRUST and self._controller.is_stalled:
            self._stalled_at = now
        stays_here = self._edge or self.is_held or now - self._stalled_at < _DISTRUST
        wanted = None if stays_here else self._controller
        if wanted is self._holder and (self._keyring.has_owner or now - self._granted_at < _REGRANT_PAUSE):
            return False
        self._holder, self._granted_at = wanted, now
        self._own_keying.resign()
        await self._keyring.grant(wanted.send if wanted else self._own_keying.hear)
        return True

    async def _give_up_keys(self) -> None:
        self._holder = None
        self._own_keying.resign()
        self._keyring.withdraw()
        for peer in self._keyring.keyed_at:
            await self._keyring.drop(peer)
