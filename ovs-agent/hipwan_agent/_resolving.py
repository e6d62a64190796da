"""Finding a peer's address. The resolver may be down, or across the very tunnel that is to be dialled."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from ipaddress import ip_address

from hipwan_agent._home import Addresses, Home

_PATIENCE = 2.0
# Threads of their own, so that look-ups that hang hold up nothing else.
_THREADS = ThreadPoolExecutor(2, thread_name_prefix="dns")


class Resolver:
    def __init__(self, home: Home) -> None:
        self.known = home.addresses()
        """The last answer for each name. It is saved, for after a reboot."""
        self._home = home
        self._asking: dict[str, asyncio.Future[Addresses | OSError]] = {}

    async def resolve(self, host: str) -> Addresses:
        """IPv4 first, whose header is the shorter. Raises OSError if the name has never had an answer."""
        with suppress(ValueError):
            return (ip_address(host),)
        if host not in self._asking or self._asking[host].done():
            self._asking[host] = asyncio.get_running_loop().run_in_executor(_THREADS, _look_up, host)
        asking = self._asking[host]
        await asyncio.wait([asking], timeout=_PATIENCE if host in self.known else None)
        answer = asking.result() if asking.done() else None
        if isinstance(answer, tuple) and answer != self.known.get(host):
            self.known[host] = answer
            await asyncio.to_thread(self._home.save_addresses, dict(self.known))
        if isinstance(answer, OSError) and host not in self.known:
            raise answer
        return self.known[host]


def _look_up(host: str) -> Addresses | OSError:
    try:
        found = {ip_address(each[4][0]) for each in socket.getaddrinfo(host, None, type=socket.SOCK_DGRAM)}
    except OSError as error:
        return error
    # In a fixed order, or a server that rotates its answers would have them written to flash at every dial.
    return tuple(sorted(found, key=lambda address: (address.version, int(address))))
