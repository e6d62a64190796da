"""Reaching the controller that leads, for as long as it takes."""

import asyncio
import logging
import socket
import ssl
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from ipaddress import IPv4Address, IPv6Address, ip_address
from itertools import count
from typing import Any, NoReturn

from hipwan_agent._error import AgentError
from hipwan_agent._home import Home, Membership
from hipwan_agent._routes import spell
from hipwan_agent._standing import Standing
from hipwan_agent._trust import trusting
from hipwan_channel import (
    MESSAGE_LIMIT,
    SILENCE_LIMIT,
    ChannelError,
    Connection,
    Hello,
    Refusal,
    Welcome,
    pause_before_call,
)

_log = logging.getLogger(__name__)

_CONNECT_LIMIT = 15.0
# How long an address has to itself before the next is tried beside it.
_HEAD_START = 1.0
# How long one that has been greeted may keep the others waiting.
_GREETING_LIMIT = 5.0
_STRANGER = (
    "that is not the controller that this switch enrolled at; if it has lost its data, restore its backup"
)


@dataclass(frozen=True)
class Call:
    connection: Connection
    local: IPv4Address | IPv6Address
    remote: IPv4Address | IPv6Address


@dataclass(frozen=True)
class _Leader:
    host: str
    call: Call
    welcome: Welcome


class Dialler:
    def __init__(self, home: Home, membership: Membership) -> None:
        self.metered = False
        self.port = membership.channel_port
        self._home = home
        self._enrolled_with = membership.hosts
        self._learned = home.controllers()
        self._last_leader: str | None = None
        self._is_connected = False
        self._troubles: dict[str, str] = {}
        self._certificate: bytes | None = None
        try:
            self._load_keys()
        except (OSError, ValueError) as error:
            raise AgentError(f"the keys in {home.state} are unusable ({error}); restore them") from error

    @property
    def trouble(self) -> str | None:
        """Why the switch is not talking to its controller."""
        troubles = (self._troubles[host] for host in self.hosts() if host in self._troubles)
        return None if self._is_connected else "; ".join(troubles) or "not connected yet"

    def hosts(self) -> list[str]:
        """The last leader first. Those of the enrolment are never forgotten."""
        hosts = dict.fromkeys((*self._enrolled_with, *self._learned))
        return sorted(hosts, key=lambda host: host != self._last_leader)

    async def learn(self, controllers: Iterable[str]) -> None:
        """A controller of an earlier release names none."""
        if not (named := set(controllers)):
            return
        if (learned := tuple(sorted(named.difference(self._enrolled_with)))) != self._learned:
            self._learned = learned
            await asyncio.to_thread(self._home.save_controllers, learned)

    async def keep_calling(
        self,
        standing: Standing,
        hello: Callable[[Call], Hello],
        converse: Callable[[Call, Welcome], Awaitable[None]],
    ) -> NoReturn:
        while True:
            leader = await _Search(self, standing, hello).run()
            self._last_leader, self._is_connected = leader.host, True
            self._troubles.clear()
            try:
                await self.learn(leader.welcome.controllers)
                await converse(leader.call, leader.welcome)
            except ChannelError as error:
                self.note_trouble(leader.host, str(error))
            finally:
                self._is_connected = False
                leader.call.connection.abort()
            await asyncio.sleep(pause_before_call(0, metered=self.metered))

    def note_trouble(self, host: str, cause: str) -> None:
        trouble = f"{spell(host, self.port)}: {cause}"
        if trouble != self._troubles.get(host):
            _log.warning("no controller, so forwarding goes on as it is: %s", trouble)
        self._troubles[host] = trouble

    async def call(self, address: str) -> Call:
        try:
            async with asyncio.timeout(_CONNECT_LIMIT):
                reader, writer = await asyncio.open_connection(
                    address, self.port, ssl=self._tls, limit=MESSAGE_LIMIT
                )
        except ssl.SSLCertVerificationError as error:
            raise ChannelError(_STRANGER) from error
        except OSError as error:
            raise ChannelError(str(error) or "no answer") from error
        ends = [writer.get_extra_info(end) for end in ("sockname", "peername")]
        if None in ends:
            raise ChannelError("connection closed")
        return Call(Connection(reader, writer), *(ip_address(end[0]) for end in ends))

    def follow_enrolment(self) -> None:
        """Enrolling again brings a new certificate, and perhaps other names."""
        with suppress(OSError, ValueError, AgentError):
            self._load_keys()
            if membership := self._home.membership():
                self._enrolled_with, self.port = membership.hosts, membership.channel_port

    def _load_keys(self) -> None:
        if (certificate := self._home.certificate.read_bytes()) != self._certificate:
            tls = trusting(self._home.ca.read_text())
            tls.load_cert_chain(self._home.certificate, self._home.tls_key)
            self._tls, self._certificate = tls, certificate


