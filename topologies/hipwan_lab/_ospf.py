"""A routed WAN: FRR in `wan` and in each switch, with two links between them.

A switch has its WAN address on its loopback, and nothing but OSPF gives it a route.
"""

import json
from ipaddress import IPv4Address
from pathlib import Path
from typing import NamedTuple

from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab
from hipwan_lab._layout import GATEWAY_NUMBER, SECOND_UPLINK, UPLINK, WAN, Address, Layout, address_on

_DAEMONS = Path("/usr/lib/frr")
_LINKS = IPv4Address("100.64.0.0")
_COSTS = {UPLINK: 1000, SECOND_UPLINK: 2000}

# FRR's usual folders lead to the node's disk, in its own mount namespace, so that `vtysh` works there.
# Each daemon also makes a folder in /var/tmp. From FRR 9 on, zebra is configured through mgmtd.
_START = f"""
mkdir -p "$1/run/frr" /run/frr
chown -R frr:frr "$1/frr" "$1/run/frr"
mount --bind "$1/frr" /etc/frr
mount --bind "$1/run/frr" /run/frr
unshare --mount sh -ec '
    mount -t tmpfs tmpfs /var/tmp
    for daemon in mgmtd zebra ospfd; do
        [ -x {_DAEMONS}/$daemon ] || continue
        {_DAEMONS}/$daemon --daemon --vty_port 0 --log file:/etc/frr/$daemon.log
    done' >"$1/frr/start.log" 2>&1 || {{ cat "$1/frr/start.log" >&2; exit 1; }}
vtysh --boot
"""
# The kernel deletes a next-hop object with its link's carrier, and with it the routes. A switch would have
# none until ospfd has found others, and after a brief flap zebra may never put them back.
_PLAIN_ROUTES = "no zebra nexthop kernel enable\n"
_SOURCE = """\
route-map FROM-LOOPBACK permit 10
 set src {loopback}
exit
ip protocol ospf route-map FROM-LOOPBACK
interface lo
 ip ospf area 0
 ip ospf passive
exit
"""
_INTERFACE = """\
interface {name}
 ip ospf area 0
 ip ospf network point-to-point
 ip ospf dead-interval minimal hello-multiplier 5
 ip ospf cost {cost}
exit
"""
_ROUTER = """\
router ospf
 ospf router-id {loopback}
 timers throttle spf 0 50 500
 timers throttle lsa all 50
 timers lsa min-arrival 0
{more}exit
"""


class _End(NamedTuple):
    """Of a link."""

    interface: str
    address: IPv4Address
    cost: int


def require() -> None:
    if not all((_DAEMONS / daemon).exists() for daemon in ("zebra", "ospfd")):
        raise LabError(f"a WAN with OSPF needs zebra and ospfd in {_DAEMONS}; apt install frr")


def start(lab: Lab, name: str) -> None:
    """For a node that has just been powered. One that has no part in OSPF is left alone."""
    layout = lab.layout
    if not (ends := _ends(layout, name)):
        return
    commands = [] if name == WAN else [f"address add {_loopback(layout, name)}/32 dev lo"]
    for end in ends:
        commands.append(f"address add {end.address}/31 dev {end.interface}")
        commands.append(f"link set {end.interface} mtu {layout.mtu} up")
    lab.ip(name, commands)
    if name != WAN:
        # The two ends of a link do not turn to the other at the same instant.
        lab.run(name, ["sysctl", "-qw", *(f"net.ipv4.conf.{end.interface}.rp_filter=2" for end in ends)])
    if not (settings := lab.disk(name) / "frr").exists():
        settings.mkdir()
        (settings / "vtysh.conf").write_text("service integrated-vtysh-config\n")
        (settings / "frr.conf").write_text(_configuration(layout, name))
    lab.run(name, ["sh", "-ec", _START, "sh", str(lab.disk(name))])


def _configuration(layout: Layout, name: str) -> str:
    loopback = _loopback(layout, name)
    interfaces = "".join(_INTERFACE.format(name=end.interface, cost=end.cost) for end in _ends(layout, name))
    # The default route leads to the controller, the NAT routers and the endpoints.
    source, more = ("", " default-information originate always\n") if name == WAN else (_SOURCE, "")
    return (_PLAIN_ROUTES + source + interfaces + _ROUTER).format(loopback=loopback, more=more)


def unconverged(lab: Lab) -> str | None:
    """What keeps a switch from using its first link with the second standing by, if anything."""
    layout = lab.layout
    if not (switches := layout.ospf_switches):
        return None
    neighbours = json.loads(lab.run(WAN, ["vtysh", "-c", "show ip ospf neighbor json"])).get("neighbors", {})
    for switch in switches:
        loopback = str(_loopback(layout, switch))
        if sum(each.get("converged") == "Full" for each in neighbours.get(loopback, ())) < len(_COSTS):
            return f"{switch} lacks an OSPF neighbour; see {lab.disk(switch) / 'frr'}"
        for node, to, way in ((switch, "default", UPLINK), (WAN, loopback, layout.downlink(switch))):
            if f" dev {way} " not in lab.run(node, ["ip", "route", "show", to]):
                return f"OSPF has not given {node} a route over {way}; see {lab.disk(node) / 'frr'}"
    return None


def _loopback(layout: Layout, name: str) -> Address:
    return address_on(WAN, GATEWAY_NUMBER, 4) if name == WAN else layout.node(name).addresses[0]


def _ends(layout: Layout, name: str) -> list[_End]:
    ends = []
    for switch in (each for each in layout.ospf_switches if name in (each, WAN)):
        for index, (uplink, downlink) in enumerate(layout.links(switch).items()):
            subnet = _LINKS + (layout.uplink(switch).number << 8) + 2 * index
            interface, address = (downlink, subnet) if name == WAN else (uplink, subnet + 1)
            ends.append(_End(interface, address, _COSTS[uplink]))
    return ends
