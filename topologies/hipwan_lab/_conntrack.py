"""Making a router forget the connections that it tracks, and with them their translations."""

import errno
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ipaddress import ip_address
from typing import NamedTuple

from pyroute2 import Conntrack, NetlinkError

from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab
from hipwan_lab._layout import Address


class Connection(NamedTuple):
    protocol: int
    addresses: frozenset[Address]
    """Of both ends, before and after translation."""


def forget(lab: Lab, router: str, chosen: Callable[[Connection], bool]) -> None:
    def work() -> None:
        lab.enter_network(router)
        for version in lab.layout.versions:
            _forget(socket.AF_INET6 if version == 6 else socket.AF_INET, chosen)

    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(work).result()
        except NetlinkError as error:
            raise LabError(
                f"{router} cannot forget its bindings ({error}); the kernel needs nf_conntrack_netlink"
            ) from error


def _forget(family: int, chosen: Callable[[Connection], bool]) -> None:
    with Conntrack(nfgen_family=family) as table:
        for entry in list(table.dump_entries()):
            ends = (end for way in (entry.tuple_orig, entry.tuple_reply) for end in (way.saddr, way.daddr))
            if chosen(Connection(entry.tuple_orig.proto, frozenset(map(ip_address, ends)))):
                try:
                    table.delete(entry)
                except NetlinkError as error:
                    if error.code != errno.ENOENT:
                        raise
