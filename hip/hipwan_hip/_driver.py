"""Runs a host on sockets and the real clock, for the command line. With no data path, it drops SAs."""

import select
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence

from ._actions import Action, Closed, Established, Failed, Notified, Rekeyed, Send
from ._error import HipError
from ._host import Host
from ._identity import PrivateIdentity
from ._packet import peek
from ._policy import Policy
from ._signature import Signer
from ._sockets import HipSocket

Event = Established | Rekeyed | Closed | Failed | Notified

_LONGEST_SLEEP = 60.0
# After so many packets from one socket, the others and the timers have their turn.
_BATCH = 64


class Driver:
    def __init__(
        self,
        identity: PrivateIdentity,
        policy: Policy,
        sockets: Sequence[HipSocket],
        on_refusal: Callable[[str], None] | None = None,
    ) -> None:
        """There is at most one socket for each version of IP."""
        self.host = Host(identity.public, policy=policy, first_generation=int(time.time()))
        self._signer = Signer(identity)
        self._on_refusal = on_refusal
        self._by_version = {each.local.address.version: each for each in sockets}
        self._by_descriptor = {each.socket.fileno(): each for each in sockets}
        self._poll = select.poll()
        for descriptor in self._by_descriptor:
            self._poll.register(descriptor, select.POLLIN)
        self._events: deque[Event] = deque()

    def perform(self, actions: Iterable[Action]) -> None:
        """Send the packets now, and keep the events for `events`."""
        for action in actions:
            if isinstance(action, Send):
                self._send(action)
            elif isinstance(action, Event):
                self._events.append(action)

    def events(self, seconds: float) -> Iterator[Event]:
        """Serve the sockets and timers for `seconds`, which may be infinite. Leaving early loses no event."""
        end = time.monotonic() + seconds
        while True:
            while self._events:
                yield self._events.popleft()
            if (now := time.monotonic()) >= end:
                return
            deadline = self.host.deadline()
            if deadline is not None and deadline <= now:
                self.perform(self.host.expire(now))
                continue
            wake = min(end, now + _LONGEST_SLEEP, end if deadline is None else deadline)
            for descriptor, _ in self._poll.poll(1000 * (wake - now)):
                yield from self._read(self._by_descriptor[descriptor])

    def _read(self, source: HipSocket) -> Iterator[Event]:
        for _ in range(_BATCH):
            try:
                if arrival := source.receive():
                    self.perform(self.host.receive(*arrival, time.monotonic()))
            except BlockingIOError:
                return
            except (HipError, OSError) as error:
                if self._on_refusal:
                    self._on_refusal(str(error))
                if isinstance(error, HipError) and error.reply:
                    self._send(error.reply)
            while self._events:
                yield self._events.popleft()

    def _send(self, send: Send) -> None:
        try:
            self._by_version[send.to.address.version].send(self._signer.sign(send.packet), send.to)
        except OSError as error:
            self._events.append(
                Failed(peek(send.packet).receiver, f"cannot send to {send.to}: {error.strerror}")
            )
