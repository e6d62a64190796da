"""Runs a host on sockets and the real clock, for the command line. With no data path, it drops SAs."""

import select
import time
from collections.abc import Callable, Iterator, Sequence

from ._actions import Action, Closed, Established, Failed, Send
from ._error import HipError
from ._host import Host
from ._identity import PrivateIdentity
from ._packet import peek
from ._signature import Signer
from ._sockets import RawSocket, UdpSocket

Event = Established | Closed | Failed

_LONGEST_SLEEP = 60.0


class Driver:
    def __init__(
        self,
        identity: PrivateIdentity,
        sockets: Sequence[UdpSocket | RawSocket],
        on_refusal: Callable[[str], None],
    ) -> None:
        self.host = Host(identity.public)
        self._signer = Signer(identity)
        self._sockets = sockets
        self._on_refusal = on_refusal

    def events(self, first: Sequence[Action], seconds: float) -> Iterator[Event]:
        """Carry out `first`, and then serve the sockets and timers for `seconds`, which may be infinite."""
        end = time.monotonic() + seconds
        yield from self._perform(first)
        while (now := time.monotonic()) < end:
            deadline = self.host.deadline()
            wake = min(end, now + _LONGEST_SLEEP if deadline is None else deadline)
            ready, _, _ = select.select([each.socket for each in self._sockets], [], [], max(0, wake - now))
            for each in self._sockets:
                if each.socket in ready:
                    yield from self._perform(self._receive(each))
            yield from self._perform(self.host.expire(time.monotonic()))

    def _receive(self, source: UdpSocket | RawSocket) -> list[Action]:
        try:
            return self.host.receive(*source.receive(), time.monotonic())
        except (HipError, OSError) as error:
            self._on_refusal(str(error))
            return []

    def _perform(self, actions: Sequence[Action]) -> Iterator[Event]:
        for action in actions:
            if isinstance(action, Send):
                yield from self._send(action)
            elif isinstance(action, Event):
                yield action

    def _send(self, send: Send) -> Iterator[Failed]:
        socket = next(each for each in self._sockets if each.local.address.version == send.to.address.version)
        try:
            socket.send(self._signer.sign(send.packet), send.to)
        except OSError as error:
            yield Failed(peek(send.packet).receiver, f"cannot send to {send.to}: {error.strerror}")
