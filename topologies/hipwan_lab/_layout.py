"""A lab as boxes and cables. It is saved in the lab's folder, for later commands to read and change."""

from dataclasses import dataclass, replace
from difflib import get_close_matches
from enum import StrEnum
from ipaddress import IPv4Address, IPv6Address, ip_address

from hipwan_lab._error import LabError

CONTROLLER = "controller"
WAN = "wan"
UPLINK = "wan0"
SECOND_UPLINK = "wan1"
CLIENT_LAN = "lan0"
DELAY_LINE = "delay"
NARROW_ENTRY, NARROW_EXIT = "narrow-in", "narrow-out"
WEB_PORT = 8443
IP_VERSIONS = {"4": (4,), "6": (6,), "both": (4, 6)}
LEAST_MTU = 1280
FILTERS = ("icmp", "fragments")

Address = IPv4Address | IPv6Address

GATEWAY_NUMBER = 1
_PUBLIC: dict[int, Address] = {4: IPv4Address("203.0.113.0"), 6: IPv6Address("2001:db8:113::")}
_BEHIND_NAT: dict[int, Address] = {4: IPv4Address("198.51.100.0"), 6: IPv6Address("fd00:100::")}

# The supervisor reaches the controller's pages over a cable of their own, whatever happens to the WAN.
SUPERVISOR = ".supervisor"
CONSOLE_ADDRESS = IPv4Address("192.0.2.2")


class Kind(StrEnum):
    CONTROLLER = "controller"
    SWITCH = "switch"
    HOST = "host"
    CLIENT = "client"
    """A remote user's own switch, which adds flow tokens and is not enrolled."""
    ROUTER = "router"
    FITTING = "fitting"
    """The supervisor, or a dumb Ethernet switch that joins one port to its hosts and to other LANs."""


def address_on(router: str, number: int, version: int) -> Address:
    return (_PUBLIC if router == WAN else _BEHIND_NAT)[version] + number


@dataclass(frozen=True, kw_only=True)
class Uplink:
    router: str
    """The node at its other end."""
    number: int
    """The last byte of its addresses."""
    versions: tuple[int, ...]
    interface: str = UPLINK
    ospf: bool = False
    """Both uplinks are in use, and the addresses are on the loopback."""

    @property
    def addresses(self) -> tuple[Address, ...]:
        return tuple(address_on(self.router, self.number, version) for version in self.versions)


@dataclass(frozen=True, kw_only=True)
class Nat:
    symmetric: bool
    rebindings: int = 0


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    host: str
    port: int

    @property
    def address(self) -> Address | None:
        """None for a name."""
        try:
            return ip_address(self.host)
        except ValueError:
            return None


@dataclass(frozen=True, kw_only=True)
class Node:
    name: str
    kind: Kind
    setup: tuple[str, ...] = ()
    """Commands for `ip -batch`, which set up every interface but the ends of uplinks."""
    default_routes: tuple[str, ...] = ()
    """More such commands, for a host. Its kernel forgets these routes whenever its interface goes down."""
    uplink: Uplink | None = None
    """The one in use."""
    endpoint: Endpoint | None = None
    nat: Nat | None = None
    last_lease: int = GATEWAY_NUMBER
    """The number that a router last gave to an uplink."""
    datapath: str = "auto"
    user: str | None = None
    """Who has signed in on a client."""

    @property
    def addresses(self) -> tuple[Address, ...]:
        """Those of its uplink, IPv4 first."""
        return self.uplink.addresses if self.uplink else ()

    @property
    def address(self) -> Address | None:
        return next(iter(self.addresses), None)


@dataclass(frozen=True, kw_only=True)
class Plug:
    node: str
    interface: str

    def __str__(self) -> str:
        return f"{self.node}/{self.interface}"


@dataclass(frozen=True, kw_only=True)
class Cable:
    a: Plug
    b: Plug


@dataclass(frozen=True, kw_only=True)
class Narrow:
    """A link in the WAN that all of a site's traffic takes."""

    site: str
    mtu: int


@dataclass(frozen=True, kw_only=True)
class Layout:
    nodes: tuple[Node, ...]
    cables: tuple[Cable, ...]
    versions: tuple[int, ...]
    """Of IP, on the WAN."""
    delay_us: int
    mtu: int
    narrows: tuple[Narrow, ...] = ()
    filters: tuple[str, ...] = ()
    """Those of FILTERS that the WAN drops."""

    def of_kind(self, kind: Kind) -> list[Node]:
        return [node for node in self.nodes if node.kind is kind]

    def behind(self, router: str) -> list[Node]:
        return [node for node in self.nodes if node.uplink and node.uplink.router == router]

    def uplink(self, name: str) -> Uplink:
        if (uplink := self.node(name).uplink) is None:
            raise LabError(f"{name} has no uplink; name a switch, a NAT router or the controller")
        return uplink

    @property
    def ospf_switches(self) -> list[str]:
        return [node.name for node in self.nodes if node.uplink and node.uplink.ospf]

    def links(self, name: str) -> dict[str, str]:
        """For each uplink that a node has in use, the interface of its router at which that ends."""
        uplink = self.uplink(name)
        ends = {cable.a.interface: cable.b.interface for cable in self.cables if cable.a.node == name}
        return {own: ends[own] for own in ((UPLINK, SECOND_UPLINK) if uplink.ospf else (uplink.interface,))}

    def downlink(self, name: str) -> str:
        """The interface of its router at which a node's uplink ends."""
        return self.links(name)[self.uplink(name).interface]

    def public_addresses(self, name: str) -> tuple[Address, ...]:
        """A node's addresses as the WAN sees them."""
        uplink = self.uplink(name)
        outermost = uplink if uplink.router == WAN else self.uplink(uplink.router)
        return replace(outermost, versions=uplink.versions).addresses

    def etc_hosts(self) -> str:
        lines = ["127.0.0.1 localhost", "::1 localhost"]
        for node in self.nodes:
            if node.endpoint and not node.endpoint.address:
                lines += [f"{address} {node.endpoint.host}" for address in self.public_addresses(node.name)]
        return "".join(f"{line}\n" for line in lines)

    def with_node(self, changed: Node) -> "Layout":
        return replace(self, nodes=tuple(changed if n.name == changed.name else n for n in self.nodes))

    def node(self, name: str) -> Node:
        nodes = {node.name: node for node in self.nodes}
        if name in nodes:
            return nodes[name]
        names = [node.name for node in self.nodes if node.kind is not Kind.FITTING]
        close = get_close_matches(name, names, 1)
        remedy = f'did you mean "{close[0]}"?' if close else f"it has {', '.join(names)}"
        raise LabError(f'the lab has no node "{name}"; {remedy}')
