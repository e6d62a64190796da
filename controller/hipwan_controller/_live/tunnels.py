"""One tunnel between two enrolled switches: when to key it, and whether it works."""

import asyncio
import socket
import time
from ipaddress import ip_address

from hipwan_controller._live.agent import Agent
from hipwan_controller._live.keying import Keyer
from hipwan_controller._live.switch import LiveSwitch
from hipwan_controller._state import TunnelState
from hipwan_controller.intent import HubEndpoint
from hipwan_hip import HIP_PORT, Endpoint

# Long enough for a base exchange and for BFD to come up after it.
_PATIENCE = 10.0


class LiveTunnel:
    def __init__(self, initiator: LiveSwitch, responder: LiveSwitch, endpoint: HubEndpoint | None) -> None:
        self.initiator = initiator
        self.responder = responder
        self.endpoint = endpoint
        self.fault: str | None = None
        """Why the tunnel stays down although both of its ends are online."""
        self._keyed_by: tuple[Keyer, Keyer] | None = None
        self._hopeful_until = 0.0
        self._dialling: asyncio.Task[None] | None = None
        self._lookup_error: str | None = None

    def state(self) -> TunnelState:
        ends = ((self.initiator, self.responder), (self.responder, self.initiator))
        verdicts = [far.enrolment.identity.hit in near.agent.alive for near, far in ends if near.agent]
        if not verdicts:
            return TunnelState.UNKNOWN
        return TunnelState.UP if all(verdicts) else TunnelState.DOWN

    def tend(self) -> None:
        """Start a base exchange if either end has a new owner of its keying, or the tunnel stays dead."""
        ours = _keyer_ready_for(self.initiator, self.responder)
        theirs = _keyer_ready_for(self.responder, self.initiator)
        if not (ours and theirs and self.responder.agent):
            self._keyed_by = self.fault = None
            return
        now = time.monotonic()
        if self._keyed_by == (ours, theirs):
            if self.state() is TunnelState.UP:
                self.fault = None
                self._hopeful_until = now + _PATIENCE / 2
            if now < self._hopeful_until:
                return
            self.fault = self._explain(self.responder.agent)
        self._keyed_by = (ours, theirs)
        self._hopeful_until = now + _PATIENCE
        self.stop()
        self._dialling = asyncio.create_task(self._dial(ours, self._target(self.responder.agent)))

    def stop(self) -> None:
        if self._dialling:
            self._dialling.cancel()

    def _target(self, responder: Agent) -> HubEndpoint:
        return self.endpoint or HubEndpoint(host=str(responder.hello.address), port=HIP_PORT)

    def _explain(self, responder: Agent) -> str:
        target = self._target(responder)
        cause = self._lookup_error or f"check that UDP reaches {target.host}:{target.port} and comes back"
        return f"the tunnel to {self.responder.name} is down: {cause}"

    async def _dial(self, keyer: Keyer, target: HubEndpoint) -> None:
        try:
            found = await asyncio.get_running_loop().getaddrinfo(target.host, None, family=socket.AF_INET)
        except OSError as error:
            self._lookup_error = f"the controller cannot resolve {target.host} ({error.strerror})"
            return
        self._lookup_error = None
        if keyer is _keyer_ready_for(self.initiator, self.responder):
            keyer.connect(
                self.responder.enrolment.identity.hit, Endpoint(ip_address(found[0][4][0]), target.port)
            )


def _keyer_ready_for(near: LiveSwitch, far: LiveSwitch) -> Keyer | None:
    keyer = near.agent.keyer if near.agent else None
    return keyer if keyer and keyer.accepts(far.enrolment.identity.hit) else None
