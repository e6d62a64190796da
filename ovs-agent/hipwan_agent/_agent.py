"""The running agent. Stopping it stops no traffic: flows, ports and SAs all live in other processes."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import aclosing, suppress
from importlib.metadata import version
from typing import NoReturn

from hipwan_agent import _status
from hipwan_agent._backends.interface import Backend, BackendError, InstalledSa
from hipwan_agent._dialling import Call, Dialler
from hipwan_agent._home import Home, Membership
from hipwan_agent._keying import Keyring
from hipwan_agent._ovs import bridge
from hipwan_agent._ovs.database import OvsError, watch
from hipwan_agent._ports import Ports
from hipwan_channel import (
    HEARTBEAT_INTERVAL,
    VERSION,
    ChannelError,
    Commit,
    Configure,
    Configured,
    Connection,
    Hello,
    Keying,
    Refusal,
    Report,
    TunnelReport,
    Welcome,
)

_log = logging.getLogger(__name__)

_RESTART_PAUSE = 1.0
_REPAIR_INTERVAL = 5.0
_LOCAL_FAULTS = (BackendError, OvsError, OSError)


class Agent:
    def __init__(self, home: Home, membership: Membership, backend: Backend) -> None:
        identity = home.identity()
        self._hit = identity.hit
        self._home = home
        self._membership = membership
        self._backend = backend
        self._ports = Ports(home, backend)
        self._keyring = Keyring(identity, backend)
        self._dialler = Dialler(home, membership)
        self._controller: Connection | None = None
        self._revision: int | None = None
        self._live_ports: frozenset[str] = frozenset()
        self._changed = asyncio.Event()

    async def run(self) -> NoReturn:
        """When the back end or Open vSwitch fails, start over. No step touches what is already right."""
        last_fault = None
        while True:
            try:
                await self._serve()
            except* _LOCAL_FAULTS as faults:
                if (fault := str(faults.exceptions[0])) != last_fault:
                    _log.error("starting over: %s", fault)
                last_fault = fault
            finally:
                self._home.status.unlink(missing_ok=True)
                await self._backend.detach()
            await asyncio.sleep(_RESTART_PAUSE)

    async def _serve(self) -> None:
        self._revision = None
        await self._backend.attach(self._keyring.relay)
        await bridge.create(self._home, self._backend.datapath, self._membership.datapath_id)
        await self._ports.repair()
        self._keyring.set_peers(self._ports.tunnels)
        _log.info("running as %s on the %s back end", self._membership.name, self._backend.datapath)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._dialler.keep_calling(self._converse))
            tasks.create_task(self._keyring.report_first_use())
            tasks.create_task(self._follow_bfd())
            tasks.create_task(self._keep_reporting())
            tasks.create_task(self._keep_repairing())
            await self._backend.lost()
            raise BackendError("the process that holds the data path has died")

    async def _converse(self, call: Call) -> NoReturn:
        connection = call.connection
        connection.send(self._hello(call))
        match await connection.from_controller():
            case Welcome(openflow_port=port):
                self._dialler.welcomed()
            case Refusal(reason=reason):
                raise ChannelError(f"refused: {reason}")
            case _:
                raise ChannelError("the controller sent no welcome")
        _log.info("connected to the controller at %s", call.remote)
        try:
            self._controller = connection
            self._changed.set()
            await bridge.point_at(call.remote, port)
            await self._keyring.grant(connection.send)
            while True:
                await self._obey(connection)
        finally:
            self._controller = None
            self._keyring.withdraw()
            self._changed.set()

    def _hello(self, call: Call) -> Hello:
        return Hello(
            version=VERSION,
            software=version("hipwan"),
            hit=self._hit,
            datapath_id=self._membership.datapath_id,
            datapath=self._backend.datapath,
            address=call.local,
        )

    async def _obey(self, controller: Connection) -> None:
        match message := await controller.from_controller():
            case Keying():
                await self._keyring.carry_out(message)
            case Configure():
                controller.send(Configured(serial=message.serial, error=await self._configure(message)))
                self._changed.set()
            case Commit():
                self._revision = message.revision
                self._changed.set()

    async def _configure(self, order: Configure) -> str | None:
        try:
            await self._ports.rewire(order.wiring)
        except _LOCAL_FAULTS as error:
            return str(error)
        finally:
            self._keyring.set_peers(self._ports.tunnels)
        return None

    async def _follow_bfd(self) -> None:
        async with aclosing(watch("Interface", ("name", "bfd_status"))) as changes:
            async for rows in changes:
                live = frozenset(
                    r["name"] for r in rows.values() if r["bfd_status"].get("forwarding") == "true"
                )
                if live != self._live_ports:
                    self._live_ports = live
                    self._changed.set()

    async def _keep_repairing(self) -> NoReturn:
        while True:
            await asyncio.sleep(_REPAIR_INTERVAL)
            await self._ports.repair()

    async def _keep_reporting(self) -> NoReturn:
        while True:
            self._changed.clear()
            drops = await self._backend.drops()
            tunnels = (
                TunnelReport(peer=tunnel.hit, alive=self._ports.port_of(tunnel) in self._live_ports)
                for tunnel in self._ports.tunnels
            )
            report = Report(
                revision=self._revision, tunnels=tuple(tunnels), port_faults=self._ports.faults, drops=drops
            )
            if self._controller:
                self._controller.send(report)
            _status.publish(self._home, self._describe(report, await self._backend.sas()))
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_INTERVAL):
                    await self._changed.wait()

    def _describe(self, report: Report, sas: Sequence[InstalledSa]) -> _status.Status:
        tunnels = (
            _status.TunnelStatus(
                peer=tunnel.peer,
                up=self._ports.port_of(tunnel) in self._live_ports,
                inbound_spis=tuple(sa.spi for sa in sas if sa.peer == tunnel.number and sa.inbound),
                outbound_spi=next(
                    (sa.spi for sa in sas if sa.peer == tunnel.number and not sa.inbound), None
                ),
            )
            for tunnel in self._ports.tunnels
        )
        return _status.Status(
            datapath=self._backend.datapath,
            controller_trouble=self._dialler.trouble,
            revision=report.revision,
            tunnels=tuple(tunnels),
            port_faults=report.port_faults,
            drops=report.drops,
        )
