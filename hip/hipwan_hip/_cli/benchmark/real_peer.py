"""A peer that runs the library's whole exchange beside the load, as `hipwan-hip connect` would."""

import time
from dataclasses import dataclass, field
from ipaddress import IPv4Address

from ..._actions import Endpoint, Established
from ..._driver import Driver
from ..._error import HipError
from ..._identity import PrivateIdentity
from ..binding import ANY, bind
from ..caller import Caller
from .load import Progress, Target

PATIENCE = 10.0
_INTERVAL = 1.0
_TICK = 0.01
# The load comes from 127.0.0.1, and a responder limits its R1s by address.
_OTHER_LOOPBACK = IPv4Address("127.0.0.2")


@dataclass
class Visits:
    latencies: list[float] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


class RealPeer:
    def __init__(self, identity: PrivateIdentity, target: Target) -> None:
        self._identity = identity
        self._target = target

    @property
    def has_own_address(self) -> bool:
        return self._target.endpoint.address.version == 4 and self._target.endpoint.address.is_loopback

    def visit(self, patience: float) -> tuple[Established, float]:
        """Connect and close. The seconds are those from the first I1 to the checked R2."""
        target = self._target
        address = _OTHER_LOOPBACK if self.has_own_address else ANY[target.endpoint.address.version]
        port = bind(Endpoint(address, 0))
        with port.socket:
            caller = Caller(
                Driver(self._identity, target.policy, [port]), target.hit, target.endpoint, patience
            )
            began = time.monotonic()
            established = caller.connect()
            seconds = time.monotonic() - began
            caller.close()
        return established, seconds

    def visit_during(self, progress: Progress) -> Visits:
        visits, due = Visits(), 0.0
        while not progress.is_finished:
            if not progress.done or time.monotonic() < due:
                time.sleep(_TICK)
                continue
            due = time.monotonic() + _INTERVAL
            try:
                visits.latencies.append(self.visit(PATIENCE)[1])
            except HipError as error:
                visits.failures.append(str(error))
        return visits
