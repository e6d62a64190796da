"""The live side of the controller: one asyncio loop in a thread of its own, and the door to it."""

import asyncio
import asyncio.sslproto
import resource
import socket
import ssl
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

from hipwan_channel import MESSAGE_LIMIT
from hipwan_controller._addresses import SAFE_MSS
from hipwan_controller._fence import Fence
from hipwan_controller._live.fleet import Fleet
from hipwan_controller._live.listeners import ChannelListener, OpenFlowListener
from hipwan_controller._refusals import StartError, StoreError
from hipwan_controller._state import AclCounters, Conditions, Desired, Observed
from hipwan_controller._store.lease import Lease

_T = TypeVar("_T")
_Accept = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]
_HANDSHAKE_LIMIT = 20.0
_BACKLOG = 4096
_TLS_BUFFER = 16 << 10
_MOST_FILES = 1 << 20
_STOPPED = "this controller stopped leading during the request; check what was done before you repeat it"


class Runtime:
    """`tls` must demand a client certificate from the controller's CA. Port 0 picks a free port."""

    def __init__(
        self,
        tls: ssl.SSLContext,
        *,
        host: str,
        openflow_port: int,
        channel_port: int,
        on_conditions_change: Callable[[], None],
        lease: Lease | None = None,
    ) -> None:
        self._fence = Fence(lease) if lease else None
        self._on_conditions_change = on_conditions_change
        self.openflow_port = openflow_port
        self.channel_port = channel_port
        self._tls = tls
        self._host = host
        self._started: Future[tuple[asyncio.AbstractEventLoop, Fleet]] = Future()
        self._stopping = asyncio.Event()
        self._thread: threading.Thread | None = None
        self._asked: set[Future[Any]] = set()
        self._asking = threading.Lock()

    def start(self, desired: Desired, conditions: Conditions) -> None:
        """Listen and serve. Raises OSError, naming the address, if a port cannot be had."""
        _make_room_for_connections()
        with ExitStack() as on_failure:
            openflow = on_failure.enter_context(self._listen(self.openflow_port))
            channel = on_failure.enter_context(self._listen(self.channel_port))
            self.openflow_port, self.channel_port = openflow.getsockname()[1], channel.getsockname()[1]
            serving = self._serve(Fleet(desired, conditions, self._on_conditions_change), openflow, channel)
            self._thread = threading.Thread(target=asyncio.run, args=(serving,), name="live", daemon=True)
            self._thread.start()
            self._started.result()
            on_failure.pop_all()

    def update(self, desired: Desired) -> None:
        def follow(fleet: Fleet) -> None:
            fleet.alarms.confine(desired.intent.switches)
            fleet.update(desired)

        self._on_loop(follow)

    def observe(self) -> Observed:
        return self._on_loop(Fleet.observe)

    def acl_counters(self) -> AclCounters:
        return self.ask(Fleet.acl_counters)

    def ask(self, work: Callable[[Fleet], Awaitable[_T]], timeout: float | None = None) -> _T:
        """Run `await work(fleet)` on the live loop, from any other thread. Raises what `work` raises."""
        loop, fleet = self._started.result()

        async def call() -> _T:
            return await work(fleet)

        with self._asking:
            if self._thread is None:
                raise StoreError(_STOPPED)
            answer = asyncio.run_coroutine_threadsafe(call(), loop)
            self._asked.add(answer)
        try:
            return answer.result(timeout)
        except CancelledError as error:
            raise StoreError(_STOPPED) from error
        finally:
            with self._asking:
                self._asked.discard(answer)

    def stop(self) -> None:
        with self._asking:
            thread, self._thread = self._thread, None
            for answer in self._asked:
                answer.cancel()
        if thread:
            self._started.result()[0].call_soon_threadsafe(self._stopping.set)
            thread.join()
        if self._fence:
            self._fence.close()

    def _listen(self, port: int) -> socket.socket:
        family = socket.AF_INET6 if ":" in self._host else socket.AF_INET
        both = self._host == "::"
        listener = socket.create_server(
            (self._host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=both
        )
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, SAFE_MSS)
        return self._fence.guard(listener) if self._fence else listener

    def _on_loop(self, work: Callable[[Fleet], _T]) -> _T:
        async def call(fleet: Fleet) -> _T:
            return work(fleet)

        return self.ask(call)

    async def _serve(self, fleet: Fleet, openflow: socket.socket, channel: socket.socket) -> None:
        self._started.set_result((asyncio.get_running_loop(), fleet))
        listeners = (
            (openflow, OpenFlowListener(fleet).accept, 4),
            (channel, ChannelListener(fleet, self.openflow_port).accept, 1),
        )
        servers = [
            await asyncio.start_server(
                _quiet_when_cancelled(accept),
                sock=sock,
                ssl=self._tls,
                ssl_handshake_timeout=_HANDSHAKE_LIMIT,
                limit=MESSAGE_LIMIT,
                backlog=at_a_time,
            )
            for sock, accept, at_a_time in listeners
        ]
        # asyncio accepts `backlog` at a time, and a crowd of handshakes would hold up the loop for seconds.
        # OpenFlow gets more, so that a switch whose agent is in does not queue again.
        for sock in (openflow, channel):
            sock.listen(_BACKLOG)
        await self._stopping.wait()
        for server in servers:
            server.close()


@contextmanager
def listening_for_switches() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StartError(
            f"cannot listen for switches: {error.strerror or error}; free the port, "
            "or change --switch-listen, --openflow-port or --channel-port"
        ) from error


def _make_room_for_connections() -> None:
    """Each switch has two. The usual limit is 1,024 files, and asyncio gives each connection 256 KB."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MOST_FILES)), hard))
    asyncio.sslproto.SSLProtocol.max_size = _TLS_BUFFER


def _quiet_when_cancelled(accept: _Accept) -> _Accept:
    """Python 3.11 logs a traceback for every connection that is still being served at shutdown."""

    async def quietly(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.CancelledError):
            await accept(reader, writer)

    return quietly
