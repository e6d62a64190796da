"""One connection from a switch's agent."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import count

from hipwan_channel import (
    HEARTBEAT_INTERVAL,
    AgentMessage,
    ChannelError,
    Commit,
    Configure,
    Configured,
    Connection,
    Grant,
    Heartbeat,
    Hello,
    HipReceived,
    Report,
    SaUsed,
    Wiring,
)
from hipwan_controller._live.keying import Keyer
from hipwan_controller._state import Sighting
from hipwan_hip import PublicIdentity


class WiringError(Exception):
    """The agent could not set up its ports and tunnels."""


class Agent:
    def __init__(self, switch: str, identity: PublicIdentity, connection: Connection, hello: Hello) -> None:
        self.hello = hello
        self.report = Report()
        self.alive: frozenset[object] = frozenset()
        """The HITs of the peers that BFD reaches."""
        self.keyer: Keyer | None = None
        self._switch = switch
        self._identity = identity
        self._connection = connection
        self._last_seen = datetime.now(UTC)
        self._wiring: Wiring | None = None
        self._serials = count(1)
        self._answers: dict[int, asyncio.Future[str | None]] = {}

    def sighting(self, *, online: bool) -> Sighting:
        return Sighting(
            online=online,
            last_seen=self._last_seen,
            address=self.hello.address,
            revision=self.report.revision,
            datapath=self.hello.datapath,
            software=self.hello.software,
            drops=self.report.drops,
        )

    async def serve(self, on_report: Callable[[], None], on_grant: Callable[[], None]) -> None:
        """Follow the agent until it hangs up or falls silent, and then raise ChannelError."""
        heartbeat = asyncio.create_task(self._beat())
        try:
            while True:
                message = await self._connection.from_agent()
                self._last_seen = datetime.now(UTC)
                self._handle(message)
                if isinstance(message, Report):
                    on_report()
                elif isinstance(message, Grant):
                    on_grant()
        finally:
            heartbeat.cancel()
            self.hang_up()

    async def configure(self, wiring: Wiring) -> None:
        if wiring == self._wiring:
            return
        serial = next(self._serials)
        answer = self._answers[serial] = asyncio.get_running_loop().create_future()
        self._connection.send(Configure(serial=serial, wiring=wiring))
        try:
            error = await answer
        finally:
            del self._answers[serial]
        self._wiring = None if error else wiring
        if error:
            raise WiringError(error)
        if self.keyer:
            self.keyer.set_peers(wiring.tunnels)

    def commit(self, revision: int) -> None:
        self._connection.send(Commit(revision=revision))

    def hang_up(self) -> None:
        self._connection.abort()
        if self.keyer:
            self.keyer.stop()

    def _handle(self, message: AgentMessage) -> None:
        match message:
            case Report():
                self.report = message
                self.alive = frozenset(tunnel.peer for tunnel in message.tunnels if tunnel.alive)
            case Configured() if (answer := self._answers.get(message.serial)) and not answer.done():
                answer.set_result(message.error)
            case Grant():
                self._take_keying(message)
            case HipReceived() if self.keyer:
                self.keyer.receive(message)
            case SaUsed() if self.keyer:
                self.keyer.note_use(message)
            case Hello():
                raise ChannelError("said hello twice")

    def _take_keying(self, grant: Grant) -> None:
        if self.keyer:
            self.keyer.stop()
        self.keyer = Keyer(self._switch, self._identity, grant, self._connection.send)
        if self._wiring:
            self.keyer.set_peers(self._wiring.tunnels)

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_INTERVAL)
            self._connection.send(Heartbeat())
