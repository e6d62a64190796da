"""Showing that a lab works: its hosts talk, and the WAN sees nothing of what they say."""

import secrets
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path

from hipwan_lab import _power
from hipwan_lab._error import LabError
from hipwan_lab._iperf import tcp_throughput
from hipwan_lab._lab import Lab
from hipwan_lab._layout import CONTROLLER, WAN
from hipwan_lab._scenario import Scenario

PACKAGES = {"tcpdump": "tcpdump", "ping": "iputils-ping", "iperf3": "iperf3"}

_TRANSFER = "10M"


@dataclass(frozen=True)
class Conversation:
    client: str
    server: str
    address: IPv4Address


def conversations(scenario: Scenario) -> list[Conversation]:
    """Pair the first host of each network with every other that is in its subnet and at another site."""
    found = []
    for network in scenario.intent.networks.values():
        ports = {(port.switch, port.interface) for port in network.ports}
        hosts = [
            (name, host.switch, address)
            for name, host in scenario.lab.hosts.items()
            if (host.switch, host.interface) in ports
            for address in host.address
            if isinstance(address.ip, IPv4Address)
        ]
        for name, switch, address in hosts[1:]:
            if switch != hosts[0][1] and address.network == hosts[0][2].network:
                found.append(Conversation(hosts[0][0], name, IPv4Address(address.ip)))
    if not found:
        raise LabError(f"{scenario.filename} has no two lab hosts that share a subnet across sites; add some")
    return found


def demonstrate(lab: Lab, talks: list[Conversation], say: Callable[[str], None]) -> dict[str, int]:
    """Return how many packets of each kind the WAN carried. Raises LabError if anything is amiss."""
    marker = secrets.token_bytes(16)
    say("Hosts at different sites, on one Ethernet:")
    with _capture(lab) as capture:
        for talk in talks:
            ping = ["ping", "-q", "-c3", "-i0.2", "-w20", "-p", marker.hex(), str(talk.address)]
            round_trip = lab.run(talk.client, ping).rpartition(" = ")[2].split("/")[1]
            tcp_throughput(lab, talk.client, talk.server, talk.address, ["--bytes", _TRANSFER])
            say(
                f"  {talk.client} -> {talk.server:<12} ping {float(round_trip):.1f} ms, {_TRANSFER}B over TCP"
            )

    filters = {
        "ESP": "(udp port 10500 and udp[8:4] != 0) or (udp and ip[6:2] & 0x1fff != 0)",
        "HIP": "udp port 10500 and udp[8:4] = 0",
        "TLS": f"tcp and host {lab.layout.node(CONTROLLER).address}",
    }
    filters["other"] = f"ip and not ({') and not ('.join(filters.values())})"
    counts = {kind: _count(lab, capture, expression) for kind, expression in filters.items()}
    leaked = marker in capture.read_bytes()
    capture.unlink()
    say("What the WAN carried meanwhile:")
    say(f"  {counts['ESP']} ESP and {counts['HIP']} HIP packets between the sites")
    say(f"  {counts['TLS']} TLS packets to and from the controller")
    say(f"  {counts['other']} other IP packets")
    if leaked or counts["other"] or not counts["ESP"]:
        raise LabError("the hosts' traffic did not cross the WAN in ESP alone; please report this as a bug")
    say("  no trace of the marker that the pings carried")
    return counts


@contextmanager
def _capture(lab: Lab) -> Iterator[Path]:
    path = lab.disk(WAN) / "demo.pcap"
    options = ["-i", "any", "-Q", "in", "-Z", "root", "-B", "65536", "--immediate-mode", "-w", str(path)]
    log = lab.spawn(WAN, ["tcpdump", *options], "tcpdump.log")

    def starting() -> str | None:
        _power.check_running(lab, WAN, "tcpdump", log.name)
        return None if "listening" in log.read_text() else "tcpdump has not started"

    _power.wait_for(starting)
    yield path
    (pid,) = (pid for pid, line in lab.processes(WAN).items() if str(path) in line)
    lab.kill(pid, signal.SIGTERM)
    _power.wait_for(lambda: "tcpdump has not ended" if pid in lab.processes(WAN) else None)


def _count(lab: Lab, capture: Path, expression: str) -> int:
    return int(lab.run(WAN, ["tcpdump", "-Z", "root", "--count", "-r", str(capture), expression]).split()[0])
