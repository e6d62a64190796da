"""The state machine for one peer (RFC 7401 §4.4).

The RFC has one state at a time. Here a new attempt runs beside the standing association, whose SAs stay until
the new ones carry traffic, so a peer has up to four parts:

    part          begins with                      ends with
    attempt       connect, or a rekey that fails   R2, the peer's own I2, close, or for a mere try, silence
    association   R2, or the peer's I2             a newer association, close, or the peer's CLOSE
    closing       close                            CLOSE_ACK, the peer's CLOSE, silence, or a new exchange
    closed        the peer's CLOSE                 a timeout, or a newer association

Every method that takes a packet makes all its checks before its first change.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from ipaddress import IPv4Address, IPv6Address

from ._actions import Action, Closed, Endpoint, Failed, Rekeyed, RemoveAll, RemoveInbound, Send
from ._agreement import Agreement
from ._association import Association
from ._attempt import Attempt
from ._backoff import Backoff
from ._closing import LINGER, Closing, Lingering
from ._error import HipError
from ._hit import Hit
from ._identity import PublicIdentity
from ._inbound import InboundSas, SpiPool
from ._initiator import answer_r1, make_i1
from ._load import Load
from ._negotiation import UnacceptableOfferError
from ._notify import make_notify, read_notify
from ._packet import Packet, PacketType, Tag
from ._parameters import echo_responses
from ._policy import Policy
from ._responder import Responder
from ._suites import PostQuantum

# How long R2-SENT waits for traffic.
_R2_SENT_TIMEOUT = 10.0
# Traffic has stopped while a move waits, and the peer may have lost the association with a change of owner.
_MOVE_PATIENCE = 0.4


class State(StrEnum):
    UNASSOCIATED = "unassociated"
    I1_SENT = "i1-sent"
    I2_SENT = "i2-sent"
    R2_SENT = "r2-sent"
    ESTABLISHED = "established"
    CLOSING = "closing"
    CLOSED = "closed"


@dataclass(frozen=True)
class Local:
    """What all the peers of one host share."""

    identity: PublicIdentity
    policy: Policy | Callable[[Hit], Policy]
    responder: Responder
    spis: SpiPool
    load: Load


@dataclass(slots=True)
class _Unconfirmed:
    """Our R2, until traffic or an UPDATE shows that it arrived."""

    i2_mac: bytes
    r2: Send
    until: float | None
    retry_at: Endpoint | None
    """Where our own attempt was going, if it gave way to the peer's."""


