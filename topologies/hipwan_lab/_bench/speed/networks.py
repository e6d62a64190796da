"""The labs: hipwan's sites, and two edges for each peer."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from ipaddress import IPv4Address
from typing import Any

from hipwan_lab._bench.speed.peers.peer import Peer
from hipwan_lab._bench.speed.route import End, Route
from hipwan_lab._building import build
from hipwan_lab._drawing import draw
from hipwan_lab._lab import Folder, Lab
from hipwan_lab._layout import CONTROLLER, Kind
from hipwan_lab._scenario import Host, read_scenario

SPOKE, HUB, FAR_SPOKE = (
    End(switch, f"{switch}-host", IPv4Address(f"198.18.0.{number}"))
    for number, switch in enumerate(("spoke", "hub", "far"), 1)
)
HOST_MACS = "02:be:00:00:00"

_ENDS = {"spoke-hub": (SPOKE, HUB), "hub-spoke": (HUB, SPOKE), "spoke-spoke": (SPOKE, FAR_SPOKE)}


def intent(*, far_spoke: bool, idle_spokes: int = 0, **network: Any) -> dict[str, Any]:
    """One L2 network with default settings, but for those in `network`."""
    ends = [SPOKE, HUB, *[FAR_SPOKE] * far_spoke]
    switches = [end.edge for end in ends] + [f"idle{number}" for number in range(idle_spokes)]
    hosts = {
        end.host: {
            "switch": end.edge,
            "interface": "lan0",
            "address": f"{end.address}/24",
            "mac": f"{HOST_MACS}:0{number}",
        }
        for number, end in enumerate(ends, 1)
    }
    # A LAN port with nothing behind it would not exist.
    hosts |= {f"{name}-host": {"switch": name, "interface": "lan0"} for name in switches[len(ends) :]}
    return {
        "switches": {name: {"role": "hub" if name == HUB.edge else "spoke"} for name in switches},
        "networks": {
            "bench": {"kind": "l2", "ports": [{"switch": switches, "interface": "lan0"}], **network}
        },
        "lab": {"hosts": hosts},
    }


@contextmanager
def built(
    folder: Folder,
    datapath: str,
    network: Mapping[str, Any],
    peers: Sequence[Peer] = (),
    spares: Sequence[str] = (),
) -> Iterator[Lab]:
    """`spares` are nodes on the WAN that run nothing."""
    scenario = read_scenario(json.dumps(network).encode(), "bench.json")
    hosts = dict(scenario.lab.hosts)
    for peer in peers:
        for end in peer.ends:
            address = f"{end.address}/{16 if peer.bridged else 24}"
            hosts[end.host] = Host.model_validate(
                {"switch": end.edge, "interface": "lan0", "address": address}
            )
    edges = [end.edge for peer in peers for end in peer.ends]
    layout = draw(
        scenario.intent, scenario.lab.model_copy(update={"hosts": hosts}), datapath, [*edges, *spares]
    )
    lab = build(folder, layout, scenario.filename, scenario.text)
    try:
        yield lab
    finally:
        lab.remove()


def hipwan_route(lab: Lab, pair: str, name: str) -> Route:
    switches = (switch.name for switch in lab.layout.of_kind(Kind.SWITCH))
    return Route(name, lab, *_ENDS[pair], frozenset({CONTROLLER, *switches}))
