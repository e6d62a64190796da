"""A client's decisions: which packet gets a token, and which way that goes."""

from dataclasses import dataclass, replace
from ipaddress import ip_network

from hipwan_agent._packets import TCP, UDP, Address
from hipwan_agent._tokens import frames, wire
from hipwan_agent._tokens.frames import FlowId, Frame
from hipwan_agent._tokens.memory import Memory
from hipwan_agent._tokens.wallet import Wallet
from hipwan_agent._tokens.wire import Claim, Token
from hipwan_channel import TOKEN_PORT

KNOWN_FOR = 20
"""Seconds after its last answer or receipt for which a UDP flow needs no token. NATs forget after 30."""
KNOWN_MAC = "02:68:69:70:74:01"
"""A frame from the agent to this address teaches the flows that its flow is admitted, and goes no further."""

_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 2.0
_MOST = 1 << 14
_RETRIED_WITHIN = 30.0
_WRAPPING_RESTS_FOR = 600.0
# RFC 1918, RFC 6598, RFC 7335.
_BEHIND_NAT = tuple(
    map(ip_network, ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "192.0.0.0/29"))
)


@dataclass
class _Pace:
    due: float = 0.0
    pause: float = _FIRST_PAUSE


class Stamper:
    """`behind_nat` is None to go by the source address, and by whether wrapped packets are answered."""

    def __init__(self, *, behind_nat: bool | None) -> None:
        self.wallet: Wallet | None = None
        self.sent = 0
        self._behind_nat = behind_nat
        self._paces = Memory[FlowId, _Pace](2 * KNOWN_FOR, _MOST)
        self._awaited = Memory[bytes, tuple[FlowId, bytes]](KNOWN_FOR, _MOST)
        self._wrapped = Memory[object, float](_RETRIED_WITHIN, _MOST)
        self._unwrappable = Memory[tuple[Address, Address], bool](_WRAPPING_RESTS_FOR, _MOST)

    def receive(self, data: bytes, now: float, wall: float) -> list[bytes]:
        """Return the frames to send in its place. `now` is monotonic, and `wall` in seconds since 1970."""
        if not ((frame := frames.parse(data)) and (flow := frame.flow) and (wallet := self.wallet)):
            return []
        for memory in (self._paces, self._awaited, self._wrapped):
            memory.expire(now)
        where = flow.destination, flow.protocol, flow.port
        service = next((service for service in wallet.chosen if service.covers(*where)), None)
        if service is None:
            return self._take_receipt(frame, now) if flow.source_port == TOKEN_PORT else []
        key = wallet.key_for(service)
        if not key or wall >= wallet.key.holder.expires or not self._is_due(flow, now):
            return [data]
        wraps = self._wraps(frame, flow, now)
        token = Token(
            holder=wallet.key.holder,
            time_ms=int(wall * 1000),
            claim=Claim.of(frame, flow),
            destination=flow.destination,
            source=flow.source if wraps else None,
        ).signed(key)
        self.sent += 1
        if flow.protocol == UDP:
            self._awaited.put(token.mac, (flow, frame.macs), now)
        # The packet goes first, so that a neighbour's twin of it cannot be the only one that the token finds.
        return [wire.wrap(frame, token)] if wraps else [data, wire.beside(frame, token)]

    def _is_due(self, flow: FlowId, now: float) -> bool:
        """Every SYN is a first packet. In UDP the first may have been lost, if nothing has come back."""
        if flow.protocol == TCP:
            return True
        pace = self._paces.get(flow, now) or _Pace()
        if now < pace.due:
            return False
        self._paces.put(flow, _Pace(now + pace.pause, min(2 * pace.pause, _LONGEST_PAUSE)), now)
        return True

    def _wraps(self, frame: Frame, flow: FlowId, now: float) -> bool:
        if self._behind_nat or not wire.can_wrap(frame):
            return False
        if self._behind_nat is False:
            return True
        path = flow.source, flow.destination
        # A SYN is lost if it comes again. UDP may try again from another port, but is owed a receipt.
        attempt = (flow, frame.fingerprint) if flow.protocol == TCP else path
        first_tried = self._wrapped.get(attempt, now)
        if first_tried is not None and now >= first_tried + _FIRST_PAUSE:
            self._wrapped.pop(attempt, now)
            self._unwrappable.put(path, True, now)
        if self._unwrappable.get(path, now) or any(flow.source in prefix for prefix in _BEHIND_NAT):
            return False
        if first_tried is None:
            self._wrapped.put(attempt, now, now)
        return True

    def _take_receipt(self, frame: Frame, now: float) -> list[bytes]:
        if not ((mac := wire.read_receipt(frame)) and (awaited := self._awaited.pop(mac, now))):
            return []
        flow, macs = awaited
        self._wrapped.pop((flow.source, flow.destination), now)
        self._paces.put(flow, _Pace(now + KNOWN_FOR - 1), now)
        lesson = replace(frame, macs=bytes.fromhex(KNOWN_MAC.replace(":", "")) + macs[6:])
        return [
            lesson.carrying(
                frames.udp_packet(flow.source, flow.destination, (flow.source_port, flow.port), b"")
            )
        ]
