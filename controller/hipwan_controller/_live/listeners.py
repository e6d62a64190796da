"""The two TLS listeners. TLS proves that our CA signed a certificate, and the store says whose it is."""

import asyncio
import hashlib
import logging
from dataclasses import replace

from hipwan_channel import VERSION, ChannelError, Connection, Hello, Refusal, Welcome
from hipwan_controller._addresses import plain_address
from hipwan_controller._live.agent import Agent
from hipwan_controller._live.fleet import Fleet
from hipwan_controller._live.switch import LiveSwitch
from hipwan_controller._openflow.app import HipwanApp
from hipwan_controller._openflow.connection import OpenFlowConnection, OpenFlowError
from hipwan_controller._state import Enrolment

_log = logging.getLogger(__name__)


class OpenFlowListener:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._app = HipwanApp(self._admit)
        self._owners: dict[OpenFlowConnection, LiveSwitch] = {}

    async def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        switch = _owner_of_certificate(self._fleet, writer)
        if switch is None:
            writer.transport.abort()
            return
        connection = OpenFlowConnection(reader, writer, switch.name)
        self._owners[connection] = switch
        try:
            await self._app.serve(connection)
        finally:
            self._owners.pop(connection).detach_openflow(connection)

    def _admit(self, connection: OpenFlowConnection, datapath_id: int) -> None:
        switch = self._owners[connection]
        if datapath_id != switch.enrolment.datapath_id:
            _log.warning("%s: refused: datapath ID %016x is not its own", switch.name, datapath_id)
            raise OpenFlowError("hung up")
        switch.attach_openflow(connection)


class ChannelListener:
    def __init__(self, fleet: Fleet, openflow_port: int) -> None:
        self._fleet = fleet
        self._openflow_port = openflow_port

    async def accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if not (peer := writer.get_extra_info("peername")):
            writer.transport.abort()
            return
        connection, origin = Connection(reader, writer), plain_address(peer[0])
        try:
            hello = await connection.from_agent()
            switch = _owner_of_certificate(self._fleet, writer)
            if switch is None:
                raise ChannelError(
                    "no enrolment has that certificate; a switch that was revoked needs a new identity"
                )
            hello = _checked(hello, switch.enrolment)
            agent = Agent(switch.name, switch.enrolment.identity, connection, hello, self._fleet.turns)
        except ChannelError as error:
            _log.warning("refused an agent at %s: %s", origin, error)
            connection.send(Refusal(reason=str(error)))
            connection.close()
            return
        controllers = self._fleet.planner.desired.controllers
        connection.send(Welcome(name=switch.name, openflow_port=self._openflow_port, controllers=controllers))
        await switch.serve(agent, origin)


def _owner_of_certificate(fleet: Fleet, writer: asyncio.StreamWriter) -> LiveSwitch | None:
    tls = writer.get_extra_info("ssl_object")
    certificate = tls.getpeercert(binary_form=True) if tls else None
    return fleet.switch_with(hashlib.sha256(certificate).digest()) if certificate else None


def _checked(hello: object, enrolment: Enrolment) -> Hello:
    if not isinstance(hello, Hello):
        raise ChannelError("the first message must be Hello")
    if hello.version > VERSION:
        raise ChannelError(f"the agent speaks channel version {hello.version}; upgrade the controller first")
    if hello.hit != enrolment.identity.hit or hello.datapath_id != enrolment.datapath_id:
        raise ChannelError("the HIT or datapath ID is not the one that this certificate was issued for")
    return replace(hello, address=plain_address(hello.address))
