"""A HIP host that works for one switch, through channel messages, for as long as one grant lasts."""

import asyncio
import logging
from collections.abc import Callable, Iterable

from hipwan_channel import (
    Dial,
    Grant,
    HipReceived,
    InstallSa,
    Keying,
    Order,
    RemoveAllSas,
    RemoveInboundSa,
    SaUsed,
    SendHip,
    Tunnel,
)
from hipwan_hip import (
    Action,
    Endpoint,
    Established,
    Failed,
    HipError,
    Hit,
    Host,
    InstallInbound,
    InstallOutbound,
    PublicIdentity,
    RemoveAll,
    RemoveInbound,
    Send,
)

_log = logging.getLogger(__name__)


class Keyer:
    def __init__(self, switch: str, identity: PublicIdentity, grant: Grant, send: Callable[[Keying], None]):
        self._switch = switch
        self._epoch = grant.epoch
        self._send = send
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._peers: dict[Hit, str] = {Hit(running.peer): "" for running in grant.sas}
        self._host = Host(identity, accepts=lambda peer: peer in self._peers)
        for running in grant.sas:
            self._host.adopt(Hit(running.peer), running.inbound, running.outbound)

    def set_peers(self, tunnels: Iterable[Tunnel]) -> None:
        """Follow the wiring. The agent has already dropped the SAs of a peer that left it."""
        peers = {Hit(tunnel.hit): tunnel.peer for tunnel in tunnels}
        for gone in self._peers.keys() - peers.keys():
            self._host.forget(gone)
        self._peers = peers

    def handle(self, message: Dial | HipReceived | SaUsed) -> None:
        now = self._loop.time()
        try:
            match message:
                case Dial():
                    self._peers.setdefault(Hit(message.peer), "")
                    actions = self._host.connect(
                        Hit(message.peer), Endpoint(message.address, message.port), now
                    )
                case HipReceived():
                    actions = self._host.receive(message.packet, Endpoint(message.address, message.port), now)
                case SaUsed():
                    actions = self._host.traffic_seen(Hit(message.peer), message.spi, now)
        except HipError as error:
            _log.debug("%s: %s", self._switch, error)
        else:
            self._carry_out(actions)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _name(self, peer: Hit) -> str:
        return self._peers.get(peer) or str(peer)

    def _expire(self) -> None:
        self._carry_out(self._host.expire(self._loop.time()))

    def _carry_out(self, actions: list[Action]) -> None:
        for action in actions:
            if isinstance(action, Established):
                _log.info("%s: keyed the tunnel to %s", self._switch, self._name(action.peer))
            elif isinstance(action, Failed):
                _log.info("%s: tunnel to %s: %s", self._switch, self._name(action.peer), action.reason)
        if orders := tuple(order for action in actions if (order := _order_for(action))):
            self._send(Keying(epoch=self._epoch, orders=orders))
        self.stop()
        if (deadline := self._host.deadline()) is not None:
            self._timer = self._loop.call_at(deadline, self._expire)


def _order_for(action: Action) -> Order | None:
    match action:
        case Send():
            return SendHip(packet=action.packet, address=action.to.address, port=action.to.port)
        case InstallInbound() | InstallOutbound():
            return InstallSa(
                peer=action.peer,
                inbound=isinstance(action, InstallInbound),
                spi=action.sa.spi,
                suite=int(action.sa.suite),
                encryption_key=action.sa.encryption_key,
                authentication_key=action.sa.authentication_key,
                address=action.remote.address,
                port=action.remote.port,
            )
        case RemoveInbound():
            return RemoveInboundSa(peer=action.peer, spi=action.spi)
        case RemoveAll():
            return RemoveAllSas(peer=action.peer)
    return None
