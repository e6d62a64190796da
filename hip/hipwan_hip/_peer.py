"""The state machine for one peer (RFC 7401 §4.4).

The RFC has one state at a time. Here a new attempt runs beside the standing association, whose SAs stay until
the new ones carry traffic, so a peer has up to four parts:

    part          begins with               ends with
    attempt       connect                   R2, the peer's own I2, or close
    association   R2, or the peer's I2      a newer association, close, or the peer's CLOSE
    closing       close                     CLOSE_ACK, the peer's CLOSE, silence, or a new exchange
    closed        the peer's CLOSE          a timeout, or a newer association

Every method that takes a packet makes all its checks before its first change.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from secrets import token_bytes

from ._actions import Action, Closed, Endpoint, Failed, RemoveAll, RemoveInbound, Send
from ._agreement import Agreement
from ._backoff import Backoff
from ._error import HipError
from ._hit import Hit
from ._identity import PublicIdentity
from ._inbound import InboundSas, SpiPool
from ._initiator import Proposal, UnacceptableOfferError, answer_r1, make_i1
from ._packet import Packet, PacketType, Tag, parameter
from ._parameters import echo_responses
from ._responder import Responder
from ._suites import Policy

# How long R2-SENT waits for traffic, and how long CLOSED answers a repeated CLOSE.
_R2_SENT_TIMEOUT = 10.0
_CLOSED_TIMEOUT = 30.0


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
    policy: Policy
    responder: Responder
    spis: SpiPool


@dataclass
class _Attempt:
    i1: Send
    timer: Backoff
    unanswered_i2s: int
    proposal: Proposal | None = None


@dataclass
class _Association:
    agreement: Agreement
    inbound_spi: int
    answered: tuple[bytes, Send] | None = None
    """The MAC of the peer's I2, and our R2, until traffic shows that the R2 arrived."""
    r2_sent_until: float | None = None
    retry_at: Endpoint | None = None
    """Where our own attempt was going, if it gave way to the peer's."""


@dataclass
class _Closing:
    agreements: list[Agreement]
    nonce: bytes
    timer: Backoff

    def packets(self) -> list[Action]:
        request = parameter(Tag.ECHO_REQUEST_SIGNED, self.nonce)
        return [each.send(PacketType.CLOSE, [request]) for each in self.agreements]


@dataclass(frozen=True)
class _Closed:
    agreement: Agreement
    until: float


