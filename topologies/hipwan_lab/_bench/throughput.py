"""TCP throughput between two switches, beside wireguard-go between two routers of the same lab."""

import shutil
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address

from hipwan_lab import _power, _rest
from hipwan_lab._building import build, require
from hipwan_lab._drawing import draw
from hipwan_lab._iperf import throughput
from hipwan_lab._lab import Folder, Lab, search_path
from hipwan_lab._scenario import Host, read_scenario

PACKAGES = {"iperf3": "iperf3", "ping": "iputils-ping"}

_NETWORK = b"""
switches: {a: , b: {role: hub}}
networks:
  bench: {kind: l2, ports: [{switch: [a, b], interface: lan0}]}
lab:
  hosts:
    client: {switch: a, interface: lan0, address: 198.18.0.1/24}
    server: {switch: b, interface: lan0, address: 198.18.0.2/24}
"""
# Each router, with its host and their subnet.
_WIREGUARD_SITES = {"wg-a": ("wg-client", "198.18.1"), "wg-b": ("wg-server", "198.18.2")}
_WIREGUARD_PORT = "51820"
_GET_WIREGUARD = (
    "go install golang.zx2c4.com/wireguard@latest, name it wireguard-go, and apt install wireguard-tools"
)


@dataclass(frozen=True)
class Contender:
    name: str
    client: str
    server: str
    address: IPv4Address


@dataclass(frozen=True)
class Result:
    name: str
    runs_mbit_s: tuple[float, ...]
    median_mbit_s: float

    def over(self, other: "Result") -> float:
        return round(self.median_mbit_s / other.median_mbit_s, 2)

    def __str__(self) -> str:
        spread = f"{min(self.runs_mbit_s):.0f} to {max(self.runs_mbit_s):.0f}"
        return f"{self.name:<14}{self.median_mbit_s:>7.0f} Mbit/s  ({spread})"


@dataclass(frozen=True)
class Benchmark:
    datapath: str
    results: tuple[Result, ...]
    ratio: float | None
    """hipwan's median over wireguard-go's."""
    skipped: dict[str, str]


def bench(folder: Folder, datapath: str, seconds: int, runs: int, say: Callable[[str], None]) -> Benchmark:
    require(PACKAGES)
    has_wireguard = all(shutil.which(tool, path=search_path()) for tool in ("wireguard-go", "wg"))
    say("Building the lab")
    lab = _build(folder, datapath)
    try:
        contenders = [Contender("hipwan", "client", "server", IPv4Address("198.18.0.2"))]
        if has_wireguard:
            _start_wireguard(lab)
            contenders.append(Contender("wireguard-go", "wg-client", "wg-server", IPv4Address("198.18.2.2")))
        results = race(lab, contenders, seconds, runs, say)
        datapath = _rest.call(lab, "GET", "status")["switches"][0]["datapath"]
    finally:
        lab.remove()
    if not has_wireguard:
        return Benchmark(datapath, results, None, {"wireguard-go": f"not installed; {_GET_WIREGUARD}"})
    return Benchmark(datapath, results, results[0].over(results[1]), {})


def race(
    lab: Lab, contenders: Sequence[Contender], seconds: int, runs: int, say: Callable[[str], None]
) -> tuple[Result, ...]:
    speeds: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    # Interleaved, so that whatever else slows the machine slows them all.
    for run in range(1, runs + 1):
        for each in contenders:
            lab.run(each.client, ["ping", "-c1", "-w20", str(each.address)])
            speed = throughput(lab, each.client, each.server, each.address, ["-O1", f"-t{seconds}"])
            speeds[each.name].append(round(speed))
            say(f"Run {run} of {runs}: {each.name} {speed:.0f} Mbit/s")
    return tuple(Result(name, tuple(each), statistics.median(each)) for name, each in speeds.items())


def _build(folder: Folder, datapath: str) -> Lab:
    scenario = read_scenario(_NETWORK, "bench.yaml")
    hosts = dict(scenario.lab.hosts)
    for router, (host, subnet) in _WIREGUARD_SITES.items():
        hosts[host] = Host.model_validate(
            {"switch": router, "interface": "lan0", "address": f"{subnet}.2/24"}
        )
    layout = draw(
        scenario.intent, scenario.lab.model_copy(update={"hosts": hosts}), datapath, _WIREGUARD_SITES
    )
    return build(folder, layout, scenario.filename, scenario.text)


def _start_wireguard(lab: Lab) -> None:
    private = {router: lab.run(router, ["wg", "genkey"]) for router in _WIREGUARD_SITES}
    for router, (host, subnet) in _WIREGUARD_SITES.items():
        (peer,) = _WIREGUARD_SITES.keys() - {router}
        # Its control socket has a fixed path, so each router gets a /run of its own.
        lab.run(router, ["mount", "-t", "tmpfs", "tmpfs", "/run"])
        lab.spawn(router, ["wireguard-go", "--foreground", "wg0"], "wireguard.log")
        _await_wireguard(lab, router)
        public = lab.run(router, ["wg", "pubkey"], private[peer]).strip()
        endpoint = f"{lab.layout.node(peer).address}:{_WIREGUARD_PORT}"
        own = ["listen-port", _WIREGUARD_PORT, "private-key", "/dev/stdin"]
        theirs = ["peer", public, "endpoint", endpoint, "allowed-ips", "198.18.0.0/16"]
        lab.run(router, ["wg", "set", "wg0", *own, *theirs], private[router])
        routing = f"link set wg0 up\nroute add 198.18.0.0/16 dev wg0\naddress add {subnet}.1/24 dev lan0"
        lab.run(router, ["ip", "-batch", "-"], routing)
        lab.run(host, ["ip", "route", "add", "default", "via", f"{subnet}.1"])


def _await_wireguard(lab: Lab, router: str) -> None:
    def starting() -> str | None:
        _power.check_running(lab, router, "wireguard-go", "wireguard.log")
        return (
            None if "wg0" in lab.run(router, ["wg", "show", "interfaces"]) else "wireguard-go has not started"
        )

    _power.wait_for(starting)
