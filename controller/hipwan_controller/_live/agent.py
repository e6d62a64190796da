"""One connection from a switch's agent."""

import asyncio
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import Enum, auto
from ipaddress import IPv6Address
from itertools import count

from hipwan_channel import (
    ANSWER_TIME,
    HEARTBEAT_INTERVAL,
    AgentMessage,
    Answer,
    AskHosts,
    Basis,
    ChannelError,
    Claim,
    Commit,
    Configure,
    Configured,
    Connection,
    Controllers,
    Drift,
    Grant,
    Heartbeat,
    Hello,
    KeyingNews,
    Question,
    Redial,
    Refusal,
    RekeyTunnel,
    Report,
    Tunnel,
    TunnelReport,
    Unanswered,
    Welcome,
    Wiring,
)
from hipwan_controller._live.keying import PacedKeyer
from hipwan_controller._live.turns import Turns
from hipwan_controller._state import Sighting
from hipwan_hip import PublicIdentity

_PATIENCE = ANSWER_TIME + 2
# A caller waits for this, and gives a controller 5 s to answer.
_ROLL_CALL_PATIENCE = 2.0
_ROLL_CALL_POLL = 0.05
_FIRST_REPORT_PATIENCE = 3.0


class Presence(Enum):
    THERE = auto()
    GONE = auto()
    UNSURE = auto()
    """Its connection is acknowledged, by a busy switch or by a proxy, and yet no answer comes."""


class WiringError(Exception):
    """The agent could not set up its ports and tunnels."""


@dataclass(frozen=True)
class Listener:
    on_report: Callable[[], None]
    on_drift: Callable[[], None]
    on_ready: Callable[[Iterable[Tunnel]], None]
    """The switch can answer these peers, and its keying has an owner that shares no keys with them."""


