"""A HIP host that works for one switch, through channel messages, for as long as one grant lasts."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Sequence

from hipwan_channel import (
    Dial,
    Grant,
    HipReceived,
    InstallSa,
    Keying,
    KeyingNews,
    Moved,
    NoteMismatch,
    Order,
    Protection,
    Rekey,
    RemoveAllSas,
    RemoveInboundSa,
    SaUsed,
    SendHip,
    Terms,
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
    Notified,
    Policy,
    PublicIdentity,
    Rekeyed,
    RemoveAll,
    RemoveInbound,
    Send,
    State,
)
from hipwan_keying._generations import Generations
from hipwan_keying._terms import policy_of

_log = logging.getLogger(__name__)
_GENERATIONS = Generations()

# The one refusal that an initiator cannot foresee from the R1.
_BLOCKED = "BLOCKED_BY_POLICY"
_BLOCKED_REASON = "the peer's policy refuses this switch; see its `identities` and `post_quantum`"


class Keyer:
    """`when_due` is handed the work of a timer that has run out, and may put it off."""

    def __init__(
        self,
        switch: str,
        identity: PublicIdentity,
        grant: Grant,
        send: Callable[[Keying], None],
        *,
        when_due: Callable[[Callable[[], None]], None] = lambda expire: expire(),
    ):
        self._when_due = when_due
        self._switch = switch
        self._epoch = grant.epoch
        self._send = send
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._peers: dict[Hit, str] = {Hit(running.peer): "" for running in grant.sas}
        self._terms: dict[Hit, Terms] = {}
        self._complaints: dict[Hit, str] = {}
        self._host = Host(
            identity,
            accepts=lambda peer: peer in self._peers,
            policy=self._policy,
            first_generation=_GENERATIONS.first(),
        )
        for running in grant.sas:
            self._host.adopt(Hit(running.peer), running.inbound, running.outbound)

    def set_peers(self, tunnels: Iterable[Tunnel]) -> None:
        """Follow the wiring. The agent has already dropped the SAs of a peer that left it."""
        peers = {Hit(tunnel.hit): tunnel.peer for tunnel in tunnels}
        for gone in self._peers.keys() - peers.keys():
            self._host.forget(gone)
            self._terms.pop(gone, None)
            self._complaints.pop(gone, None)
        self._peers = peers

    def handle(self, message: KeyingNews) -> None:
        try:
            actions = self._tell_host(message, self._loop.time())
        except HipError as error:
            _log.debug("%s: %s", self._switch, error)
            actions = [error.reply] if error.reply else []
        self._carry_out(actions)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _tell_host(self, message: KeyingNews, now: float) -> Sequence[Action]:
        host = self._host
        if isinstance(message, HipReceived):
            return host.receive(message.packet, Endpoint(message.address, message.port), now)
        peer = Hit(message.peer)
        if isinstance(message, SaUsed):
            return host.traffic_seen(peer, message.spi, now)
        self._peers.setdefault(peer, "")
        if isinstance(message, Terms):
            self._terms[peer] = message
        try:
            self._policy(peer)
        except HipError as error:
            host.forget(peer)
            return [Failed(peer, str(error), refused=True)]
        match message:
            case Dial():
                return host.connect(peer, Endpoint(message.address, message.port), now)
            case Rekey():
                return host.rekey(peer, now, Endpoint(message.address, message.port))
            case Moved() if message.own_address:
                return host.roam(peer, Endpoint(message.address, message.port), message.own_address, now)
            case Moved():
                return host.follow(peer, Endpoint(message.address, message.port), now)
        return []

    def _policy(self, peer: Hit) -> Policy:
        terms = self._terms.get(peer)
        return policy_of(terms.protection, terms.lacking) if terms else policy_of(Protection())

    def _expire(self) -> None:
        self._carry_out(self._host.expire(self._loop.time()))

    def _carry_out(self, actions: Sequence[Action]) -> None:
        orders = []
        for action in actions:
            self._record(action)
            if order := self._order_for(action):
                orders.append(order)
        if orders:
            self._send(Keying(epoch=self._epoch, orders=tuple(orders)))
        self.stop()
        if (deadline := self._host.deadline()) is not None:
            self._timer = self._loop.call_at(deadline, self._when_due, self._expire)

    def _record(self, action: Action) -> None:
        if not isinstance(action, Established | Rekeyed | Failed | Notified):
            return
        peer = self._peers.get(action.peer) or str(action.peer)
        if isinstance(action, Established | Rekeyed):
            self._complaints.pop(action.peer, None)
            verb = "keyed" if isinstance(action, Established) else "rekeyed"
            _log.info("%s: %s the tunnel to %s at %s", self._switch, verb, peer, action.remote)
            return
        complaint = action.reason if isinstance(action, Failed) else f"the peer reports {action.text}"
        if action.peer in self._peers and self._complaints.get(action.peer) != complaint:
            self._complaints[action.peer] = complaint
            _log.info("%s: tunnel to %s: %s", self._switch, peer, complaint)

    def _order_for(self, action: Action) -> Order | None:
        match action:
            case Send():
                return SendHip(packet=action.packet, address=action.to.address, port=action.to.port)
            case InstallInbound() | InstallOutbound():
                return _install(action)
            case RemoveInbound():
                return RemoveInboundSa(peer=action.peer, spi=action.spi)
            case RemoveAll():
                return RemoveAllSas(peer=action.peer)
            case Failed(refused=True):
                return NoteMismatch(peer=action.peer, reason=action.reason)
            case Notified() if action.text == _BLOCKED and self._host.state(action.peer) is State.I2_SENT:
                return NoteMismatch(peer=action.peer, reason=_BLOCKED_REASON)
        return None


def _install(action: InstallInbound | InstallOutbound) -> InstallSa:
    basis = action.basis if isinstance(action, InstallOutbound) else None
    return InstallSa(
        peer=action.peer,
        inbound=isinstance(action, InstallInbound),
        spi=action.sa.spi,
        suite=int(action.sa.suite),
        encryption_key=action.sa.encryption_key,
        authentication_key=action.sa.authentication_key,
        address=action.remote.address,
        port=action.remote.port,
        identity=basis.identity.value if basis else None,
        dh_group=basis.dh_group.label if basis else None,
        post_quantum=bool(basis and basis.post_quantum),
        awaits_post_quantum=bool(basis and basis.awaits_post_quantum),
    )
