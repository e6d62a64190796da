"""Whether a token is good, and new."""

import heapq
from dataclasses import dataclass
from enum import StrEnum

from hipwan_agent._tokens.wire import Token
from hipwan_channel import TokenGateway

CLOCK_TOLERANCE = 30
"""Seconds by which a token's time may differ from the gateway's."""


class Refusal(StrEnum):
    MALFORMED = "it is malformed"
    WRONG = "its HMAC is wrong"
    REVOKED = "its key is revoked"
    MISTIMED = "its time is off"
    EXPIRED = "its key has expired"
    FORBIDDEN = "no service there is open to its user"
    REPLAYED = "it has been used, or is older than this agent"


@dataclass(frozen=True)
class Pass:
    user: str
    service: str


class Checker:
    def __init__(self, started: float) -> None:
        """`started` is on the monotonic clock, like each `now`. Each `wall` is in seconds since 1970."""
        self._started = started
        self._seen: set[bytes] = set()
        self._by_age: list[tuple[int, bytes]] = []
        self._forgotten_ms = 0
        self.set_gateway(TokenGateway(secret=b""))

    def set_gateway(self, gateway: TokenGateway) -> None:
        self._secret = gateway.secret
        self._names = {user.number: user.name for user in gateway.users}
        self._permits = [(permit.service, frozenset(permit.users)) for permit in gateway.permits]
        self._revoked = frozenset(gateway.revoked)

    def name_in(self, token: Token) -> str:
        return self._names.get(token.holder.user, f"user {token.holder.user}")

    def check(self, token: Token, now: float, wall: float) -> Pass | Refusal:
        """A token passes once."""
        holder, age = token.holder, wall - token.time_ms / 1000
        if not token.is_signed_by(holder.key(self._secret)):
            return Refusal.WRONG
        if holder.mark in self._revoked:
            return Refusal.REVOKED
        if abs(age) > CLOCK_TOLERANCE:
            return Refusal.MISTIMED
        if wall >= holder.expires:
            return Refusal.EXPIRED
        where = token.destination, token.claim.protocol, token.claim.port
        service = next((s for s, users in self._permits if holder.user in users and s.covers(*where)), None)
        if service is None:
            return Refusal.FORBIDDEN
        # What the last agent saw is not known, and a clock that is set back would revive what was forgotten.
        if token.mac in self._seen or age > now - self._started or token.time_ms <= self._forgotten_ms:
            return Refusal.REPLAYED
        self._remember(token, wall)
        return Pass(self.name_in(token), service.name)

    def _remember(self, token: Token, wall: float) -> None:
        while self._by_age and self._by_age[0][0] < (wall - CLOCK_TOLERANCE) * 1000:
            self._forgotten_ms, mac = heapq.heappop(self._by_age)
            self._seen.remove(mac)
        heapq.heappush(self._by_age, (token.time_ms, token.mac))
        self._seen.add(token.mac)