class _Search:
    """Tries every address of every host, round after round. One that hangs sits the next rounds out."""

    def __init__(self, dialler: Dialler, standing: Standing, hello: Callable[[Call], Hello]) -> None:
        self._dialler = dialler
        self._standing = standing
        self._hello = hello
        self._group = asyncio.TaskGroup()
        self._attempts: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._has_rivals = len(dialler.hosts()) > 1
        # Two addresses may be one controller's, where the second greeting would displace the first.
        self._turn_to_greet = asyncio.Lock()
        self._found = asyncio.Future[_Leader]()

    async def run(self) -> _Leader:
        try:
            async with self._group:
                rounds = self._group.create_task(self._keep_trying())
                await self._found
                for task in (rounds, *self._attempts.values()):
                    task.cancel()
        except BaseException:
            if self._found.done() and not self._found.cancelled():
                self._found.result().call.connection.abort()
            raise
        return self._found.result()

    async def _keep_trying(self) -> None:
        standing = self._standing
        for failures in count(1):
            standing.wants_verdict.clear()
            self._dialler.follow_enrolment()
            for host in self._dialler.hosts():
                await self._begin(("host", host), partial(self._try_host, host))
            if all(attempt.done() for attempt in self._attempts.values()):
                standing.note_no_controller()
            with suppress(TimeoutError):
                async with asyncio.timeout(pause_before_call(failures, metered=self._dialler.metered)):
                    await standing.wants_verdict.wait()

    async def _begin(self, key: tuple[str, str], attempt: Callable[[], Coroutine[Any, Any, None]]) -> None:
        if not self._found.done() and (key not in self._attempts or self._attempts[key].done()):
            task = self._attempts[key] = self._group.create_task(attempt())
            await asyncio.wait([task], timeout=_HEAD_START)

    async def _try_host(self, host: str) -> None:
        try:
            addresses = await _addresses_of(host)
        except (OSError, ValueError) as error:
            self._dialler.note_trouble(host, str(error))
            return
        self._has_rivals |= len(addresses) > 1
        for address in addresses:
            await self._begin(("address", address), partial(self._try_address, host, address))

    async def _try_address(self, host: str, address: str) -> None:
        call = leader = None
        try:
            call = await self._dialler.call(address)
            async with self._turn_to_greet:
                if not self._found.done():
                    welcome = await self._greet(call)
                    if not self._found.done():
                        self._found.set_result(leader := _Leader(host, call, welcome))
        except ChannelError as error:
            self._dialler.note_trouble(host, str(error))
        finally:
            if call and not leader:
                call.connection.abort()

    async def _greet(self, call: Call) -> Welcome:
        call.connection.send(self._hello(call))
        try:
            async with asyncio.timeout(_GREETING_LIMIT if self._has_rivals else SILENCE_LIMIT):
                answer = await call.connection.from_controller()
        except TimeoutError:
            answer = None
        if isinstance(answer, Refusal):
            self._standing.note_refusal(answer.verdict)
            raise ChannelError(f"refused: {answer.reason}")
        if not isinstance(answer, Welcome):
            raise ChannelError("the controller sent no welcome")
        self._standing.note_welcome()
        return answer


async def _addresses_of(host: str) -> list[str]:
    with suppress(ValueError):
        return [str(ip_address(host))]
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(each[4][0]) for each in found))
