"""A lab as boxes and cables. It is saved in the lab's folder, for every later command to read."""

from dataclasses import dataclass
from difflib import get_close_matches
from enum import StrEnum
from ipaddress import IPv4Address

from hipwan_lab._error import LabError

CONTROLLER = "controller"
WAN = "wan"
UPLINK = "wan0"
WEB_PORT = 8443

# The supervisor reaches the controller's pages over a cable of their own, whatever happens to the WAN.
SUPERVISOR = ".supervisor"
CONSOLE_ADDRESS = IPv4Address("192.0.2.2")


class Kind(StrEnum):
    CONTROLLER = "controller"
    SWITCH = "switch"
    HOST = "host"
    ROUTER = "router"
    FITTING = "fitting"
    """The supervisor, or a dumb Ethernet switch that joins one port to its hosts and to other LANs."""


@dataclass(frozen=True, kw_only=True)
class Node:
    name: str
    kind: Kind
    setup: tuple[str, ...] = ()
    """Commands for `ip -batch`, which give the interfaces their addresses and routes."""
    default_routes: tuple[str, ...] = ()
    """More such commands, for a host. Its kernel forgets these routes whenever its interface goes down."""
    nat_rules: str = ""
    router: str | None = None
    """The node at the other end of the uplink."""
    address: IPv4Address | None = None
    """The uplink's address."""
    public_address: IPv4Address | None = None
    """The same, as the WAN sees it."""
    datapath: str = "auto"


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
class Layout:
    nodes: tuple[Node, ...]
    cables: tuple[Cable, ...]
    etc_hosts: str
    delay_us: int
    mtu: int

    def of_kind(self, kind: Kind) -> list[Node]:
        return [node for node in self.nodes if node.kind is kind]

    def node(self, name: str) -> Node:
        nodes = {node.name: node for node in self.nodes}
        if name in nodes:
            return nodes[name]
        names = [node.name for node in self.nodes if node.kind is not Kind.FITTING]
        close = get_close_matches(name, names, 1)
        remedy = f'did you mean "{close[0]}"?' if close else f"it has {', '.join(names)}"
        raise LabError(f'the lab has no node "{name}"; {remedy}')