class Peer:
    def __init__(self, local: Local, hit: Hit) -> None:
        self._local = local
        self._hit = hit
        self._inbound = InboundSas(local.spis)
        self._adopted_outbound = False
        self._was_dialled = False
        self._failed_rekeys = 0
        self._attempt: Attempt | None = None
        self._association: Association | None = None
        self._unconfirmed: _Unconfirmed | None = None
        self._move_overdue_at: float | None = None
        self._closing: Closing | None = None
        self._closed: Lingering | None = None

    @property
    def state(self) -> State:
        if self._attempt:
            return State.I2_SENT if self._attempt.proposal else State.I1_SENT
        if self._association:
            is_waiting = self._unconfirmed and self._unconfirmed.until is not None
            return State.R2_SENT if is_waiting else State.ESTABLISHED
        if self._closing:
            return State.CLOSING
        return State.CLOSED if self._closed else State.UNASSOCIATED

    @property
    def is_blank(self) -> bool:
        return self.state is State.UNASSOCIATED and not self._inbound and not self._adopted_outbound

    def deadline(self) -> float | None:
        deadlines = (
            self._attempt.timer.deadline if self._attempt else None,
            self._association.deadline() if self._association else None,
            self._unconfirmed.until if self._unconfirmed else None,
            self._move_overdue_at,
            self._closing.timer.deadline if self._closing else None,
            self._closed.until if self._closed else None,
            self._inbound.deadline(),
        )
        return min((each for each in deadlines if each is not None), default=None)

    # What the owner asks for, or reports.

    def connect(self, remote: Endpoint, now: float) -> list[Action]:
        actions = self._owe(remote, now)
        self._was_dialled = True
        return actions

    def rekey(self, remote: Endpoint | None, now: float) -> list[Action]:
        policy, attempt = self._policy, self._attempt
        if attempt and attempt.proposal:
            return [] if attempt.proposal.agreement.policy == policy else self._try(attempt.remote, now)
        if (association := self._updatable) and association.agreement.policy == policy:
            to = association.agreement.remote
            return [] if association.rekeying_to else association.rekey(to, None, now)
        if attempt:
            return []
        if not (remote := self._association.agreement.remote if self._association else remote):
            raise HipError(f"there is no association with {self._hit} to rekey; connect first")
        return self._try(remote, now)

    def move(self, remote: Endpoint, own: IPv4Address | IPv6Address | None, now: float) -> list[Action]:
        """This host has the new address `own`, or else the peer seems to have moved to `remote`."""
        if not own and self._association and self._association.agreement.remote == remote:
            return []
        if (association := self._updatable) and association.rekeying_to in (None, remote):
            self._move_overdue_at = self._move_overdue_at or now + _MOVE_PATIENCE
            return [] if association.rekeying_to else association.rekey(remote, own, now)
        # An exchange is tied to both addresses, so one that began at our old address is of no use.
        return [] if not own and self._attempt and self._attempt.remote == remote else self._try(remote, now)

    def close(self, now: float) -> list[Action]:
        if self.state in (State.CLOSING, State.CLOSED) or self.is_blank:
            return []
        agreements = self._agreements()
        actions = self._tear_down()
        if not agreements:
            return [*actions, Closed(self._hit)]
        self._closing = Closing(agreements, Backoff(now))
        return actions + self._closing.packets()

    def adopt(self, inbound: Sequence[int], outbound: int | None) -> None:
        self._inbound.adopt(inbound)
        self._adopted_outbound = outbound is not None

    def forget(self) -> None:
        self._inbound.clear()

    def traffic_seen(self, spi: int, now: float) -> list[Action]:
        self._inbound.traffic_seen(spi, now)
        if not self._association:
            return []
        if self._association.inbound_spi == spi:
            self._unconfirmed = None
        was_at = self._association.agreement.remote
        return self._after_update(was_at, self._association.traffic_seen(spi, now), now)

    # What the peer sends.

    def receive(self, packet: Packet, source: Endpoint, now: float) -> list[Action]:
        match packet.header.type:
            case PacketType.I1:
                return self._on_i1(packet, source, now)
            case PacketType.R1:
                return self._on_r1(packet, now)
            case PacketType.I2:
                return self._on_i2(packet, source, now)
            case PacketType.R2:
                return self._on_r2(packet, now)
            case PacketType.UPDATE:
                return self._on_update(packet, source, now)
            case PacketType.NOTIFY:
                self._local.load.count_notify(self._policy, now)
                return list(read_notify(packet, next((each.peer for each in self._agreements()), None)))
            case PacketType.CLOSE:
                return self._on_close(packet, source, now)
            case PacketType.CLOSE_ACK:
                return self._on_close_ack(packet)

    def _on_i1(self, i1: Packet, source: Endpoint, now: float) -> list[Action]:
        # The lesser HIT stays the initiator (§6.7), but only while its own I1 went to the same place and has
        # not yet gone unanswered: attempts never end, and its I1s may have no way through a NAT.
        attempt = self._attempt
        is_fresh = attempt and not attempt.proposal and not attempt.timer.repeats and attempt.remote == source
        if is_fresh and self._is_lesser:
            return []
        return [self._local.responder.answer_i1(i1, source, self._policy, now)]

    def _on_r1(self, r1: Packet, now: float) -> list[Action]:
        attempt, local = self._attempt, self._local
        if not attempt or not attempt.takes(r1):
            raise self._unexpected(r1)
        try:
            proposal = answer_r1(r1, local.identity, attempt.remote, self._policy, local.spis.pick())
        except UnacceptableOfferError as error:
            notify = make_notify(local.identity, self._hit, attempt.remote, error.notice)
            return [Failed(self._hit, str(error), refused=True), notify]
        attempt.propose(proposal, now)
        self._freeze()
        if self._association and not attempt.owed_at:
            # Even a mere try has now cost us the association, and must not end without another.
            attempt.owed_at = self._association.agreement.remote
        return [*self._install_inbound(proposal.agreement, proposal.spi), proposal.i2]

    def _on_i2(self, i2: Packet, source: Endpoint, now: float) -> list[Action]:
        # From a new address, a repeat is refused below, and the next exchange learns that address.
        last = self._unconfirmed
        if self._association and last and i2[Tag.HIP_MAC] == last.i2_mac and source == last.r2.to:
            self._association.agreement.verify(i2)
            return [last.r2]

        accepted = self._local.responder.answer_i2(i2, source, self._policy, self._local.spis.pick(), now)
        # §6.9, step 5: the peer will answer our I2 instead, unless that fails, as after a NAT's rebinding.
        if self._attempt and self._attempt.proposal and not self._attempt.timer.repeats and self._is_lesser:
            return []
        agreement, spis = accepted.agreement, (accepted.inbound_spi, accepted.outbound_spi)
        retry_at = self._attempt.owed_at if self._attempt else last.retry_at if last else None
        # The I2 proves that the peer has its inbound SA, so outbound can switch at once.
        actions = self._install_inbound(agreement, accepted.inbound_spi) + self._associate(
            agreement, spis, now
        )
        self._unconfirmed = _Unconfirmed(i2[Tag.HIP_MAC], accepted.r2, now + _R2_SENT_TIMEOUT, retry_at)
        return [*actions, accepted.r2, agreement.established(*spis)]

    def _on_r2(self, r2: Packet, now: float) -> list[Action]:
        if not self._attempt or not (proposal := self._attempt.proposal):
            raise self._unexpected(r2)
        agreement, spis = proposal.agreement, (proposal.spi, proposal.check_r2(r2))
        actions = [*self._associate(agreement, spis, now), agreement.established(*spis)]
        if self._association and agreement.post_quantum is not PostQuantum.OFF:
            actions += self._association.rekey(agreement.remote, None, now)
        return actions

    def _on_update(self, update: Packet, source: Endpoint, now: float) -> list[Action]:
        if not (association := self._updatable):
            raise self._unexpected(update)
        was_at, actions = association.agreement.remote, association.receive(update, source, now)
        self._unconfirmed = None
        return self._after_update(was_at, actions, now)

    def _on_close(self, close: Packet, source: Endpoint, now: float) -> list[Action]:
        candidates = self._agreements() + (self._closing.agreements if self._closing else [])
        agreement = self._authenticate(close, candidates + ([self._closed.agreement] if self._closed else []))
        ack = agreement.send(PacketType.CLOSE_ACK, echo_responses(close), to=source)
        if self._closed and agreement is self._closed.agreement:
            return [ack]

        attempt = self._attempt
        actions = [*([] if self._closing else self._tear_down()), ack, Closed(self._hit)]
        self._closing, self._closed = None, Lingering(agreement, now + LINGER)
        if attempt and attempt.owed_at and not (attempt.proposal and attempt.proposal.agreement is agreement):
            # It was an older association that the peer closed; the one that we asked for is still owed.
            actions += self._owe(attempt.owed_at, now)
        return actions

    def _on_close_ack(self, ack: Packet) -> list[Action]:
        if not self._closing or ack[Tag.ECHO_RESPONSE_SIGNED] != self._closing.nonce:
            raise self._unexpected(ack)
        self._authenticate(ack, self._closing.agreements)
        self._closing = None
        return [Closed(self._hit)]

    # What time does.

    def expire(self, now: float) -> list[Action]:
        actions: list[Action] = [RemoveInbound(self._hit, spi) for spi in self._inbound.expire(now)]
        if self._attempt and self._attempt.timer.deadline <= now:
            actions += self._repeat_attempt(self._attempt, now)
        if self._association:
            actions += self._tend_association(self._association, now)
        if (last := self._unconfirmed) and last.until is not None and last.until <= now:
            last.until = None
            # Without traffic, the I2 that we gave way to may be from an exchange that its sender gave up.
            if last.retry_at:
                actions += self._owe(last.retry_at, now)
        if self._closing and self._closing.timer.deadline <= now:
            actions += self._repeat_close(self._closing, now)
        if self._closed and self._closed.until <= now:
            self._closed = None
        return actions

    def _tend_association(self, association: Association, now: float) -> list[Action]:
        actions: list[Action] = []
        agreement, to = association.agreement, association.rekeying_to
        if self._move_overdue_at is not None and self._move_overdue_at <= now:
            self._move_overdue_at = None
            actions += self._try(to, now) if to else []
        if (deadline := association.deadline()) is None or now < deadline:
            return actions
        if not to:
            association.renew_lifetime(now)
            return actions + self.rekey(None, now)
        if (repeated := association.repeat(now)) is not None:
            return actions + repeated
        self._freeze()
        self._failed_rekeys += 1
        actions.append(Failed(self._hit, f"no answer to an UPDATE came from {to}"))
        # A peer that the owner never dialled may have left its address for good, and will be back by itself.
        start_over = self._owe if self._was_dialled else self._try
        return actions + start_over(agreement.remote, now)

    def _repeat_attempt(self, attempt: Attempt, now: float) -> list[Action]:
        if not attempt.timer.is_last_try:
            attempt.timer.repeat(now)
            return [attempt.proposal.i2 if attempt.proposal else self._i1(attempt.remote)]
        if attempt.proposal:
            # The responder may have restarted, and would then never accept this I2.
            again = self._begin(attempt.remote, now, attempt.owed_at, attempt.unanswered_i2s + 1)
            return [Failed(self._hit, f"no R2 came from {attempt.remote}"), *again]
        failed = Failed(self._hit, f"no usable R1 came from {attempt.remote}")
        if attempt.is_try:
            return [failed, *self._end_try(attempt, now)]
        attempt.timer.repeat(now)
        return [failed, self._i1(attempt.remote)]

    def _repeat_close(self, closing: Closing, now: float) -> list[Action]:
        if closing.timer.is_last_try:
            self._closing = None
            return [Closed(self._hit)]
        closing.timer.repeat(now)
        return closing.packets()

    # Steps that the transitions share.

    @property
    def _policy(self) -> Policy:
        policy = self._local.policy
        return policy if isinstance(policy, Policy) else policy(self._hit)

    @property
    def _is_lesser(self) -> bool:
        return self._local.identity.hit < self._hit

    @property
    def _updatable(self) -> Association | None:
        association = self._association
        if association and not association.is_frozen and association.agreement.is_allowed_by(self._policy):
            return association
        return None

    def _begin(
        self, remote: Endpoint, now: float, owed_at: Endpoint | None, unanswered_i2s: int = 0
    ) -> list[Action]:
        if self._hit == self._local.identity.hit:
            raise HipError(f"{self._hit} is this host's own HIT; a host cannot connect to itself")
        self._attempt, self._closing = Attempt(remote, Backoff(now), owed_at, unanswered_i2s), None
        if self._unconfirmed and owed_at:
            self._unconfirmed.retry_at = None
        return [self._i1(remote)]

    def _i1(self, remote: Endpoint) -> Send:
        return make_i1(self._local.identity.hit, self._hit, remote, self._policy)

    def _owe(self, remote: Endpoint, now: float) -> list[Action]:
        if self._attempt and self._attempt.proposal and self._attempt.remote == remote:
            self._attempt.owed_at = remote
            return []
        return self._begin(remote, now, owed_at=remote)

    def _try(self, remote: Endpoint, now: float) -> list[Action]:
        return self._begin(remote, now, self._attempt.owed_at if self._attempt else None)

    def _end_try(self, attempt: Attempt, now: float) -> list[Action]:
        self._attempt = None
        return self._owe(attempt.owed_at, now) if attempt.owed_at else []

    def _after_update(self, was_at: Endpoint, actions: list[Action], now: float) -> list[Action]:
        """Once a rekey has finished, a try is needless, and an owed exchange must follow the peer."""
        if not (rekeyed := next((each for each in actions if isinstance(each, Rekeyed)), None)):
            return actions
        self._move_overdue_at, self._failed_rekeys, attempt = None, 0, self._attempt
        if attempt and attempt.owed_at and rekeyed.remote != was_at:
            return actions + self._owe(rekeyed.remote, now)
        if attempt and attempt.is_try and self._updatable:
            return actions + self._end_try(attempt, now)
        return actions

    def _freeze(self) -> None:
        self._move_overdue_at = None
        if self._association:
            self._association.freeze()

    def _install_inbound(self, agreement: Agreement, spi: int) -> list[Action]:
        if not agreement.may_carry_traffic:
            return []
        surplus = self._inbound.add(spi, self._association.inbound_spi if self._association else None)
        return [*(RemoveInbound(self._hit, each) for each in surplus), agreement.install_inbound(spi)]

    def _associate(self, agreement: Agreement, spis: tuple[int, int], now: float) -> list[Action]:
        self._local.responder.void_puzzles(self._hit)
        self._association = Association(agreement, self._inbound, spis, self._failed_rekeys, now)
        self._attempt = self._unconfirmed = self._move_overdue_at = self._closing = self._closed = None
        return [agreement.install_outbound(spis[1])] if agreement.may_carry_traffic else []

    def _tear_down(self) -> list[Action]:
        self._local.responder.void_puzzles(self._hit)
        self._inbound.clear()
        self._adopted_outbound = False
        self._attempt = self._association = self._unconfirmed = self._move_overdue_at = None
        return [RemoveAll(self._hit)]

    def _agreements(self) -> list[Agreement]:
        proposal = self._attempt.proposal if self._attempt else None
        return [each.agreement for each in (self._association, proposal) if each]

    def _authenticate(self, packet: Packet, agreements: list[Agreement]) -> Agreement:
        refusal = self._unexpected(packet)
        for agreement in agreements:
            try:
                agreement.verify(packet)
            except HipError as error:
                refusal = error
            else:
                return agreement
        raise refusal

    def _unexpected(self, packet: Packet) -> HipError:
        return HipError(f"{packet.header.type.name} from {self._hit} is not expected in state {self.state}")
