"""What a run is asked to measure."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from hipwan_lab._error import LabError

PROTOCOLS = ("tcp", "udp")
# Each with the protocol of its load, if it has one.
MEASURES = {
    "tcp": "tcp",
    "tcp-4": "tcp",
    "udp": "udp",
    "latency": None,
    "memory": None,
    "first-packet": None,
    "ciphers": "tcp",
    "policy": "tcp",
    "crowd": "tcp",
}
PEERS = ("wireguard-go", "wireguard-kernel", "vxlan-wireguard", "tinc", "nebula", "strongswan", "plain-ovs")
NO_PEER = "none"
# Each with the name of its row in the results.
PAIRS = {"spoke-hub": "hipwan", "hub-spoke": "hipwan, hub to spoke", "spoke-spoke": "hipwan through a hub"}
DEFAULT_PAIRS = ("spoke-hub", "spoke-spoke")
SIZES = (64, 512, 1400, 1500)


@dataclass(frozen=True, kw_only=True)
class Selection:
    measures: tuple[str, ...]
    peers: tuple[str, ...]
    pairs: tuple[str, ...]
    sizes: tuple[int, ...]
    seconds: int
    runs: int

    @property
    def short_seconds(self) -> float:
        """The length of a run of UDP or of pings, which have no slow start to outlast."""
        return max(1.0, self.seconds / 3)


def select(
    *,
    measures: Collection[str],
    protocols: Collection[str],
    peers: Collection[str],
    pairs: Collection[str],
    sizes: Collection[int],
    seconds: int,
    runs: int,
) -> Selection:
    """The order of the options does not matter, nor does a repeat."""
    kept = tuple(name for name in _in_order(MEASURES, measures) if MEASURES[name] in (None, *protocols))
    if not kept:
        raise LabError(
            f"--protocol {' '.join(protocols)} leaves nothing of --measure to do; drop one of them"
        )
    if NO_PEER in peers and len(set(peers)) > 1:
        raise LabError(f"--peer {NO_PEER} contradicts the other --peer; drop one of them")
    return Selection(
        measures=kept,
        peers=_in_order(PEERS, peers),
        pairs=_in_order(PAIRS, pairs),
        sizes=tuple(sorted(set(sizes))),
        seconds=seconds,
        runs=runs,
    )


def _in_order(every: Iterable[str], chosen: Collection[str]) -> tuple[str, ...]:
    return tuple(name for name in every if name in chosen)
