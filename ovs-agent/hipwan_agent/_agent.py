"""The running agent, and its talk with the controller.

Stopping it stops no traffic: flows, ports and SAs all live in other processes.
"""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from typing import NoReturn

from hipwan_agent import _openflow_link, _status
from hipwan_agent._backends.interface import Backend, BackendError, InstalledSa
from hipwan_agent._desk import Desk
from hipwan_agent._dialling import Call, Dialler
from hipwan_agent._home import Home, Membership
from hipwan_agent._ovs import bridge
from hipwan_agent._ovs.tools import OvsError
from hipwan_agent._switch import Switch
from hipwan_channel import (
    HEARTBEAT_INTERVAL,
    VERSION,
    ChannelError,
    Commit,
    Complaint,
    Configure,
    Configured,
    Connection,
    Controllers,
    Heartbeat,
    Hello,
    Keying,
    Question,
    Redial,
    Refusal,
    RekeyTunnel,
    Report,
    Welcome,
    Wiring,
    pause_after_report,
)

_log = logging.getLogger(__name__)

_RESTART_PAUSE = 1.0
_LOCAL_FAULTS = (BackendError, OvsError, OSError)
_HELD = Complaint(
    kind="held", message="the controller's store does not know this switch's plan; see `hipwan status` there"
)


