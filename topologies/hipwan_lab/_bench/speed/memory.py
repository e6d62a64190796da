"""Resident memory, of each contender's edge and of hipwan's single processes."""

from hipwan_lab._bench.speed import daemons
from hipwan_lab._bench.speed.arena import Arena
from hipwan_lab._bench.speed.figures import AGENT, MEMORY, PROCESS_MEMORY
from hipwan_lab._bench.speed.route import Route
from hipwan_lab._lab import Lab

ENGINE_PROGRAM = "hipwan-esp"

_PROGRAMS = {AGENT: "hipwan-agent", "engine": ENGINE_PROGRAM, "ovs-vswitchd": "ovs-vswitchd"}


def of_edges(arena: Arena, route: Route) -> None:
    """All that runs on the edge that uses more."""
    edges = (daemons.running(route.lab, end.edge) for end in (route.sender, route.receiver))
    # One that lives in the kernel has no process to ask.
    if most := max(sum(daemon.memory_mb() for daemon in edge) for edge in edges):
        arena.outcome.add(MEMORY, route.name, most)


def of_processes(arena: Arena, lab: Lab, switch: str, label: str) -> None:
    running = daemons.running(lab, switch)
    for name, program in _PROGRAMS.items():
        if sizes := [daemon.memory_mb() for daemon in running if f"{program} " in daemon.command]:
            arena.outcome.add(PROCESS_MEMORY, f"{name}, {label}", max(sizes))
