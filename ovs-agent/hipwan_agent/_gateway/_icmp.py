"""Echo replies, and ICMP errors: which packets may cause one, and how often."""

from collections import OrderedDict
from enum import Enum, auto

from hipwan_agent._bucket import Bucket
from hipwan_agent._packets import ICMP, Address, Packet, icmp, is_one_host

# Burst, and rate a second. traceroute sends 16 probes at once, and all may end at one gateway.
_FOR_EACH = 30, 20
_FOR_ALL = 500, 500
# Far more than can be answered in the time that one's bucket takes to fill.
_MOST_RECIPIENTS = 4096

_ECHO_REQUEST, _ECHO_REPLY = {4: b"\x08\x00", 6: b"\x80\x00"}, {4: (0, 0), 6: (129, 0)}
_QUERIES = {4: {0, 8, 9, 10, *range(13, 19)}, 6: set(range(128, 256)) - {137}}
_LONGEST_QUOTE = {4: 576 - 28, 6: 1280 - 48}


class Problem(Enum):
    NO_ROUTE = auto()
    NO_HOST = auto()
    NO_PROTOCOL = auto()
    NO_PORT = auto()
    EXPIRED = auto()


_KINDS = {
    Problem.NO_ROUTE: {4: (3, 0), 6: (1, 0)},
    Problem.NO_HOST: {4: (3, 1), 6: (1, 3)},
    # IPv6 would have a parameter problem here, which the flows do not route.
    Problem.NO_PROTOCOL: {4: (3, 2), 6: (1, 4)},
    Problem.NO_PORT: {4: (3, 3), 6: (1, 4)},
    Problem.EXPIRED: {4: (11, 0), 6: (3, 0)},
}


def echo_reply(packet: Packet) -> bytes | None:
    message = packet.icmp_message()
    if message is None or not message.startswith(_ECHO_REQUEST[packet.version]):
        return None
    # The request's own number is as unique as a reply needs, should a router have to fragment it.
    number = int.from_bytes(packet.data[4:6])
    return icmp(
        packet.destination, packet.source, _ECHO_REPLY[packet.version], message[4:], identification=number
    )


class Errors:
    def __init__(self, now: float) -> None:
        self._all = Bucket(*_FOR_ALL, now)
        self._each: OrderedDict[tuple[int, Address], Bucket] = OrderedDict()

    def about(
        self, packet: Packet, problem: Problem, network: int, source: Address, now: float
    ) -> bytes | None:
        if not _may_cause_error(packet) or not self._admits((network, packet.source), now):
            return None
        quote = packet.data[: _LONGEST_QUOTE[packet.version]]
        return icmp(source, packet.source, _KINDS[problem][packet.version], bytes(4) + quote)

    def _admits(self, recipient: tuple[int, Address], now: float) -> bool:
        bucket = self._each[recipient] = self._each.get(recipient) or Bucket(*_FOR_EACH, now)
        self._each.move_to_end(recipient)
        if len(self._each) > _MOST_RECIPIENTS:
            self._each.popitem(last=False)
        # In this order, one recipient cannot use up the others' share.
        return bucket.take(now) and self._all.take(now)


def _may_cause_error(packet: Packet) -> bool:
    """RFC 1812 §4.3.2.7 and RFC 4443 §2.4 (e)."""
    if packet.protocol is None or not (is_one_host(packet.source) and is_one_host(packet.destination)):
        return False
    if packet.protocol != ICMP[packet.version]:
        return True
    return packet.payload_at < len(packet.data) and packet.data[packet.payload_at] in _QUERIES[packet.version]