class Agent:
    def __init__(
        self, switch: str, identity: PublicIdentity, connection: Connection, hello: Hello, turns: Turns
    ) -> None:
        self.hello = hello
        self.report = Report()
        self.tunnels: Mapping[IPv6Address, TunnelReport] = {}
        self._switch = switch
        self._identity = identity
        self._connection = connection
        self._last_seen = datetime.now(UTC)
        self._turns = turns
        self._keyer: PacedKeyer | None = None
        self._wiring: Wiring | None = None
        self._serials = count(1)
        self._answers: dict[int, asyncio.Future[str | None]] = {}
        self._asked: dict[int, asyncio.Future[Answer]] = {}
        self._since = time.monotonic()
        self._has_reported = asyncio.Event()
        self._has_gone = False
        self._controllers: tuple[str, ...] = ()

    def welcome(self, welcome: Welcome) -> None:
        self._connection.send(welcome)
        self._controllers = welcome.controllers
        # No wiring may go to say so.
        self._connection.metered = welcome.held and self.hello.metered

    def turn_away(self, refusal: Refusal) -> None:
        self._connection.send(refusal)

    def tell_of(self, controllers: tuple[str, ...]) -> None:
        if controllers != self._controllers:
            self._controllers = controllers
            self._connection.send(Controllers(hosts=controllers))

    def claim(self) -> Claim:
        served_ms = self.hello.claim.served_ms + int(1000 * (time.monotonic() - self._since))
        return replace(self.hello.claim, served_ms=served_ms)

    async def call_roll(self, *, hastily: bool) -> Presence:
        """`hastily` gives up at the first retransmission.

        Any answer will do, so the question is one that agents of every release find easy.
        """
        asking = asyncio.create_task(self.ask(AskHosts(mac=bytes(6), limit=1)))
        deadline = time.monotonic() + _ROLL_CALL_PATIENCE
        try:
            while not (asking.done() or self._has_gone):
                is_late = time.monotonic() >= deadline
                if (is_late or hastily) and self._connection.is_stalled:
                    return Presence.GONE
                if is_late:
                    return Presence.UNSURE
                await asyncio.wait([asking], timeout=_ROLL_CALL_POLL)
        finally:
            asking.cancel()
        return Presence.GONE if self._has_gone else Presence.THERE

    async def first_revision(self) -> int:
        """The one that it says it runs, or 0."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_FIRST_REPORT_PATIENCE):
                await self._has_reported.wait()
        return self.report.revision or 0

    def sighting(self, *, online: bool) -> Sighting:
        return Sighting(
            online=online,
            last_seen=self._last_seen,
            address=self.hello.address,
            revision=self.report.revision,
            datapath=self.hello.datapath,
            software=self.hello.software,
            drops=self.report.drops,
            active_hub=self.report.active_hub if online else None,
        )

    async def serve(self, listener: Listener) -> None:
        """Follow the agent until it hangs up or falls silent, and then raise ChannelError."""
        heartbeat = asyncio.create_task(self._beat())
        try:
            while True:
                message = await self._connection.from_agent()
                self._last_seen = datetime.now(UTC)
                if self._keyer and isinstance(message, KeyingNews):
                    await self._keyer.handle(message)
                else:
                    self._handle(message, listener)
        finally:
            heartbeat.cancel()
            self.hang_up()

    async def configure(self, wiring: Wiring, basis: Basis | None, listener: Listener) -> None:
        if wiring == (before := self._wiring):
            return
        serial = next(self._serials)
        answer = self._answers[serial] = asyncio.get_running_loop().create_future()
        self._connection.send(Configure(serial=serial, wiring=wiring, basis=basis))
        try:
            error = await answer
        finally:
            del self._answers[serial]
        self._wiring = None if error else wiring
        if error:
            raise WiringError(error)
        self._connection.metered = wiring.metered
        if wiring.edge_keying:
            self._give_up_keying()
        elif self._keyer:
            self._keyer.set_peers(wiring.tunnels)
        known = (
            {t.hit for t in before.tunnels} if before and before.edge_keying == wiring.edge_keying else set()
        )
        listener.on_ready(tunnel for tunnel in wiring.tunnels if tunnel.hit not in known)

    async def ask(self, question: Question) -> Answer:
        serial = next(self._serials)
        answer = self._asked[serial] = asyncio.Future[Answer]()
        self._connection.send(replace(question, serial=serial))
        try:
            return await asyncio.wait_for(answer, _PATIENCE)
        except TimeoutError:
            return Unanswered(cause=f"{_PATIENCE:.0f} s have passed, and its agent may be too old for this")
        finally:
            del self._asked[serial]

    def commit(self, revision: int, basis: Basis | None, *, verified: bool) -> None:
        if verified or revision != self.report.revision:
            self._connection.send(Commit(revision=revision, verified=verified, basis=basis))

    def redial(self, peer: IPv6Address) -> None:
        self._connection.send(Redial(peer=peer))

    def rekey(self, peer: IPv6Address) -> None:
        self._connection.send(RekeyTunnel(peer=peer))

    def hang_up(self) -> None:
        self._has_gone = True
        self._connection.abort()
        self._give_up_keying()
        for serial in self._asked:
            self._note_answer(Unanswered(serial=serial, cause="it has just gone offline"))

    def _handle(self, message: AgentMessage, listener: Listener) -> None:
        match message:
            case Report():
                self.report = message
                self.tunnels = {tunnel.peer: tunnel for tunnel in message.tunnels}
                self._has_reported.set()
                listener.on_report()
            case Configured() if (answer := self._answers.get(message.serial)) and not answer.done():
                answer.set_result(message.error)
            case Grant():
                self._give_up_keying()
                self._keyer = PacedKeyer(
                    self._switch, self._identity, message, self._connection.send, self._turns
                )
                if self._wiring:
                    self._keyer.set_peers(self._wiring.tunnels)
                    listener.on_ready(self._wiring.tunnels)
            case Drift():
                listener.on_drift()
            case Hello():
                raise ChannelError("said hello twice")
            case _ if isinstance(message, Answer):
                self._note_answer(message)

    def _note_answer(self, answer: Answer) -> None:
        if (awaited := self._asked.get(answer.serial)) and not awaited.done():
            awaited.set_result(answer)

    def _give_up_keying(self) -> None:
        if self._keyer:
            self._keyer.stop()
        self._keyer = None

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_INTERVAL)
            if self._connection.heartbeat_due:
                self._connection.send(Heartbeat())
