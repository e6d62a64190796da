"""The other overlays, each with the best of its documented settings."""

from hipwan_lab._bench.speed.peers.nebula import Nebula
from hipwan_lab._bench.speed.peers.peer import Peer
from hipwan_lab._bench.speed.peers.plain_ovs import PlainOvs
from hipwan_lab._bench.speed.peers.strongswan import StrongSwan
from hipwan_lab._bench.speed.peers.tinc import Tinc
from hipwan_lab._bench.speed.peers.wireguard import KernelWireGuard, VxlanOverWireGuard, WireGuardGo

_KINDS: tuple[type[Peer], ...] = (
    WireGuardGo,
    KernelWireGuard,
    VxlanOverWireGuard,
    Tinc,
    Nebula,
    StrongSwan,
    PlainOvs,
)
EVERY_PEER = {kind.name: kind for kind in _KINDS}
