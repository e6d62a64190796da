"""The end of an association (RFC 7401 §6.14, §6.15)."""

from dataclasses import dataclass, field
from secrets import token_bytes

from ._actions import Action
from ._agreement import Agreement
from ._backoff import Backoff
from ._packet import PacketType, Tag, parameter

# How long a repeated CLOSE is answered.
LINGER = 30.0


@dataclass
class Closing:
    """Our CLOSE is unanswered. With an I2 unanswered too, the peer may hold either association."""

    agreements: list[Agreement]
    timer: Backoff
    nonce: bytes = field(default_factory=lambda: token_bytes(16))

    def packets(self) -> list[Action]:
        request = parameter(Tag.ECHO_REQUEST_SIGNED, self.nonce)
        return [each.send(PacketType.CLOSE, [request]) for each in self.agreements]


@dataclass(frozen=True)
class Lingering:
    """The peer has closed."""

    agreement: Agreement
    until: float
