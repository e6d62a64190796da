"""Reaching the controller, for as long as it takes."""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from itertools import cycle
from typing import NoReturn

from hipwan_agent._error import AgentError
from hipwan_agent._home import Home, Membership
from hipwan_agent._routes import spell
from hipwan_agent._trust import trusting
from hipwan_channel import MESSAGE_LIMIT, ChannelError, Connection, pause_before_call

_log = logging.getLogger(__name__)

_CONNECT_LIMIT = 15.0


@dataclass(frozen=True)
class Call:
    connection: Connection
    local: IPv4Address | IPv6Address
    remote: IPv4Address | IPv6Address


class Dialler:
    def __init__(self, home: Home, membership: Membership) -> None:
        self.trouble: str | None = "not connected yet"
        """Why the switch is not talking to its controller."""
        self._membership = membership
        self.metered = False
        self._failures = 0
        try:
            self._tls = trusting(home.ca.read_text())
            self._tls.load_cert_chain(home.certificate, home.tls_key)
        except (OSError, ValueError) as error:
            raise AgentError(f"the keys in {home.state} are unusable ({error}); restore them") from error

    def welcomed(self) -> None:
        self.trouble = None
        self._failures = 0

    async def keep_calling(self, converse: Callable[[Call], Awaitable[None]]) -> NoReturn:
        hosts = cycle(self._membership.hosts)
        while True:
            host = next(hosts)
            try:
                call = await self._call(host)
                try:
                    await converse(call)
                finally:
                    call.connection.abort()
            except ChannelError as error:
                trouble = f"{spell(host, self._membership.channel_port)}: {error}"
                if trouble != self.trouble:
                    _log.warning("no controller, so forwarding goes on as it is: %s", trouble)
                self.trouble = trouble
            await asyncio.sleep(pause_before_call(self._failures, metered=self.metered))
            self._failures += 1

    async def _call(self, host: str) -> Call:
        try:
            async with asyncio.timeout(_CONNECT_LIMIT):
                reader, writer = await asyncio.open_connection(
                    host, self._membership.channel_port, ssl=self._tls, limit=MESSAGE_LIMIT
                )
        except ssl.SSLCertVerificationError as error:
            raise ChannelError("that is not the controller that this switch enrolled at") from error
        except OSError as error:
            raise ChannelError(str(error) or "no answer") from error
        ends = [writer.get_extra_info(end) for end in ("sockname", "peername")]
        if None in ends:
            raise ChannelError("connection closed")
        return Call(Connection(reader, writer), *(ip_address(end[0]) for end in ends))
