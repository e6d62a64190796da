"""The way from one host to another, over one contender."""

import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from ipaddress import IPv4Address

from hipwan_lab._lab import Lab


@dataclass(frozen=True)
class End:
    edge: str
    host: str
    address: IPv4Address
    """The host's."""


@dataclass(frozen=True)
class Route:
    name: str
    lab: Lab
    sender: End
    receiver: End
    nodes: frozenset[str]
    """Those whose daemons belong to the contender."""


def socket_in(lab: Lab, node: str, make: Callable[[], socket.socket]) -> socket.socket:
    def made() -> socket.socket:
        lab.enter_network(node)
        return make()

    # A thread of its own makes it, so that no other has to leave its namespace.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(made).result()
