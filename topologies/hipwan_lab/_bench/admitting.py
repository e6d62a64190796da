"""What flow tokens cost. The server has a protected address and an open one, so both share one path."""

import socket
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from ipaddress import IPv4Address

from hipwan_lab._bench.throughput import PACKAGES, Contender, Result, race
from hipwan_lab._bench.trial import Rig
from hipwan_lab._building import require
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab

_PROTECTED, _OPEN = IPv4Address("198.18.9.10"), IPv4Address("198.18.9.11")
_NETWORK = f"""
switches: {{gate: {{role: hub}}, branch: }}
networks:
  tunnel: {{ports: [{{switch: [gate, branch], interface: lan2}}]}}
tokens:
  gateways: {{gate: {{outside: lan0, inside: lan1}}}}
  services: {{server: {{gateway: gate, address: {_PROTECTED}, users: [alice, bob]}}}}
lab:
  hosts:
    server: {{switch: gate, interface: lan1, address: [{_OPEN}/24, {_PROTECTED}/24]}}
    tunnel-client: {{switch: branch, interface: lan2, address: 198.18.0.1/24}}
    tunnel-server: {{switch: gate, interface: lan2, address: 198.18.0.2/24}}
  remote:
    beside: {{user: alice, nat: [home, carrier]}}
    wrapped: {{user: bob}}
"""
_CONTENDERS = (
    Contender("unprotected", "wrapped", "server", _OPEN),
    Contender("tokens", "wrapped", "server", _PROTECTED, answers_ping=False),
    Contender("tunnel", "tunnel-client", "tunnel-server", IPv4Address("198.18.0.2")),
)
_PATIENCE = 5.0
# Back to back, they would find the agents awake, and their code in the processor's cache.
_PAUSE = 0.01


@dataclass(frozen=True)
class FirstPacket:
    """The time to the first answer, in ms."""

    way: str
    protocol: str
    unprotected_median: float
    unprotected_p90: float
    median: float
    p90: float
    added_p90: float

    def __str__(self) -> str:
        return (
            f"{self.protocol}, {self.way:<9}{self.median:>6.2f} {self.p90:>6.2f}"
            f"{self.unprotected_median:>10.2f} {self.unprotected_p90:>6.2f}{self.added_p90:>10.2f}"
        )


@dataclass(frozen=True)
class Costs:
    first_packets: tuple[FirstPacket, ...]
    throughput: tuple[Result, ...]
    of_unprotected: float
    of_tunnel: float

    def __str__(self) -> str:
        return "\n".join(
            [
                "The first answer, in ms: median and 90th percentile",
                f"{'':<16}{'with a token':>13}{'unprotected':>17}{'added':>10}",
                *(f"  {each}" for each in self.first_packets),
                "",
                "One TCP stream; medians:",
                *(f"  {each}" for each in self.throughput),
                f"Tokens reach {self.of_unprotected:.2f} times the unprotected path, "
                f"and {self.of_tunnel:.2f} times the tunnel.",
            ]
        )


def measure(rig: Rig, connections: int, seconds: int, runs: int) -> Costs:
    require(PACKAGES)
    with rig.lab(_NETWORK) as lab:
        firsts = []
        for way in ("wrapped", "beside"):
            for protocol, exchange in (("tcp", _connect), ("udp", _ask)):
                rig.say(f"Opening {connections} {protocol} flows, {way}")
                firsts.append(_first_packets(lab, way, protocol, exchange, connections))
        unprotected, tokens, tunnel = results = race(lab, _CONTENDERS, seconds, runs, rig.say)
    return Costs(tuple(firsts), results, tokens.over(unprotected), tokens.over(tunnel))


def _first_packets(
    lab: Lab, way: str, protocol: str, exchange: Callable[[socket.socket, socket.socket], float], count: int
) -> FirstPacket:
    kind = socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM
    times: dict[IPv4Address, list[float]] = {_OPEN: [], _PROTECTED: []}
    with ThreadPoolExecutor(1) as at_server, ThreadPoolExecutor(1) as at_client:
        at_server.submit(lab.enter_network, "server").result()
        at_client.submit(lab.enter_network, way).result()

        def opened(place: ThreadPoolExecutor) -> socket.socket:
            made = place.submit(socket.socket, socket.AF_INET, kind).result()
            made.settimeout(_PATIENCE)
            return made

        with opened(at_server) as one, opened(at_server) as other:
            servers = dict(zip(times, (one, other), strict=True))
            for address, server in servers.items():
                server.bind((str(address), 0))
            # The first round is for ARP.
            for address in [*times] * (count + 1):
                time.sleep(_PAUSE)
                with opened(at_client) as client:
                    try:
                        times[address].append(1000 * exchange(client, servers[address]))
                    except TimeoutError:
                        raise LabError(f"a {protocol} flow from {way} to {address} got no answer") from None
    (plain_median, plain_p90), (median, p90) = (_percentiles(each[1:]) for each in times.values())
    return FirstPacket(way, protocol, plain_median, plain_p90, median, p90, round(p90 - plain_p90, 2))


def _connect(client: socket.socket, server: socket.socket) -> float:
    server.listen()
    began = time.perf_counter()
    client.connect(server.getsockname())
    took = time.perf_counter() - began
    server.accept()[0].close()
    return took


def _ask(client: socket.socket, server: socket.socket) -> float:
    client.connect(server.getsockname())
    began = time.perf_counter()
    client.send(b"question")
    server.sendto(b"answer", server.recvfrom(64)[1])
    client.recv(64)
    return time.perf_counter() - began


def _percentiles(times: list[float]) -> tuple[float, float]:
    deciles = statistics.quantiles(times, n=10)
    return round(deciles[4], 2), round(deciles[8], 2)
