"""Showing that a lab works: its hosts talk, and the WAN sees nothing of what they say."""

import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from hipwan_hip import HIP_PORT
from hipwan_lab import _tcpdump, _token_demo
from hipwan_lab._conversations import Conversation, conversations
from hipwan_lab._error import LabError
from hipwan_lab._iperf import IPERF_PORT, throughput
from hipwan_lab._lab import Lab
from hipwan_lab._layout import CONTROLLER, WAN
from hipwan_lab._scenario import Scenario

PACKAGES = {"tcpdump": "tcpdump", "ping": "iputils-ping", "iperf3": "iperf3"}

_TRANSFER = "10M"
# A filter's `udp[]` reads only IPv4.
_MARKED_AS_HIP = "((ip and udp[8:4] = 0) or (ip6 and ip6[48:4] = 0))"
_FRAGMENT = "(ip and udp and ip[6:2] & 0x1fff != 0) or (ip6 and ip6[6] = 44 and ip6[40] = 17)"
_NEIGHBOUR_DISCOVERY = "ip6 and (ip6[24] = 0xff or (icmp6 and ip6[40] >= 133 and ip6[40] <= 136))"
# What a router says of the probes that find a path's MTU.
_TOO_BIG = "(icmp and icmp[0:2] = 0x0304) or (icmp6 and ip6[40] = 2)"
_BASE_EXCHANGE = {"I1": 1, "R1": 2, "I2": 3, "R2": 4}


@dataclass(frozen=True)
class Programme:
    talks: list[Conversation]
    visits: list[_token_demo.Visit]


@dataclass(frozen=True)
class Findings:
    wan_packets: dict[str, int]
    """How many of each kind."""
    base_exchanges: list[tuple[str, str]]
    """The initiator and the responder of each, as the WAN sees them."""
    services: dict[str, dict[str, tuple[str, ...]]]
    """The remote hosts that each has admitted and refused."""


def programme_of(scenario: Scenario) -> Programme:
    programme = Programme(conversations(scenario), list(_token_demo.visits(scenario)))
    if not (programme.talks or programme.visits):
        raise LabError(
            f"{scenario.filename} has no network whose first host may talk to another site, "
            "and no TCP service with a server and a remote user; add lab hosts"
        )
    return programme


def start_capture(lab: Lab) -> None:
    _tcpdump.start(lab, _capture(lab), "--immediate-mode")


def demonstrate(lab: Lab, programme: Programme, say: Callable[[str], None]) -> Findings:
    """Follows `start_capture` if there are talks. Raises LabError if anything is amiss."""
    # Tunnels come first, since what a token admits crosses the WAN in the clear.
    counts, exchanges = _show_tunnels(lab, programme.talks, say) if programme.talks else ({}, [])
    for visit in programme.visits:
        _token_demo.demonstrate(lab, visit, say)
    services = {v.service: {"admitted": v.admitted, "refused": v.refused} for v in programme.visits}
    return Findings(counts, exchanges, services)


def _show_tunnels(
    lab: Lab, talks: list[Conversation], say: Callable[[str], None]
) -> tuple[dict[str, int], list[tuple[str, str]]]:
    marker = secrets.token_hex(8)
    say("Hosts at different sites:")
    for talk in talks:
        say(f"  {talk.client.host} -> {talk.server.host:<12} {_converse(lab, talk, marker)}")
    _tcpdump.stop(lab, _capture(lab))

    controller = " or ".join(f"host {address}" for address in lab.layout.node(CONTROLLER).addresses)
    filters = {
        "ESP": f"({_tunnels(lab)} and not {_MARKED_AS_HIP}) or {_FRAGMENT}",
        "HIP": f"{_tunnels(lab)} and {_MARKED_AS_HIP}",
        "TLS": f"tcp and ({controller})",
    }
    if lab.layout.ospf_switches:
        # IGMP is how its routers join their groups.
        filters["OSPF"] = "ip proto 89 or igmp"
    filters["other"] = (
        f"(ip or ip6) and not ({') and not ('.join([*filters.values(), _NEIGHBOUR_DISCOVERY, _TOO_BIG])})"
    )
    counts = {kind: _count(lab, expression) for kind, expression in filters.items()}
    steps = ", ".join(f"{_count(lab, _step(lab, name))} {name}" for name in _BASE_EXCHANGE)
    exchanges = _base_exchanges(lab)
    leaked = marker.encode() in _capture(lab).read_bytes()
    _capture(lab).unlink()
    say("What the WAN has carried since before the agents started:")
    say(f"  {counts['HIP']} HIP packets ({steps}), in these base exchanges:")
    for initiator, responder in exchanges:
        say(f"    {initiator} -> {responder}")
    say(f"  {counts['ESP']} ESP packets between the sites")
    say(f"  {counts['TLS']} TLS packets to and from the controller")
    if "OSPF" in counts:
        say(f"  {counts['OSPF']} OSPF packets between the switches and the WAN's router")
    say(f"  {counts['other']} other IP packets")
    if leaked or counts["other"] or not counts["ESP"]:
        raise LabError("the hosts' traffic did not cross the WAN in ESP alone; please report this as a bug")
    say("  no trace of the marker that the hosts sent")
    return counts, exchanges


def _converse(lab: Lab, talk: Conversation, marker: str) -> str:
    client, server = talk.client, talk.server
    pinged, transferred = "the IP ACL allows no ping", "the IP ACL allows no TCP"
    if talk.pings:
        ping = ["ping", "-q", "-c3", "-i0.2", "-w20", "-p", marker.encode().hex(), "-I", str(client.address)]
        round_trip = lab.run(client.host, [*ping, str(server.address)]).rpartition(" = ")[2].split("/")[1]
        pinged = f"ping {float(round_trip):.1f} ms"
    if talk.tcp_port:
        options = ["--bytes", _TRANSFER, "--bind", str(client.address), "--extra-data", marker]
        throughput(lab, client.host, server.host, server.address, options, talk.tcp_port)
        transferred = f"{_TRANSFER}B over TCP" + f" port {talk.tcp_port}" * (talk.tcp_port != IPERF_PORT)
    return f"IPv{server.address.version}: {pinged}, {transferred}"


def _capture(lab: Lab) -> Path:
    return lab.disk(WAN) / "demo.pcap"


def _base_exchanges(lab: Lab) -> list[tuple[str, str]]:
    names = {str(node.endpoint.address): node.name for node in lab.layout.nodes if node.endpoint}
    names |= {str(address): node.name for node in lab.layout.nodes for address in node.addresses}
    last_packets = re.findall(r" IP6? (\S+)\.\d+ > (\S+)\.(\d+):", _read(lab, "-nq", _step(lab, "R2")))
    # The port tells apart the switches behind one NAT, and the set drops what was sent again.
    return sorted((names[initiator], names[responder]) for responder, initiator, _ in set(last_packets))


def _tunnels(lab: Lab) -> str:
    ports = {HIP_PORT, *(node.endpoint.port for node in lab.layout.nodes if node.endpoint)}
    return f"({' or '.join(f'udp port {port}' for port in ports)})"


def _step(lab: Lab, name: str) -> str:
    kind = _BASE_EXCHANGE[name]
    return (
        f"{_tunnels(lab)} and {_MARKED_AS_HIP} and ((ip and udp[14] = {kind}) or (ip6 and ip6[54] = {kind}))"
    )


def _count(lab: Lab, expression: str) -> int:
    return int(_read(lab, "--count", expression).split()[0])


def _read(lab: Lab, option: str, expression: str) -> str:
    return lab.run(WAN, ["tcpdump", "-Z", "root", option, "-r", str(_capture(lab)), expression])
