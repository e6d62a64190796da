"""The two TLS listeners. TLS proves that our CA signed a certificate, and the store says whose it is."""

import asyncio
import hashlib
import logging
import time
from dataclasses import replace
from ipaddress import IPv4Address, IPv6Address

from os_ken.controller.ofp_event import EventOFPDescStatsReply

from hipwan_channel import VERSION, ChannelError, Connection, Hello, Refusal, Welcome
from hipwan_controller._addresses import plain_address
from hipwan_controller._live.agent import Agent
from hipwan_controller._live.fleet import Fleet
from hipwan_controller._live.hold import Hold
from hipwan_controller._live.strangers import refuse_stranger
from hipwan_controller._live.switch import LiveSwitch
from hipwan_controller._openflow.app import HipwanApp
from hipwan_controller._openflow.connection import OpenFlowConnection, OpenFlowError
from hipwan_controller._state import Enrolment

_log = logging.getLogger(__name__)
_LOG_AGAIN_AFTER = 600.0


class OpenFlowListener:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._app = HipwanApp(self._admit)
        self._app.register_handler(
            EventOFPDescStatsReply, lambda event: event.msg.datapath.note_reply(event.msg)
        )
        self._owners: dict[OpenFlowConnection, LiveSwitch] = {}

    async def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        switch = _owner_of(self._fleet, _certificate_of(writer))
        if switch is None:
            writer.transport.abort()
            return
        connection = OpenFlowConnection(reader, writer, switch.name)
        self._owners[connection] = switch
        try:
            await self._app.serve(connection)
        finally:
            self._owners.pop(connection).bridges.detach(connection)

    def _admit(self, connection: OpenFlowConnection, datapath_id: int) -> None:
        switch = self._owners[connection]
        if datapath_id != switch.enrolment.datapath_id:
            _log.warning("%s: refused: datapath ID %016x is not its own", switch.name, datapath_id)
            raise OpenFlowError("hung up")
        if self._fleet.switch_with(switch.enrolment.certificate_sha256) is not switch:
            raise OpenFlowError("its enrolment has ended")
        switch.bridges.attach(connection)


class ChannelListener:
    def __init__(self, fleet: Fleet, openflow_port: int) -> None:
        self._fleet = fleet
        self._openflow_port = openflow_port
        self._logged: set[tuple[IPv4Address | IPv6Address, str]] = set()
        self._forget_at = 0.0

    async def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if not (peer := writer.get_extra_info("peername")):
            writer.transport.abort()
            return
        connection, origin = Connection(reader, writer), plain_address(peer[0])
        try:
            hello = _greeting(await connection.from_agent())
            outcome = await self._judge(hello, origin, _certificate_of(writer))
        except ChannelError as error:
            outcome = Refusal(reason=str(error))
        if isinstance(outcome, Refusal):
            self._log_refusal(origin, outcome.reason)
            connection.send(outcome)
            connection.close()
            return
        switch, desired = outcome, self._fleet.planner.desired
        agent = Agent(switch.name, switch.enrolment.identity, connection, hello, self._fleet.turns)
        agent.welcome(
            Welcome(
                name=switch.name,
                openflow_port=self._openflow_port,
                controllers=desired.controllers,
                held=Hold.has_lost(hello, desired),
            )
        )
        await switch.serve(agent, origin)

    async def _judge(
        self, hello: Hello, origin: IPv4Address | IPv6Address, certificate: bytes
    ) -> LiveSwitch | Refusal:
        if switch := _owner_of(self._fleet, certificate):
            _check_binding(hello, switch.enrolment)
            refusal = await switch.judge(hello, origin)
            # It may have been revoked meanwhile.
            if _owner_of(self._fleet, certificate) is switch:
                return refusal or switch
        return refuse_stranger(certificate, hello, self._fleet.planner.desired, self._fleet.alarms)

    def _log_refusal(self, origin: IPv4Address | IPv6Address, reason: str) -> None:
        """A refused agent calls every few seconds, and after the loss of a store they all do."""
        if (now := time.monotonic()) >= self._forget_at:
            self._logged, self._forget_at = set(), now + _LOG_AGAIN_AFTER
        if (origin, reason) not in self._logged:
            self._logged.add((origin, reason))
            _log.warning("refused an agent at %s: %s", origin, reason)


def _certificate_of(writer: asyncio.StreamWriter) -> bytes:
    tls = writer.get_extra_info("ssl_object")
    return (tls.getpeercert(binary_form=True) if tls else None) or b""


def _owner_of(fleet: Fleet, certificate: bytes) -> LiveSwitch | None:
    return fleet.switch_with(hashlib.sha256(certificate).digest())


def _greeting(hello: object) -> Hello:
    if not isinstance(hello, Hello):
        raise ChannelError("the first message must be Hello")
    if hello.version > VERSION:
        raise ChannelError(f"the agent speaks channel version {hello.version}; upgrade the controller first")
    return replace(hello, address=plain_address(hello.address))


def _check_binding(hello: Hello, enrolment: Enrolment) -> None:
    if hello.hit != enrolment.identity.hit or hello.datapath_id != enrolment.datapath_id:
        raise ChannelError("the HIT or datapath ID is not the one that this certificate was issued for")
