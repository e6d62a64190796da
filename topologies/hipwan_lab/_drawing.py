"""From a scenario to a layout.

    host ── switch ──┬───────────────┬── wan ── controller
                     └── NAT router ─┘

Every uplink is a cable of its own to a router, and `wan` has no route beyond them.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from hipwan_controller.intent import Intent
from hipwan_lab._gateways import default_routes
from hipwan_lab._layout import (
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
from hipwan_lab._scenario import Host, LabSection

# Which of the link-local groups 01:80:c2:00:00:0x a Linux bridge passes. It will not pass pause frames.
_ALL_BUT_PAUSE = 0xFFFD


@dataclass
class _Box:
    kind: Kind
    setup: list[str] = field(default_factory=lambda: ["link set lo up"])
    uplink: Uplink | None = None
    endpoint: Endpoint | None = None
    nat: Nat | None = None
    clients: int = 0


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

    cabled = [end for cable in lab.cables for end in cable]
    lans: dict[Plug, dict[str, Host]] = defaultdict(dict, {end: {} for end in cabled})
    for port in (port for network in intent.networks.values() for port in network.ports):
        if port.interface not in lab.uplinks(port.switch):
            lans[Plug(node=port.switch, interface=port.interface)] = {}
    for name, host in lab.hosts.items():
        lans[Plug(node=host.switch, interface=host.interface)][name] = host
    for plug, hosts in lans.items():
        drawing.add_lan(plug, hosts, cabled=plug in cabled)
    for a, b in lab.cables:
        drawing.join_lans(a, b)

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


class _Drawing:
    def __init__(self, versions: tuple[int, ...]) -> None:
        self.boxes = {SUPERVISOR: _Box(Kind.FITTING), WAN: _Box(Kind.ROUTER)}
        self.cables: list[Cable] = []
        self._versions = versions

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
            default_routes=routes,
            uplink=box.uplink,
            endpoint=box.endpoint,
            nat=box.nat,
            last_lease=GATEWAY_NUMBER + box.clients,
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

    def _join(self, a: Plug, b: Plug) -> None:
        self.cables.append(Cable(a=a, b=b))
        for plug in (a, b):
            box = self.boxes[plug.node]
            # A switch's LAN ports are its agent's to bring up, as on a real one.
            if box.kind is not Kind.SWITCH:
                box.setup.append(f"link set {plug.interface} up")
