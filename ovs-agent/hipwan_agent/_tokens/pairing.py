"""Holding packets and token datagrams, each until the other has come.

Anyone may send a packet, and a neighbour behind the user's NAT may well send the same UDP payload. So a UDP
packet is paired at once only if it also has the label that the token names. If none has, a NAT may have
changed that, and once the token has waited out its time it takes a packet that has no rival.
"""

from dataclasses import dataclass
from typing import NamedTuple

from hipwan_agent._packets import TCP, Address
from hipwan_agent._tokens.checking import Pass
from hipwan_agent._tokens.frames import FlowId, Frame, Train
from hipwan_agent._tokens.holding import Holding
from hipwan_agent._tokens.memory import Memory
from hipwan_agent._tokens.wire import Token

TOKEN_WAIT = 0.15
# Long enough to be there still when a token that came later has waited out its time.
_HELD_FOR = 2 * TOKEN_WAIT
_MOST = 4096


class _Print(NamedTuple):
    """What a token and its packet have in common on arrival."""

    source: Address
    destination: Address
    protocol: int
    port: int
    fingerprint: bytes


@dataclass(frozen=True)
class Ticket:
    """A token that has passed."""

    token: Token
    granted: Pass
    carrier: Frame
    port: int
    """Where its receipt goes."""


class Pairing:
    """A pair is a ticket and its flow. `release` then gives up what is held of that."""

    def __init__(self) -> None:
        self._held = Holding(_HELD_FOR)
        self._tickets = Memory[bytes, Ticket](TOKEN_WAIT, _MOST)
        self._awaited = Memory[_Print, list[bytes]](TOKEN_WAIT, _MOST)

    def hold(self, key: FlowId | Train, frame: Frame, now: float) -> None:
        self._held.add(frame, (key,), now)

    def release(self, key: FlowId | Train, now: float) -> list[Frame]:
        return self._held.take(key, now)

    def add_packet(self, flow: FlowId, frame: Frame, now: float) -> Ticket | None:
        common = _Print(flow.source, flow.destination, flow.protocol, flow.port, frame.fingerprint)
        self._held.add(frame, (flow, common), now)
        for mac in self._awaited.get(common, now) or ():
            if (ticket := self._tickets.get(mac, now)) and _is_meant(ticket, flow, frame):
                return self._tickets.pop(mac, now)
        return None

    def add_ticket(self, ticket: Ticket, now: float) -> FlowId | None:
        meant = {flow for flow, frame in self._held_for(ticket, now) if _is_meant(ticket, flow, frame)}
        if flow := _sole(ticket, meant):
            return flow
        common, mac = _print_of(ticket), ticket.token.mac
        others = [each for each in self._awaited.get(common, now) or () if self._tickets.get(each, now)]
        self._awaited.put(common, [*others, mac], now)
        self._tickets.put(mac, ticket, now)
        return None

    def deadline(self) -> float | None:
        due = (self._tickets.deadline(), self._held.deadline())
        return min((each for each in due if each is not None), default=None)

    def expire(self, now: float) -> list[tuple[Ticket, FlowId | None]]:
        """The tickets whose time is up, each with the flow that it may have after all."""
        self._held.expire(now)
        self._awaited.expire(now)
        return [
            (t, _sole(t, {flow for flow, _ in self._held_for(t, now)})) for t in self._tickets.expire(now)
        ]

    def _held_for(self, ticket: Ticket, now: float) -> list[tuple[FlowId, Frame]]:
        return [(flow, frame) for frame in self._held.under(_print_of(ticket), now) if (flow := frame.flow)]


def _print_of(ticket: Ticket) -> _Print:
    token, claim = ticket.token, ticket.token.claim
    return _Print(
        ticket.carrier.packet.source, token.destination, claim.protocol, claim.port, claim.fingerprint
    )


def _is_meant(ticket: Ticket, flow: FlowId, frame: Frame) -> bool:
    """A sequence number is proof enough. A label of 0 is none, since many senders and NATs write that."""
    claim = ticket.token.claim
    has_port = flow.source_port == claim.source_port
    return claim.protocol == TCP or (frame.label == claim.label and (bool(claim.label) or has_port))


def _sole(ticket: Ticket, flows: set[FlowId]) -> FlowId | None:
    """Among several, only one that has kept its source port is told from the rest."""
    if len(flows) > 1:
        flows = {flow for flow in flows if flow.source_port == ticket.token.claim.source_port}
    return next(iter(flows), None)