class Agent:
    _switch: Switch

    def __init__(self, home: Home, membership: Membership, backend: Backend) -> None:
        self._identity = home.identity()
        self._home = home
        self._membership = membership
        self._backend = backend
        self._dialler = Dialler(home, membership)
        self._controller: Connection | None = None
        self._reported: Report | None = None
        self._revision: int | None = None
        self._has_lost_basis = False
        self._changed = asyncio.Event()

    async def run(self) -> NoReturn:
        """When the back end or Open vSwitch fails, start over. No step touches what is already right."""
        try:
            await self._keep_serving()
        finally:
            await self._backend.detach()

    async def _keep_serving(self) -> NoReturn:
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
            await asyncio.sleep(_RESTART_PAUSE)

    async def _serve(self) -> None:
        self._revision = None
        self._switch = Switch(self._home, self._membership, self._identity, self._backend, self._changed.set)
        await self._switch.start()
        standing = self._switch.keeper.standing
        self._dialler.metered = self._is_metered
        _log.info("running as %s on the %s back end", self._membership.name, self._backend.datapath)
        async with asyncio.TaskGroup() as tasks:
            self._switch.run(tasks)
            tasks.create_task(self._dialler.keep_calling(standing, self._hello, self._converse))
            tasks.create_task(self._keep_reporting())
            await self._backend.lost()
            raise BackendError("the process that holds the data path has died")

    @property
    def _is_metered(self) -> bool:
        return bool(self._switch.wiring and self._switch.wiring.metered)

    async def _converse(self, call: Call, welcome: Welcome) -> NoReturn:
        connection, custody = call.connection, self._switch.keeper.custody
        custody.is_held = self._has_lost_basis = welcome.held
        if welcome.held:
            # Its number would pass for that of another revision, and no wiring may come to set the pace.
            self._revision, connection.metered = None, self._is_metered
        _log.info("connected to the controller at %s", call.remote)
        self._switch.note_controller_at(call.remote)
        target = bridge.target_of(call.remote, welcome.openflow_port)
        desk = Desk(self._switch, self._backend, connection)
        try:
            self._set_controller(call)
            _openflow_link.renew_certificate(self._home)
            await _openflow_link.follow(target, metered=self._is_metered)
            while True:
                await self._obey(connection, target, desk)
        finally:
            desk.close()
            custody.is_held = False
            self._set_controller(None)

    def _set_controller(self, call: Call | None) -> None:
        self._controller, self._reported = call.connection if call else None, None
        self._switch.set_controller(call)
        self._changed.set()

    def _hello(self, call: Call) -> Hello:
        standing, wiring = self._switch.keeper.standing, self._switch.wiring
        return Hello(
            version=VERSION,
            software=version("hipwan"),
            hit=self._identity.hit,
            datapath_id=self._membership.datapath_id,
            datapath=self._backend.datapath,
            address=call.local,
            machine=standing.machine,
            claim=replace(standing.claim(), has_keys=bool(self._switch.keyring.keys())),
            metered=self._is_metered,
            basis=self._home.basis() if wiring else None,
            wiring_digest=wiring.digest() if wiring else None,
        )

    async def _obey(self, controller: Connection, target: str, desk: Desk) -> None:
        match message := await controller.from_controller():
            case Keying() if not self._switch.keys_itself:
                await self._switch.keyring.carry_out(message)
            case Redial():
                self._switch.redial(message.peer)
            case RekeyTunnel():
                self._switch.keeper.rekey([message.peer])
            case Controllers():
                await self._dialler.learn(message.hosts)
            case Refusal():
                self._switch.keeper.standing.note_refusal(message.verdict)
                raise ChannelError(f"refused: {message.reason}")
            case Configure():
                self._switch.keeper.custody.is_held = False
                self._home.offered_basis = message.basis
                error = await self._configure(message.wiring, target)
                controller.send(Configured(serial=message.serial, error=error))
                controller.metered = self._dialler.metered = message.wiring.metered and not error
                self._reported = None
                self._changed.set()
            case Commit():
                await self._commit(message, target)
            case _ if isinstance(message, Question):
                desk.take(message)

    async def _commit(self, commit: Commit, target: str) -> None:
        self._switch.note_commit()
        self._home.offered_basis = commit.basis
        if commit.verified:
            await self._switch.saved_flows.save(target)
        if self._has_lost_basis or not self._home.basis():
            await asyncio.to_thread(self._home.save_basis)
        self._revision, self._has_lost_basis = commit.revision, False
        self._changed.set()

    async def _configure(self, wiring: Wiring, target: str) -> str | None:
        try:
            if wiring.metered != self._is_metered:
                await bridge.point_at(target, metered=wiring.metered)
            await self._switch.rewire(wiring)
        except _LOCAL_FAULTS as error:
            return str(error)
        return None

    async def _keep_reporting(self) -> NoReturn:
        next_beat = 0.0
        while True:
            self._changed.clear()
            drops = replace(
                await self._backend.drops(),
                throttled=self._switch.keyring.throttle.refused,
                spoofed=self._switch.spoofed,
                bad_tokens=self._switch.gatekeeping.refused,
            )
            sas = await self._backend.sas()
            self._switch.keeper.note_usage(sas)
            report = replace(self._switch.report(), revision=self._revision, drops=drops)
            if beat := time.monotonic() >= next_beat:
                next_beat = time.monotonic() + HEARTBEAT_INTERVAL
            self._send(report, beat=beat)
            _status.publish(self._home, self._describe(report, sas))
            await asyncio.sleep(pause_after_report(len(report.tunnels)))
            with suppress(TimeoutError):
                async with asyncio.timeout(next_beat - time.monotonic()):
                    await self._changed.wait()

    def _send(self, report: Report, *, beat: bool) -> None:
        if (controller := self._controller) is None:
            return
        news = self._reported is None or replace(self._reported, drops=report.drops) != report
        if news or (beat and controller.heartbeat_due):
            controller.send(Heartbeat() if report == self._reported else report)
            self._reported = report

    def _describe(self, report: Report, sas: Sequence[InstalledSa]) -> _status.Status:
        spis: dict[tuple[int, bool], list[int]] = defaultdict(list)
        for sa in sas:
            spis[sa.peer, sa.inbound].append(sa.spi)
        alive = {tunnel.peer for tunnel in report.tunnels if tunnel.alive}
        switch = self._switch
        tunnels = (
            _status.TunnelStatus(
                peer=tunnel.peer,
                up=tunnel.hit in alive,
                inbound_spis=tuple(spis[tunnel.number, True]),
                outbound_spi=next(iter(spis[tunnel.number, False]), None),
                path=switch.keeper.paths.report(tunnel.hit),
                lost_frames=switch.keeper.paths.lost_frames(tunnel.hit),
            )
            for tunnel in (switch.wiring.tunnels if switch.wiring else ())
        )
        return _status.Status(
            datapath=self._backend.datapath,
            controller_trouble=self._dialler.trouble,
            revision=report.revision,
            tunnels=tuple(tunnels),
            port_faults=report.port_faults,
            drops=report.drops,
            keying="edge" if switch.keys_itself else "controller",
            active_hub=report.active_hub,
            listening=switch.guarding.undecided(),
            blocked=switch.guarding.blocked(),
            complaints=(*report.complaints, *([_HELD] if switch.keeper.custody.is_held else [])),
        )
