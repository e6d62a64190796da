"""What all peers share: two edges with a host behind each, and a script that starts an edge."""

import re
import shutil
import signal
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network
from typing import ClassVar

from hipwan_lab import _power
from hipwan_lab._bench.speed import udp
from hipwan_lab._bench.speed.route import End, Route
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab, search_path

BUFFER = 4 << 20
QUEUE = 5000

_PATIENCE = 15.0
_LOG = "peer.log"
# In a script, `await COMMAND` repeats it until it succeeds.
_PRELUDE = """cd /run
await() { for _ in $(seq 2000); do "$@" >/dev/null 2>&1 && return; sleep 0.002; done; "$@"; }
"""


@dataclass(frozen=True)
class Site:
    edge: str
    number: int
    """1 for the sender's, which dials, and 2 for the receiver's."""
    wan_address: str

    @property
    def subnet(self) -> IPv4Network:
        return IPv4Network(f"198.18.{self.number}.0/24")

    @property
    def gateway(self) -> IPv4Address:
        return self.subnet[1]

    @property
    def tunnel_address(self) -> str:
        return f"198.19.0.{self.number}"


class Peer(ABC):
    name: ClassVar[str]
    programs: ClassVar[tuple[str, ...]]
    """The first tells its version."""
    source: ClassVar[str]
    """How to get them."""
    bridged: ClassVar[bool] = False
    """If so, each edge has its LAN on the bridge br0."""
    settings: str

    @property
    def ends(self) -> tuple[End, End]:
        near, far = (
            End(f"{self.name}-{n}", f"{self.name}-host{n}", IPv4Address(f"198.18.{n}.2")) for n in (1, 2)
        )
        return near, far

    def route(self, lab: Lab) -> Route:
        return Route(self.name, lab, *self.ends, frozenset(end.edge for end in self.ends))

    def missing(self) -> str | None:
        absent = [program for program in self.programs if not shutil.which(program, path=search_path())]
        return (
            f"{', '.join(absent)} not installed; `make bench` does that, or {self.source}" if absent else None
        )

    def version(self, lab: Lab) -> str:
        return version_in(lab.run(self.ends[0].edge, [self.programs[0], "--version"]))

    def caveat(self, version: str) -> str | None:
        """Why this version may not show the peer at its best."""
        return None

    def deploy(self, lab: Lab, model: str) -> None:
        """Return once its hosts reach each other. `model` is one of hipwan's switches."""
        near, far = (
            Site(end.edge, n, str(lab.layout.node(end.edge).address)) for n, end in enumerate(self.ends, 1)
        )
        for site, end in zip((near, far), self.ends, strict=True):
            # Control sockets and PID files have fixed paths, so each edge gets a /run of its own.
            lab.run(site.edge, ["mount", "-t", "tmpfs", "tmpfs", "/run"])
            if self.bridged:
                lab.run(site.edge, ["sysctl", "-qew", "net.bridge.bridge-nf-call-iptables=0"])
                lab.ip(
                    site.edge, ["link add br0 up type bridge mcast_snooping 0", "link set lan0 master br0"]
                )
            else:
                lab.ip(end.host, [f"route add default via {site.gateway}"])
                self._add_gateway(lab, site)
        self._prepare(lab, model, near, far)
        for own, other in ((far, near), (near, far)):
            write(lab, own.edge, {"start": _PRELUDE + self._configure(lab, own, other)})
        try:
            self.start(lab, far.edge)
            self.start(lab, near.edge)
            udp.first_arrival(self.route(lab), _PATIENCE)
        except LabError as error:
            last_words = (lab.disk(near.edge) / _LOG).read_text().strip().rpartition("\n")[2]
            for site in (near, far):
                self.stop(lab, site.edge)
            raise LabError(f"{error}; its log ends: {last_words or 'nothing'}") from error

    def start(self, lab: Lab, edge: str) -> None:
        lab.spawn(edge, ["sh", "-e", "/run/start"], _LOG)

    def stop(self, lab: Lab, edge: str) -> None:
        for program in ("/run/start", *self.programs):
            _power.end_program(lab, edge, program, signal.SIGKILL)

    def _add_gateway(self, lab: Lab, site: Site) -> None:
        lab.ip(site.edge, [f"address add {site.gateway}/24 dev lan0"])

    @abstractmethod
    def _prepare(self, lab: Lab, model: str, near: Site, far: Site) -> None:
        """Make what both edges need, such as keys."""

    @abstractmethod
    def _configure(self, lab: Lab, own: Site, other: Site) -> str:
        """Do what a restart need not repeat, and return the shell script that starts the edge, in /run."""


def write(lab: Lab, edge: str, files: Mapping[str, str]) -> None:
    """Into the edge's own /run."""
    for name, text in files.items():
        lab.run(edge, ["install", "-D", "-m700", "/dev/stdin", f"/run/{name}"], text)


def version_in(output: str) -> str:
    found = re.search(r"\d+\.\d+[\w.-]*", output)
    return found[0] if found else "unknown"
