"""Passes on the news that a peer's ESP comes from somewhere new, at a pace that no packet rate changes."""

import asyncio
import contextlib

from hipwan_agent._backends.interface import StrayReceiver
from hipwan_agent._backends.kernel_tunnels import inbound_peer
from hipwan_agent._xfrm import Mappings

_INTERVAL = 0.2
# How many notices are read before the loop's other work gets its turn.
_BURST = 128


class StrayWatch:
    """Each peer is reported once, and then muted until the interval ends. The others are heard meanwhile."""

    def __init__(self, mappings: Mappings, on_stray: StrayReceiver) -> None:
        self._mappings = mappings
        self._on_stray = on_stray
        self._heard: set[int] = set()
        self._interval: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()
        self._loop.add_reader(mappings, self._receive)

    def close(self) -> None:
        if self._interval is not None:
            self._interval.cancel()
        self._loop.remove_reader(self._mappings)
        self._mappings.close()

    def _receive(self) -> None:
        for _ in range(_BURST):
            if (mapping := self._mappings.receive()) is None:
                return
            if mapping.reqid in self._heard:
                continue
            if not self._heard:
                self._interval = self._loop.call_later(_INTERVAL, self._listen_again)
            self._heard.add(mapping.reqid)
            # Short of memory for the filter, the notices are read and ignored.
            with contextlib.suppress(OSError):
                self._mappings.mute(self._heard)
            if (peer := inbound_peer(mapping.reqid)) is not None:
                self._on_stray(peer, mapping.source)

    def _listen_again(self) -> None:
        self._heard.clear()
        self._mappings.mute(())
