"""From a scenario to a layout.

    host ── switch ──┬───────────────┬── wan ── controller
                     └── NAT router ─┘

Every uplink is a cable of its own to a router, and `wan` has no route beyond them.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from ipaddress import IPv4Address

from hipwan_controller.intent import HubEndpoint, Intent
from hipwan_hip import HIP_PORT
from hipwan_lab._gateways import default_routes
from hipwan_lab._layout import (
    CONSOLE_ADDRESS,
    CONTROLLER,
    SUPERVISOR,
    UPLINK,
    WAN,
    Cable,
    Kind,
    Layout,
    Node,
    Plug,
)
from hipwan_lab._scenario import Host, LabSection

_WAN_GATEWAY = IPv4Address("203.0.113.1")
_NAT_GATEWAY = IPv4Address("198.51.100.1")
# Which of the link-local groups 01:80:c2:00:00:0x a Linux bridge passes. It will not pass pause frames.
_ALL_BUT_PAUSE = 0xFFFD


@dataclass
class _Box:
    kind: Kind
    setup: list[str] = field(default_factory=lambda: ["link set lo up"])
    forwards: list[str] = field(default_factory=list)
    router: str | None = None
    address: IPv4Address | None = None
    clients: int = 0


def draw(intent: Intent, lab: LabSection, datapath: str, bystanders: Iterable[str] = ()) -> Layout:
    """`bystanders` are wired like switches and run nothing, for a benchmark to put another product on."""
    drawing = _Drawing(lab.wan.mtu)
    drawing.add_controller()
    behind = {switch: router for router, switches in lab.nat.items() for switch in switches}
    for router in lab.nat:
        drawing.add_site(router, Kind.ROUTER, WAN)
    for switch in intent.switches.values():
        drawing.add_site(switch.name, Kind.SWITCH, behind.get(switch.name, WAN))
        if switch.endpoint:
            drawing.stand_in_for(switch.name, switch.endpoint)
    for name in bystanders:
        drawing.add_site(name, Kind.ROUTER, WAN)

    cabled = [end for cable in lab.cables for end in cable]
    lans: dict[Plug, dict[str, Host]] = defaultdict(dict, {end: {} for end in cabled})
    for port in (port for network in intent.networks.values() for port in network.ports):
        if port.interface != UPLINK:
            lans[Plug(node=port.switch, interface=port.interface)] = {}
    for name, host in lab.hosts.items():
        lans[Plug(node=host.switch, interface=host.interface)][name] = host
    for plug, hosts in lans.items():
        drawing.add_lan(plug, hosts, cabled=plug in cabled)
    for a, b in lab.cables:
        drawing.join_lans(a, b)

    routes = {name: default_routes(host, intent, lab) for name, host in lab.hosts.items()}
    nodes = (
        drawing.node(name, lab.datapath.get(name, datapath), name in lab.nat, routes.get(name, ()))
        for name in drawing.boxes
    )
    etc_hosts = "".join(f"{line}\n" for line in drawing.etc_hosts)
    return Layout(
        nodes=tuple(nodes),
        cables=tuple(drawing.cables),
        etc_hosts=etc_hosts,
        delay_us=lab.wan.delay,
        mtu=lab.wan.mtu,
    )


class _Drawing:
    def __init__(self, mtu: int) -> None:
        self.boxes = {SUPERVISOR: _Box(Kind.FITTING), WAN: _Box(Kind.ROUTER)}
        self.cables: list[Cable] = []
        self.etc_hosts = ["127.0.0.1 localhost", "::1 localhost"]
        self._mtu = mtu

    def add_controller(self) -> None:
        self.add_site(CONTROLLER, Kind.CONTROLLER, WAN)
        self._join(Plug(node=SUPERVISOR, interface="console"), Plug(node=CONTROLLER, interface="console"))
        self.boxes[SUPERVISOR].setup.append(f"address add {CONSOLE_ADDRESS - 1}/30 dev console")
        self.boxes[CONTROLLER].setup.append(f"address add {CONSOLE_ADDRESS}/30 dev console")

    def add_site(self, name: str, kind: Kind, router: str) -> None:
        upstream = self.boxes[router]
        upstream.clients += 1
        gateway = _WAN_GATEWAY if router == WAN else _NAT_GATEWAY
        box = self.boxes[name] = _Box(kind, router=router, address=gateway + upstream.clients)
        downlink = f"to-{name}" if len(name) <= 12 else f"site{upstream.clients}"
        self._join(Plug(node=name, interface=UPLINK), Plug(node=router, interface=downlink), self._mtu)
        upstream.setup.append(f"address add {gateway} peer {box.address} dev {downlink}")
        box.setup += [
            f"address add {box.address} peer {gateway} dev {UPLINK}",
            f"route add default via {gateway}",
        ]

    def stand_in_for(self, hub: str, endpoint: HubEndpoint) -> None:
        """Make the hub answer at its production endpoint, so that the file needs no change for the lab."""
        box, public = self.boxes[hub], self._public_address(hub)
        try:
            advertised = IPv4Address(endpoint.host)
        except ValueError:
            advertised = public
            self.etc_hosts.append(f"{public} {endpoint.host}")
        port = HIP_PORT
        if box.router and box.router != WAN:
            port = endpoint.port
            self.boxes[box.router].forwards.append(_forward(public, port, f"{box.address}:{HIP_PORT}"))
        if (advertised, endpoint.port) != (public, port):
            self.boxes[WAN].forwards.append(_forward(advertised, endpoint.port, f"{public}:{port}"))

    def add_lan(self, port: Plug, hosts: dict[str, Host], *, cabled: bool) -> None:
        plugs = []
        for name, host in hosts.items():
            box = self.boxes[name] = _Box(Kind.HOST)
            for device, addresses in (("eth0", host.address), ("lo", host.behind)):
                box.setup += [f"address add {a} dev {device}{' nodad' * (a.version == 6)}" for a in addresses]
            plugs.append(Plug(node=name, interface="eth0"))
            if host.mac:
                box.setup.append(f"link set eth0 address {host.mac}")
        if len(plugs) == 1 and not cabled:
            self._join(port, plugs[0])
            return
        lan = self.boxes[str(port)] = _Box(Kind.FITTING)
        lan.setup.append("link add lan up type bridge mcast_snooping 0")
        for plug in (port, *plugs):
            self._join(plug, self._socket_on(port))

    def join_lans(self, a: Plug, b: Plug) -> None:
        self._join(self._socket_on(a), self._socket_on(b))

    def node(self, name: str, datapath: str, masquerades: bool, routes: tuple[str, ...]) -> Node:
        box = self.boxes[name]
        chains = {"prerouting priority dstnat": box.forwards}
        chains["postrouting priority srcnat"] = [f'oifname "{UPLINK}" masquerade'] if masquerades else []
        rules = "".join(
            f"chain {hook.split()[0]} {{ type nat hook {hook}; {'; '.join(lines)}; }}\n"
            for hook, lines in chains.items()
            if lines
        )
        return Node(
            name=name,
            kind=box.kind,
            setup=tuple(box.setup),
            default_routes=routes,
            nat_rules=f"table ip nat {{\n{rules}}}\n" if rules else "",
            router=box.router,
            address=box.address,
            public_address=self._public_address(name) if box.address else None,
            datapath=datapath,
        )

    def _socket_on(self, port: Plug) -> Plug:
        """One more socket on the dumb switch of a port's LAN."""
        lan = self.boxes[str(port)]
        interface = f"port{lan.clients}"
        lan.clients += 1
        lan.setup += [
            f"link set {interface} master lan",
            f"link set {interface} type bridge_slave group_fwd_mask {_ALL_BUT_PAUSE:#x}",
        ]
        return Plug(node=str(port), interface=interface)

    def _public_address(self, name: str) -> IPv4Address:
        box = self.boxes[name]
        assert box.address
        assert box.router
        return box.address if box.router == WAN else self._public_address(box.router)

    def _join(self, a: Plug, b: Plug, mtu: int = 1500) -> None:
        self.cables.append(Cable(a=a, b=b))
        for plug in (a, b):
            box = self.boxes[plug.node]
            # A switch's LAN ports are its agent's to bring up, as on a real one.
            if box.kind is not Kind.SWITCH or plug.interface == UPLINK:
                box.setup.append(f"link set {plug.interface} mtu {mtu} up")


def _forward(address: IPv4Address, port: int, target: str) -> str:
    return f"ip daddr {address} udp dport {port} dnat to {target}"
