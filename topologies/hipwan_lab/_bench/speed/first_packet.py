"""From the start of the sender's edge, configured but cold, to the first packet at the far host."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from hipwan_lab import _power
from hipwan_lab._bench.speed import udp
from hipwan_lab._bench.speed.arena import PATIENCE, Arena
from hipwan_lab._bench.speed.figures import FIRST_PACKET
from hipwan_lab._bench.speed.peers.peer import Peer
from hipwan_lab._bench.speed.route import Route
from hipwan_lab._bench.speed.selection import Selection

# Or the figure would be that of the host's next ARP request, a second later.
_EAGER_ARP = ("net.ipv4.neigh.eth0.retrans_time_ms=10", "net.ipv4.neigh.eth0.mcast_solicit=10000")
# WireGuard takes a second handshake for a flood if it comes too soon.
_OFF_FOR = 0.1


def seconds(selection: Selection, peers: int) -> float:
    return selection.runs * (4.0 * len(selection.pairs) + 0.7 * peers)


def measure(arena: Arena, routes: Sequence[Route], peers: Mapping[str, Peer]) -> None:
    for run in arena.runs():
        arena.each(routes, partial(_restart, arena, run, peers))


def _restart(arena: Arena, run: int, peers: Mapping[str, Peer], route: Route) -> None:
    lab, edge, peer = route.lab, route.sender.edge, peers.get(route.name)
    lab.run(route.sender.host, ["sysctl", "-qw", *_EAGER_ARP])
    with arena.turn(run, route) as turn, ThreadPoolExecutor(1) as pool:
        (peer.stop if peer else _power.stop)(lab, edge)
        time.sleep(_OFF_FOR)
        lab.ip(route.sender.host, ["neighbour flush dev eth0"])
        start = time.monotonic()
        starting = pool.submit(peer.start if peer else _power.start, lab, edge)
        turn.values[FIRST_PACKET] = 1000 * (udp.first_arrival(route, PATIENCE) - start)
        starting.result()
