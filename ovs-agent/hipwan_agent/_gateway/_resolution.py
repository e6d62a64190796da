"""Holding packets while their next hop is asked for (RFC 1122 §2.3.2, RFC 4861 §7.2.2)."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from hipwan_agent._gateway import _discovery, _frames
from hipwan_agent._gateway._port import Port
from hipwan_agent._gateway._quota import Quota
from hipwan_agent._packets import Address, Packet

_TRIES, _PAUSE = 3, 1.0
# In all, and what counts as modest. A sender's quarter of the next hops lets it sweep a /24 at once.
_NEXT_HOPS_OF_A_PORT = 1024, 4
_BYTES = 4 * 2**20, 2**14
# Enough for the fragments of the largest datagram.
_PACKETS_FOR_A_NEXT_HOP = 64
# What keeping a packet costs beyond its length. It also bounds the next hops of all ports together.
_OVERHEAD = 512
# For this long after an answer, a cached flow may still miss the neighbour.
_STALE_FOR = 2.0
_MOST_REMEMBERED = 4096
_BATCH = 32

_NextHop = tuple[Port, Address]


@dataclass(slots=True)
class _Search:
    question: bytes
    sender: Address
    """The one whose packet began it."""
    due: float
    tries: int = 1
    held: list[tuple[Address, bytes]] = field(default_factory=list)
    """Senders and their frames."""


class Resolution:
    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send
        # Every pause is the same, so both of these are in the order of their times.
        self._searches: OrderedDict[_NextHop, _Search] = OrderedDict()
        self._heard: OrderedDict[_NextHop, float] = OrderedDict()
        self._next_hops: dict[Port, Quota] = defaultdict(lambda: Quota(*_NEXT_HOPS_OF_A_PORT))
        self._bytes = Quota(*_BYTES)

    def keep_only(self, ports: Collection[Port]) -> None:
        for next_hop in [each for each in self._searches if each[0] not in ports]:
            self._end(next_hop)
        for port in [each for each in self._next_hops if each not in ports]:
            del self._next_hops[port]

    def hold(self, port: Port, packet: Packet, frame: bytes, now: float) -> None:
        address = port.next_hop(packet.destination)
        if address is None or not port.is_other_host(address):
            return
        if now < self._heard.get((port, address), now):
            self._send(_frames.release(port.gateway, frame))
            return
        account, cost = (port.gateway.number, packet.source), len(frame) + _OVERHEAD
        if not self._bytes.allows(account, cost):
            return
        search = self._searches.get((port, address)) or self._begin(port, address, packet.source, now)
        # The newest packet is the one to go, since the first may be all that opens a connection.
        if search and len(search.held) < _PACKETS_FOR_A_NEXT_HOP:
            self._bytes.take(account, cost)
            search.held.append((packet.source, frame))

    def hear(self, port: Port, address: Address, now: float) -> None:
        self._heard[port, address] = now + _STALE_FOR
        self._heard.move_to_end((port, address))
        if len(self._heard) > _MOST_REMEMBERED:
            self._heard.popitem(last=False)
        if (port, address) in self._searches:
            for frame in self._end((port, address)):
                self._send(_frames.release(port.gateway, frame))

    def deadline(self) -> float | None:
        return next((search.due for search in self._searches.values()), None)

    def expire(self, now: float) -> list[tuple[Port, bytes]]:
        """Ask again, and return the frames whose next hop has been asked for often enough."""
        undeliverable: list[tuple[Port, bytes]] = []
        for _ in range(min(_BATCH, len(self._searches))):
            next_hop, search = next(iter(self._searches.items()))
            if search.due > now or len(undeliverable) >= _BATCH:
                break
            if search.tries == _TRIES:
                undeliverable += ((next_hop[0], frame) for frame in self._end(next_hop))
            else:
                search.tries, search.due = search.tries + 1, now + _PAUSE
                self._searches.move_to_end(next_hop)
                self._send(search.question)
        return undeliverable

    def _begin(self, port: Port, address: Address, sender: Address, now: float) -> _Search | None:
        quota = self._next_hops[port]
        if not quota.allows(sender, 1) or (question := _discovery.question(port, address)) is None:
            return None
        quota.take(sender, 1)
        search = self._searches[port, address] = _Search(question, sender, now + _PAUSE)
        self._send(question)
        return search

    def _end(self, next_hop: _NextHop) -> list[bytes]:
        port, search = next_hop[0], self._searches.pop(next_hop)
        self._next_hops[port].give_back(search.sender, 1)
        for sender, frame in search.held:
            self._bytes.give_back((port.gateway.number, sender), len(frame) + _OVERHEAD)
        return [frame for _, frame in search.held]
