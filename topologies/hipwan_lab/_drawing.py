"""From a scenario to a layout.

    host ── switch ──┬───────────────┬── wan ── controller
                     └── NAT router ─┘

    server ── gateway ═══════════════════ wan ── NAT routers ── the user's switch ── remote host

Every uplink is a cable of its own to a router, and `wan` has no route beyond them.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from ipaddress import IPv4Network, IPv6Network

from hipwan_controller.intent import Intent
from hipwan_lab._gateways import default_routes, router_of
from hipwan_lab._layout import (
    CLIENT_LAN,
    CONSOLE_ADDRESS,
    CONTROLLER,
    GATEWAY_NUMBER,
    SECOND_UPLINK,
    SUPERVISOR,
    UPLINK,
    WAN,
    Cable,
    Endpoint,
    Kind,
    Layout,
    Narrow,
    Nat,
    Node,
    Plug,
    Uplink,
)
from hipwan_lab._scenario import Host, LabSection, Remote, client_of

# Which of the link-local groups 01:80:c2:00:00:0x a Linux bridge passes. It will not pass pause frames.
_ALL_BUT_PAUSE = 0xFFFD
_PUBLIC, _CARRIER, _HOME = "198.19", "100.64", "192.168"


@dataclass
class _Box:
    kind: Kind
    setup: list[str] = field(default_factory=lambda: ["link set lo up"])
    uplink: Uplink | None = None
    endpoint: Endpoint | None = None
    nat: Nat | None = None
    clients: int = 0
    user: str | None = None
    default_routes: tuple[str, ...] = ()


def draw(intent: Intent, lab: LabSection, datapath: str, bystanders: Iterable[str] = ()) -> Layout:
    """`bystanders` are wired like switches and run nothing, for a benchmark to put another product on."""
    drawing = _Drawing(lab.wan.ip)
    drawing.add_controller()
    behind = {switch: router for router, nat in lab.nat.items() for switch in nat.switches}
    for router, nat in lab.nat.items():
        drawing.add_site(router, Kind.ROUTER, WAN).nat = Nat(symmetric=nat.kind == "symmetric")
    for switch in intent.switches.values():
        box = drawing.add_site(switch.name, Kind.SWITCH, behind.get(switch.name, WAN))
        if switch.endpoint:
            box.endpoint = Endpoint(host=switch.endpoint.host, port=switch.endpoint.port)
    drawing.add_second_links(switch for switch in intent.switches if SECOND_UPLINK in lab.uplinks(switch))
    for name in bystanders:
        drawing.add_site(name, Kind.ROUTER, WAN)

    _draw_lans(drawing, intent, lab)
    for router, outer in lab.remote_routers().items():
        drawing.add_remote_router(router, outer)
    for name, remote in lab.remote.items():
        drawing.add_remote_host(name, remote)

    routes = {name: default_routes(host, intent, lab) for name, host in lab.hosts.items()}
    nodes = (
        drawing.node(name, lab.datapath.get(name, datapath), routes.get(name, ())) for name in drawing.boxes
    )
    return Layout(
        nodes=tuple(nodes),
        cables=tuple(drawing.cables),
        versions=lab.wan.ip,
        delay_us=lab.wan.delay,
        mtu=lab.wan.mtu,
        narrows=tuple(Narrow(site=site, mtu=mtu) for site, mtu in lab.wan.narrow.items()),
        filters=tuple(lab.wan.filter),
    )


def _draw_lans(drawing: "_Drawing", intent: Intent, lab: LabSection) -> None:
    cabled = [end for cable in lab.cables for end in cable]
    lans: dict[Plug, dict[str, Host]] = defaultdict(dict, {end: {} for end in cabled})
    for port in (port for network in intent.networks.values() for port in network.ports):
        if port.interface not in lab.uplinks(port.switch):
            lans[Plug(node=port.switch, interface=port.interface)] = {}
    for name, host in lab.hosts.items():
        lans[Plug(node=host.switch, interface=host.interface)][name] = host
    for switch, sides in intent.tokens.gateways.items():
        inside = lans[Plug(node=switch, interface=sides.inside)]
        subnets = {address.network for host in inside.values() for address in host.address}
        drawing.add_outside(Plug(node=switch, interface=sides.outside), sorted(subnets, key=str))
    for plug, hosts in lans.items():
        drawing.add_lan(plug, hosts, cabled=plug in cabled)
    for a, b in lab.cables:
        drawing.join_lans(a, b)


class _Drawing:
    def __init__(self, versions: tuple[int, ...]) -> None:
        self.boxes = {SUPERVISOR: _Box(Kind.FITTING), WAN: _Box(Kind.ROUTER)}
        self.cables: list[Cable] = []
        self._versions = versions
        self._remote_links = 0

    def add_controller(self) -> None:
        self.add_site(CONTROLLER, Kind.CONTROLLER, WAN)
        self._join(Plug(node=SUPERVISOR, interface="console"), Plug(node=CONTROLLER, interface="console"))
        self.boxes[SUPERVISOR].setup.append(f"address add {CONSOLE_ADDRESS - 1}/30 dev console")
        self.boxes[CONTROLLER].setup.append(f"address add {CONSOLE_ADDRESS}/30 dev console")

    def add_site(self, name: str, kind: Kind, router: str) -> _Box:
        upstream = self.boxes[router]
        upstream.clients += 1
        uplink = Uplink(router=router, number=GATEWAY_NUMBER + upstream.clients, versions=self._versions)
        self.boxes[name] = _Box(kind, uplink=uplink)
        downlink = f"to-{name}" if len(name) <= 12 else f"site{upstream.clients}"
        self.cables.append(
            Cable(a=Plug(node=name, interface=UPLINK), b=Plug(node=router, interface=downlink))
        )
        return self.boxes[name]

    def add_second_links(self, switches: Iterable[str]) -> None:
        for switch in switches:
            box = self.boxes[switch]
            assert box.uplink
            box.uplink = replace(box.uplink, ospf=True)
            downlink = f"alt-{switch}" if len(switch) <= 11 else f"alt{box.uplink.number}"
            self.cables.append(
                Cable(a=Plug(node=switch, interface=SECOND_UPLINK), b=Plug(node=WAN, interface=downlink))
            )

    def add_outside(self, port: Plug, subnets: Iterable[IPv4Network | IPv6Network]) -> None:
        """Through a gateway for flow tokens, `wan` is the router of the subnets behind it."""
        self._join(port, door := Plug(node=WAN, interface=f"site-{len(self.cables)}"))
        for net in subnets:
            address = f"{router_of(net)}/{net.prefixlen}{' nodad' * (net.version == 6)}"
            self.boxes[WAN].setup.append(f"address add {address} dev {door.interface}")

    def add_remote_router(self, name: str, outer: str) -> None:
        if outer == WAN:
            self.add_site(name, Kind.ROUTER, WAN)
        else:
            self.boxes[name] = _Box(Kind.ROUTER)
            plug = Plug(node=name, interface=UPLINK)
            self._hang(plug, plug, outer, _CARRIER)
        self.boxes[name].nat = Nat(symmetric=True)

    def add_remote_host(self, name: str, remote: Remote) -> None:
        self.boxes[name] = _Box(Kind.HOST)
        own = way_out = Plug(node=name, interface="eth0")
        if remote.user:
            self.boxes[client := client_of(name)] = _Box(Kind.CLIENT, user=remote.user)
            self._join(own, Plug(node=client, interface=CLIENT_LAN))
            way_out = Plug(node=client, interface=UPLINK)
        self._hang(own, way_out, next(iter(remote.nat), WAN), _HOME if remote.nat else _PUBLIC)

    def _hang(self, own: Plug, way_out: Plug, router: str, block: str) -> None:
        """Give a node a subnet of its own on a router."""
        self._remote_links += 1
        subnet, downlink = f"{block}.{self._remote_links}", f"remote-{self._remote_links}"
        self._join(way_out, Plug(node=router, interface=downlink))
        self.boxes[router].setup.append(f"address add {subnet}.1/24 dev {downlink}")
        self.boxes[own.node].setup.append(f"address add {subnet}.2/24 dev {own.interface}")
        self.boxes[own.node].default_routes = (f"route replace default via {subnet}.1",)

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

    def node(self, name: str, datapath: str, routes: tuple[str, ...]) -> Node:
        box = self.boxes[name]
        return Node(
            name=name,
            kind=box.kind,
            setup=tuple(box.setup),
            default_routes=routes or box.default_routes,
            uplink=box.uplink,
            endpoint=box.endpoint,
            nat=box.nat,
            last_lease=GATEWAY_NUMBER + box.clients,
            datapath=datapath,
            user=box.user,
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

    def _join(self, a: Plug, b: Plug) -> None:
        self.cables.append(Cable(a=a, b=b))
        for plug in (a, b):
            box = self.boxes[plug.node]
            # A switch's LAN ports are its agent's to bring up, as on a real one.
            if box.kind is not Kind.SWITCH:
                box.setup.append(f"link set {plug.interface} up")
