"""A responder that answers anyone, in bounded memory."""

import time
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from .._actions import Established
from .._driver import Driver, Event
from .._hit import Hit
from .._identity import PrivateIdentity
from .._policy import Policy
from .._sockets import HipSocket
from .processes import Child, Children

ASSOCIATIONS_KEPT = 2000


@dataclass(frozen=True)
class Listener:
    identity: PrivateIdentity
    policy: Policy
    associations: int = ASSOCIATIONS_KEPT
    """Anyone may connect and never close, so beyond this many the oldest is forgotten."""
    on_event: Callable[[Event], None] | None = None
    on_refusal: Callable[[str], None] | None = None

    def serve(self, sockets: Sequence[HipSocket], end: float) -> None:
        """`end` is on the monotonic clock."""
        driver = Driver(self.identity, self.policy, sockets, self.on_refusal)
        peers: OrderedDict[Hit, None] = OrderedDict()
        for event in driver.events(end - time.monotonic()):
            if self.on_event:
                self.on_event(event)
            if isinstance(event, Established):
                peers[event.peer] = None
                peers.move_to_end(event.peer)
                if len(peers) > self.associations:
                    driver.host.forget(peers.popitem(last=False)[0])

    def start_workers(
        self, children: Children, sockets: Sequence[Sequence[HipSocket]], end: float
    ) -> list[Child[None]]:
        """One address reaches every worker by changing its port, so they divide its R1s between them."""
        share = max(1, self.policy.r1_rate // len(sockets))
        worker = replace(self, policy=replace(self.policy, r1_rate=share))
        return [children.start("a worker", partial(worker.serve, own, end)) for own in sockets]
