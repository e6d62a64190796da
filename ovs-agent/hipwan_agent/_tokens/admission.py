"""A gateway's decisions: frames from the slow path and the time go in, and frames for it come out."""

import logging
from collections.abc import Iterator

from hipwan_agent._bucket import Bucket
from hipwan_agent._packets import ETHERTYPE, UDP
from hipwan_agent._tokens import frames, wire
from hipwan_agent._tokens.checking import CLOCK_TOLERANCE, Checker, Pass, Refusal
from hipwan_agent._tokens.frames import NO_OFFLOADS, FlowId, Frame, Train
from hipwan_agent._tokens.memory import Memory
from hipwan_agent._tokens.pairing import Pairing, Ticket
from hipwan_agent._tokens.wire import Token
from hipwan_channel import TOKEN_PORT, Complaint, Errand, TokenGateway, errand_address

_log = logging.getLogger(__name__)

# Packets that knocked before their flow was admitted may still be on their way here.
_STRAGGLING = 1.0
# Above a client's pause between two tokens for one flow, and below the life of a UDP connection in conntrack.
_STILL_ADMITTED = 28.0
_MOST = 1 << 16
_COMPLAINT_LASTS = 120.0
_LOG_BURST, _LOGS_A_SECOND = 20, 1


class Admission:
    """`now` is on the monotonic clock, and `wall` in seconds since 1970."""

    def __init__(self, now: float) -> None:
        self.refused = 0
        self._checker = Checker(now)
        self._gateway: TokenGateway | None = None
        self._frames: list[bytes] = []
        self._unlogged: list[tuple[Ticket, FlowId]] = []
        self._owed_receipts: list[Ticket] = []
        self._loggable = Bucket(_LOG_BURST, _LOGS_A_SECOND, now)
        self._mistimed: tuple[float, str] | None = None
        self._pairing = Pairing()
        self._marks = Memory[FlowId | Train, int](_STRAGGLING, _MOST)
        self._receipted = Memory[tuple[object, ...], FlowId](_STILL_ADMITTED, _MOST)

    def set_gateway(self, gateway: TokenGateway | None) -> None:
        if gateway != self._gateway:
            self._gateway = gateway
            self._checker.set_gateway(gateway or TokenGateway(secret=b""))

    def receive(self, data: bytes, now: float, wall: float) -> None:
        if self._gateway is None or (frame := frames.parse(data)) is None:
            return
        flow = frame.flow
        if frame.packet.protocol == wire.IP_IN_IP:
            self._take_wrapped(frame, now, wall)
        elif flow and (flow.protocol, flow.port) == (UDP, TOKEN_PORT):
            self._take_datagram(frame, flow.source_port, now, wall)
        elif (key := flow or frame.train) and (mark := self._marks.get(key, now)):
            self._deliver(frame, mark, now)
        elif flow and (ticket := self._pairing.add_packet(flow, frame, now)):
            self._admit(ticket, flow, now)
        elif not flow and (train := frame.train):
            self._pairing.hold(train, frame, now)

    def deadline(self) -> float | None:
        return self._pairing.deadline()

    def expire(self, now: float) -> None:
        for ticket, flow in self._pairing.expire(now):
            known = self._receipted.get(_client_flow(ticket), now)
            if flow and known in (None, flow):
                self._admit(ticket, flow, now)
            elif known:
                # Its packet needed no admitting and never came here, so any twin of it is somebody else's.
                self._acknowledge(ticket, known, now)
        self._marks.expire(now)
        self._receipted.expire(now)

    def take_frames(self) -> Iterator[bytes]:
        """Send each as it comes, so that a user's packet waits for neither its receipt nor the log."""
        admitted, self._frames = self._frames, []
        yield from admitted
        owed, self._owed_receipts = self._owed_receipts, []
        yield from map(_receipt, owed)
        unlogged, self._unlogged = self._unlogged, []
        for ticket, flow in unlogged:
            granted, serial = ticket.granted, ticket.token.holder.serial.hex()
            _log.info("admitted %s to %s: %s, key %s", granted.user, granted.service, flow, serial)

    def complaints(self, now: float) -> tuple[Complaint, ...]:
        if self._mistimed is None or now > self._mistimed[0] + _COMPLAINT_LASTS:
            return ()
        return (Complaint(kind="tokens", message=self._mistimed[1]),)

    def _take_wrapped(self, frame: Frame, now: float, wall: float) -> None:
        token, original = wire.unwrap(frame) or (None, None)
        if (
            (granted := self._check(token, frame, now, wall))
            and token
            and original
            and (flow := original.flow)
        ):
            self._pairing.hold(flow, original, now)
            self._admit(Ticket(token, granted, frame, TOKEN_PORT), flow, now)

    def _take_datagram(self, frame: Frame, port: int, now: float, wall: float) -> None:
        token = wire.read_beside(frame)
        if (granted := self._check(token, frame, now, wall)) and token:
            ticket = Ticket(token, granted, frame, port)
            if flow := self._pairing.add_ticket(ticket, now):
                self._admit(ticket, flow, now)

    def _check(self, token: Token | None, frame: Frame, now: float, wall: float) -> Pass | None:
        verdict = self._checker.check(token, now, wall) if token else Refusal.MALFORMED
        if isinstance(verdict, Pass):
            return verdict
        self.refused += 1
        cause = str(verdict)
        if token and verdict is not Refusal.WRONG:
            name = self._checker.name_in(token)
            cause += f" ({name}, key {token.holder.serial.hex()})"
            # One that is merely old may be a replay, with which a stranger could raise the alarm at will.
            if verdict is Refusal.MISTIMED and token.time_ms / 1000 > wall:
                self._mistimed = (
                    now,
                    f"the tokens of {name} are refused, since they are over {CLOCK_TOLERANCE} s ahead of "
                    "this switch's clock; set both clocks, as by NTP",
                )
            if verdict is Refusal.MISTIMED:
                cause += f", by {token.time_ms / 1000 - wall:+.0f} s"
        if self._loggable.take(now):
            _log.warning("refused a token from %s: %s", frame.packet.source, cause)
        return None

    def _admit(self, ticket: Ticket, flow: FlowId, now: float) -> None:
        mark = ticket.token.holder.mark
        self._unlogged.append((ticket, flow))
        held = self._pairing.release(flow, now)
        if flow.protocol != UDP:
            # Any other SYN that is held for these ports has no token.
            held = [frame for frame in held if frame.fingerprint == ticket.token.claim.fingerprint][-1:]
        for frame in held:
            self._deliver(frame, mark, now)
        if flow.protocol == UDP:
            self._marks.put(flow, mark, now)
            self._acknowledge(ticket, flow, now)

    def _deliver(self, frame: Frame, mark: int, now: float) -> None:
        errand = errand_address(Errand.ADMIT, mark >> 16, mark & 0xFFFF)
        self._frames.append(bytes(Frame(frame.offloads, errand + frame.macs[6:], frame.packet)))
        if frame.flow and (train := frame.train):
            self._marks.put(train, mark, now)
            for fragment in self._pairing.release(train, now):
                self._deliver(fragment, mark, now)

    def _acknowledge(self, ticket: Ticket, flow: FlowId, now: float) -> None:
        """A UDP flow may have no answer by which its client could tell that it need send no more tokens."""
        self._receipted.put(_client_flow(ticket), flow, now)
        self._owed_receipts.append(ticket)


def _receipt(ticket: Ticket) -> bytes:
    client = ticket.carrier.packet.source
    head = NO_OFFLOADS + errand_address(Errand.RECEIPT, 0, 0) + ticket.carrier.macs[6:]
    return head + ETHERTYPE[client.version] + wire.receipt(ticket.token, client, ticket.port)


def _client_flow(ticket: Ticket) -> tuple[object, ...]:
    token, claim = ticket.token, ticket.token.claim
    source = ticket.carrier.packet.source
    return token.holder, source, token.destination, claim.protocol, claim.port, claim.source_port
