"""Which of its addresses the switch sends from, and when that may have changed."""

import asyncio
import socket
from collections.abc import AsyncGenerator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

Address = IPv4Address | IPv6Address

# RTMGRP_: links; IPv4 addresses, routes and rules; IPv6 addresses and routes.
_GROUPS = 0x1 | 0x10 | 0x40 | 0x80 | 0x100 | 0x400
# A new lease or uplink takes several steps, and those in between are of no use.
_SETTLING = 0.03


def source_towards(destination: Address) -> Address | None:
    """None if there is no route. Connecting a UDP socket sends nothing."""
    family = socket.AF_INET if destination.version == 4 else socket.AF_INET6
    try:
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect((str(destination), 9))
            source = ip_address(probe.getsockname()[0])
    except OSError:
        return None
    # With a route but no address for it, the kernel makes do with one that leads nowhere.
    is_useless = source.is_unspecified or source.is_link_local or source.is_loopback or source.is_reserved
    return None if is_useless and not (destination.is_link_local or destination.is_loopback) else source


async def changes() -> AsyncGenerator[None, None]:
    """Yield after any change to links, addresses or routes."""
    loop = asyncio.get_running_loop()
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as events:
        events.bind((0, _GROUPS))
        events.setblocking(False)
        while True:
            # An error says that events were lost, which is news enough.
            with suppress(OSError):
                await loop.sock_recv(events, 1)
            await asyncio.sleep(_SETTLING)
            with suppress(OSError):
                while True:
                    events.recv(1)
            yield


def spell(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
