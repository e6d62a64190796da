"""The measurements that every contender goes through."""

from collections.abc import Callable, Sequence
from functools import partial

from hipwan_lab._bench.speed import figures, latency, memory, tcp, udp
from hipwan_lab._bench.speed.arena import TURN_OVERHEAD, Arena, Turn
from hipwan_lab._bench.speed.networks import SPOKE
from hipwan_lab._bench.speed.route import Route
from hipwan_lab._bench.speed.selection import Selection
from hipwan_lab._error import LabError

_Heat = Callable[[Turn], None]


def seconds(selection: Selection, contenders: int) -> float:
    return selection.runs * contenders * sum(length + TURN_OVERHEAD for _, length in _heats(selection))


def measure(arena: Arena, routes: Sequence[Route]) -> None:
    # Interleaved, so that whatever else slows the machine slows them all.
    for run in arena.runs():
        for heat, _ in _heats(arena.selection):
            arena.each(routes, partial(_take_turn, arena, run, heat))
        if "memory" in arena.selection.measures:
            arena.each(routes, partial(memory.of_edges, arena))
            memory.of_processes(arena, arena.lab, SPOKE.edge, "spoke")


def _take_turn(arena: Arena, run: int, heat: _Heat, route: Route) -> None:
    with arena.turn(run, route) as turn:
        heat(turn)


def _heats(selection: Selection) -> list[tuple[_Heat, float]]:
    """Each with its length in seconds."""
    long, short = selection.seconds, selection.short_seconds
    every: dict[str, list[tuple[_Heat, float]]] = {
        "tcp": [(partial(_one_stream, long), long)],
        "tcp-4": [(partial(_four_streams, long), long)],
        "udp": [(partial(_datagrams, size, short), short + udp.WARM_UP) for size in selection.sizes],
        "latency": [(partial(_pings, short), short)],
    }
    return [heat for name in selection.measures for heat in every.get(name, ())]


def _one_stream(seconds: int, turn: Turn) -> None:
    mbit_s, cores = turn.one_stream(seconds)
    if not mbit_s:
        raise LabError("the TCP stream carried nothing")
    turn.values |= {figures.TCP: mbit_s, figures.CPU: cores / (mbit_s / 8000)}


def _four_streams(seconds: int, turn: Turn) -> None:
    mbit_s, round_trip = tcp.stream(turn.route, seconds, 4, partial(latency.round_trip_ms, turn.route))
    turn.values |= {figures.TCP_4: mbit_s, figures.LOADED_LATENCY: round_trip}


def _datagrams(size: int, seconds: float, turn: Turn) -> None:
    rate = udp.packets_a_second(turn.route, size, seconds)
    turn.values |= {figures.udp_packets(size): rate / 1e3, figures.udp_bits(size): rate * size * 8 / 1e6}


def _pings(seconds: float, turn: Turn) -> None:
    turn.values[figures.IDLE_LATENCY] = latency.round_trip_ms(turn.route, seconds)
