"""One association from the initiator's side, a step at a time."""

import time
from collections.abc import Callable
from typing import TypeVar

from .._actions import Closed, Endpoint, Established, Failed, Notified, Rekeyed
from .._driver import Driver, Event
from .._error import HipError
from .._hit import Hit

_Awaited = TypeVar("_Awaited", Established, Rekeyed)

_CLOSE_WAIT = 2.0


class Caller:
    """All steps but `close` share `seconds`. `on_event` hears of each success, and of each NOTIFY."""

    def __init__(
        self,
        driver: Driver,
        peer: Hit,
        remote: Endpoint,
        seconds: float,
        on_event: Callable[[Event], None] = lambda event: None,
    ) -> None:
        self._driver = driver
        self._peer = peer
        self._remote = remote
        self._seconds = seconds
        self._end = time.monotonic() + seconds
        self._on_event = on_event

    def connect(self) -> Established:
        self._driver.perform(self._driver.host.connect(self._peer, self._remote, time.monotonic()))
        established = self._await(Established, "exchange")
        if established.post_quantum:
            self._await(Rekeyed, "post-quantum rekey")
        return established

    def rekey(self) -> None:
        self._driver.perform(self._driver.host.rekey(self._peer, time.monotonic()))
        self._await(Rekeyed, "rekey")

    def close(self) -> None:
        self._driver.perform(self._driver.host.close(self._peer, time.monotonic()))
        for event in self._driver.events(_CLOSE_WAIT):
            if event == Closed(self._peer):
                break

    def _await(self, kind: type[_Awaited], what: str) -> _Awaited:
        cause = None
        for event in self._driver.events(self._end - time.monotonic()):
            match event:
                case _ if event.peer != self._peer:
                    pass
                case _ if isinstance(event, kind):
                    self._on_event(event)
                    return event
                case Failed(refused=True):
                    raise HipError(f"no {what} with {self._peer}: {event.reason}; allow more at either end")
                case Failed():
                    cause = cause or event.reason
                case Notified():
                    self._on_event(event)
                    cause = f"the peer reports {event.text}"
                case Closed():
                    raise HipError(f"no {what} with {self._peer}: it closed the association; see its log")
        cause = cause or f"nothing usable came from {self._remote}"
        carrier = "UDP" if self._remote.port else "protocol 139"
        raise HipError(
            f"no {what} with {self._peer} in {self._seconds:g} s: {cause}; check the HIT, "
            f"that the peer listens there, and that {carrier} gets through"
        )