class Peer:
    def __init__(self, local: Local, hit: Hit) -> None:
        self._local = local
        self._hit = hit
        self._inbound = InboundSas(local.spis)
        self._adopted_outbound = False
        self._attempt: _Attempt | None = None
        self._association: _Association | None = None
        self._closing: _Closing | None = None
        self._closed: _Closed | None = None

    @property
    def state(self) -> State:
        if self._attempt:
            return State.I2_SENT if self._attempt.proposal else State.I1_SENT
        if self._association:
            return State.ESTABLISHED if self._association.r2_sent_until is None else State.R2_SENT
        if self._closing:
            return State.CLOSING
        return State.CLOSED if self._closed else State.UNASSOCIATED

    @property
    def is_blank(self) -> bool:
        return self.state is State.UNASSOCIATED and not self._inbound and not self._adopted_outbound

    def deadline(self) -> float | None:
        deadlines = (
            self._attempt.timer.deadline if self._attempt else None,
            self._association.r2_sent_until if self._association else None,
            self._closing.timer.deadline if self._closing else None,
            self._closed.until if self._closed else None,
            self._inbound.deadline(),
        )
        return min((each for each in deadlines if each is not None), default=None)

    # What the owner asks for, or reports.

    def connect(self, remote: Endpoint, now: float) -> list[Action]:
        if self._attempt and self._attempt.proposal and self._attempt.i1.to == remote:
            return []
        return self._begin(remote, now)

    def close(self, now: float) -> list[Action]:
        if self.state in (State.CLOSING, State.CLOSED) or self.is_blank:
            return []
        # With an I2 unanswered, the peer may hold either association.
        agreements = self._agreements()
        actions = self._tear_down()
        if not agreements:
            return [*actions, Closed(self._hit)]
        self._closing = _Closing(agreements, token_bytes(16), Backoff(now))
        return actions + self._closing.packets()

    def adopt(self, inbound: Sequence[int], outbound: int | None) -> None:
        self._inbound.adopt(inbound)
        self._adopted_outbound = outbound is not None

    def forget(self) -> None:
        self._inbound.clear()

    def traffic_seen(self, spi: int, now: float) -> None:
        self._inbound.traffic_seen(spi, now)
        if self._association and self._association.inbound_spi == spi:
            self._association = _Association(self._association.agreement, spi)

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
                return self._on_r2(packet)
            case PacketType.CLOSE:
                return self._on_close(packet, source, now)
            case PacketType.CLOSE_ACK:
                return self._on_close_ack(packet)

    def _on_i1(self, i1: Packet, source: Endpoint, now: float) -> list[Action]:
        # The lesser HIT stays the initiator (§6.7), but only until its own I1 has once gone unanswered:
        # attempts never end, and its I1s may have no way through a NAT.
        attempt = self._attempt
        if attempt and not attempt.proposal and not attempt.timer.repeats and self._is_lesser:
            return []
        return [self._local.responder.answer_i1(i1, source, now)]

    def _on_r1(self, r1: Packet, now: float) -> list[Action]:
        attempt, local = self._attempt, self._local
        if not attempt or attempt.proposal:
            raise self._unexpected(r1)
        try:
            proposal = answer_r1(r1, local.identity, attempt.i1.to, local.policy, local.spis.pick())
        except UnacceptableOfferError as error:
            return [Failed(self._hit, str(error))]
        attempt.proposal = proposal
        # A peer too busy to answer in time must not be given new work at the same pace.
        attempt.timer = Backoff(now, doublings=attempt.unanswered_i2s)
        return [*self._install_inbound(proposal.agreement, proposal.spi), proposal.i2]

    def _on_i2(self, i2: Packet, source: Endpoint, now: float) -> list[Action]:
        standing = self._association
        if standing and standing.answered:
            mac, r2 = standing.answered
            # From a new address, the repeat is refused below, and the next exchange learns that address.
            if i2[Tag.HIP_MAC] == mac and source == r2.to:
                standing.agreement.verify(i2)
                return [r2]

        accepted = self._local.responder.answer_i2(i2, source, self._local.spis.pick(), now)
        if self.state is State.I2_SENT and self._is_lesser:
            return []  # §6.9, step 5: the peer will answer our I2 instead.
        agreement = accepted.agreement
        actions = self._install_inbound(agreement, accepted.inbound_spi)
        self._associate(
            _Association(
                agreement,
                accepted.inbound_spi,
                answered=(i2[Tag.HIP_MAC], accepted.r2),
                r2_sent_until=now + _R2_SENT_TIMEOUT,
                retry_at=self._attempt.i1.to if self._attempt else standing.retry_at if standing else None,
            )
        )
        # The I2 proves that the peer has its inbound SA, so outbound can switch at once.
        return [
            *actions,
            agreement.install_outbound(accepted.outbound_spi),
            accepted.r2,
            agreement.established(accepted.inbound_spi, accepted.outbound_spi),
        ]

    def _on_r2(self, r2: Packet) -> list[Action]:
        if not self._attempt or not (proposal := self._attempt.proposal):
            raise self._unexpected(r2)
        outbound_spi = proposal.check_r2(r2)
        agreement = proposal.agreement
        self._associate(_Association(agreement, proposal.spi))
        return [agreement.install_outbound(outbound_spi), agreement.established(proposal.spi, outbound_spi)]

    def _on_close(self, close: Packet, source: Endpoint, now: float) -> list[Action]:
        candidates = self._agreements() + (self._closing.agreements if self._closing else [])
        agreement = self._authenticate(close, candidates + ([self._closed.agreement] if self._closed else []))
        ack = replace(agreement.send(PacketType.CLOSE_ACK, echo_responses(close)), to=source)
        if self._closed and agreement is self._closed.agreement:
            return [ack]

        attempt = self._attempt
        actions = [*([] if self._closing else self._tear_down()), ack, Closed(self._hit)]
        self._closing, self._closed = None, _Closed(agreement, now + _CLOSED_TIMEOUT)
        if attempt and not (attempt.proposal and attempt.proposal.agreement is agreement):
            # It was an older association that the peer closed; the one that we asked for is still owed.
            actions += self._begin(attempt.i1.to, now)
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
        if (standing := self._association) and (until := standing.r2_sent_until) is not None and until <= now:
            standing.r2_sent_until = None
            # Without traffic, the I2 that we gave way to may be from an exchange that its sender gave up.
            if standing.retry_at:
                actions += self._begin(standing.retry_at, now)
        if self._closing and self._closing.timer.deadline <= now:
            actions += self._repeat_close(self._closing, now)
        if self._closed and self._closed.until <= now:
            self._closed = None
        return actions

    def _repeat_attempt(self, attempt: _Attempt, now: float) -> list[Action]:
        remote, unanswered = attempt.i1.to, attempt.timer.is_last_try
        if attempt.proposal and unanswered:
            # The responder may have restarted, and would then never accept this I2.
            failed = Failed(self._hit, f"no R2 came from {remote}")
            return [failed, *self._begin(remote, now, attempt.unanswered_i2s + 1)]
        attempt.timer.repeat(now)
        if attempt.proposal:
            return [attempt.proposal.i2]
        return (
            [Failed(self._hit, f"no usable R1 came from {remote}"), attempt.i1]
            if unanswered
            else [attempt.i1]
        )

    def _repeat_close(self, closing: _Closing, now: float) -> list[Action]:
        if closing.timer.is_last_try:
            self._closing = None
            return [Closed(self._hit)]
        closing.timer.repeat(now)
        return closing.packets()

    # Steps that the transitions share.

    @property
    def _is_lesser(self) -> bool:
        return self._local.identity.hit < self._hit

    def _begin(self, remote: Endpoint, now: float, unanswered_i2s: int = 0) -> list[Action]:
        i1 = make_i1(self._local.identity.hit, self._hit, remote, self._local.policy)
        self._attempt, self._closing = _Attempt(i1, Backoff(now), unanswered_i2s), None
        if self._association:
            self._association.retry_at = None
        return [i1]

    def _install_inbound(self, agreement: Agreement, spi: int) -> list[Action]:
        surplus = self._inbound.add(spi, self._association.inbound_spi if self._association else None)
        return [*(RemoveInbound(self._hit, each) for each in surplus), agreement.install_inbound(spi)]

    def _associate(self, association: _Association) -> None:
        self._local.responder.void_puzzles(self._hit)
        self._association = association
        self._attempt = self._closing = self._closed = None

    def _tear_down(self) -> list[Action]:
        self._local.responder.void_puzzles(self._hit)
        self._inbound.clear()
        self._adopted_outbound = False
        self._attempt = self._association = None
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
