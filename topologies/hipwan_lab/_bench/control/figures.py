"""What one run of the control benchmark found."""

from dataclasses import dataclass

from hipwan_lab._bench.control.visitor import Waits


@dataclass(frozen=True, kw_only=True)
class Figures:
    switches: int
    hubs: int
    kind: str
    tunnels: int
    hub_flows: int
    spoke_flows: int
    cold_start_s: float
    acl_change_s: float
    add_spoke_s: float
    add_spoke_touched: list[str]
    restart_s: float
    restart_rewrote: int
    answers: dict[str, Waits]
    memory_mb: float
    idle_cpu_percent: float
    longest_silence_s: float
    connections_lost: int
    tunnels_interrupted: int

    def __str__(self) -> str:
        rows = {
            "Cold start": f"{self.cold_start_s} s",
            "ACL change": f"{self.acl_change_s} s",
            "Adding a spoke": f"{self.add_spoke_s} s; it touched {', '.join(self.add_spoke_touched)}",
            "Restart": f"{self.restart_s} s; flows were written to {self.restart_rewrote} switches",
            **{
                f"GET {path}": f"{w.median_ms} ms, and {w.longest_ms} at most, in {w.requests} requests"
                for path, w in self.answers.items()
            },
            "Memory": f"{self.memory_mb} MB at most",
            "Idle": f"{self.idle_cpu_percent}% of a core",
            "Longest silence": f"{self.longest_silence_s} s, with a heartbeat due every 5 s",
            "Connections lost": str(self.connections_lost),
            "Tunnels interrupted": str(self.tunnels_interrupted),
        }
        title = (
            f"{self.switches} switches, {self.hubs} of them hubs, in one {self.kind} network: {self.tunnels} "
            f"tunnels; {self.hub_flows} flows on a hub and {self.spoke_flows} on a spoke"
        )
        return "\n".join([title, *(f"  {name:<22}{value}" for name, value in rows.items())])
