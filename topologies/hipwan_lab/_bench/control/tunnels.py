"""The SAs of simulated switches. In place of ESP, a packet passes if both ends hold the same key."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from ipaddress import IPv6Address

from hipwan_channel import InstallSa, Order, PathReport, RemoveAllSas, RemoveInboundSa, Tunnel, TunnelReport

_PATH = PathReport(mtu=1500, payload_mtu=1400, fragments_pass=True)


@dataclass
class End:
    owner: IPv6Address
    tunnel: Tunnel
    on_use: Callable[[IPv6Address, int], None]
    inbound: dict[int, bytes] = field(default_factory=dict)
    outbound: InstallSa | None = None
    used: int | None = None
    """The inbound SPI under which the peer's packets pass."""
    dialled_at: float = 0.0
    keyed_at: float = 0.0
    """When they began to pass under keys that no further exchange is to replace."""

    def report(self) -> TunnelReport:
        alive = bool(self.used and self.outbound)
        return TunnelReport(peer=self.tunnel.hit, alive=alive, path=_PATH if alive else None)


class Ends:
    def __init__(self) -> None:
        self.interruptions = 0
        """How often a switch was left sending under a key that its peer lacked."""
        self._ends: dict[tuple[IPv6Address, IPv6Address], End] = {}

    def add(self, owner: IPv6Address, tunnel: Tunnel, on_use: Callable[[IPv6Address, int], None]) -> End:
        end = self._ends[owner, tunnel.hit] = End(owner, tunnel, on_use)
        return end

    def keyed_since(self, since: float) -> int:
        """In tunnels."""
        return sum(end.keyed_at > since for end in self._ends.values()) // 2

    def carry_out(self, end: End, order: Order) -> None:
        match order:
            case InstallSa(inbound=True):
                end.inbound[order.spi] = order.encryption_key
            case InstallSa():
                end.outbound = order
            case RemoveInboundSa():
                end.inbound.pop(order.spi, None)
            case RemoveAllSas():
                end.inbound, end.outbound = {}, None
        if other := self._ends.get((end.tunnel.hit, end.owner)):
            self._send(end, other)
            self._send(other, end)

    def _send(self, sender: End, receiver: End) -> None:
        sa = sender.outbound
        if not sa or receiver.inbound.get(sa.spi) != sa.encryption_key:
            self.interruptions += receiver.used is not None
            receiver.used, receiver.keyed_at = None, 0.0
        elif receiver.used != sa.spi:
            receiver.used, receiver.keyed_at = sa.spi, 0.0 if sa.awaits_post_quantum else time.monotonic()
            receiver.on_use(sender.owner, sa.spi)
