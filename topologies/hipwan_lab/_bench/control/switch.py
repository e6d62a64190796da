"""A switch with no data path. Its TLS, channel, OpenFlow and HIP packets are real, and so is its pace."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib.metadata import version
from ipaddress import IPv4Address, IPv6Address
from typing import Any, NoReturn

import hipwan_channel as channel
from hipwan_hip import HIP_PORT, Signer
from hipwan_lab._bench.control.bridge import Bridge
from hipwan_lab._bench.control.controller import HOST
from hipwan_lab._bench.control.credentials import Credentials
from hipwan_lab._bench.control.tunnels import End, Ends

_SOFTWARE = version("hipwan")
_MARKER = bytes(4)
_REDIAL_AFTER = 10.0
_Talk = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


class Switch(asyncio.DatagramProtocol):
    def __init__(self, credentials: Credentials, address: IPv4Address, ends: Ends) -> None:
        self._machine = secrets.token_hex(8)
        self._basis: channel.Basis | None = None
        self.bridge = Bridge(credentials.datapath_id, channel.BRIDGE_LABEL + self._machine)
        self.tunnels: dict[IPv6Address, End] = {}
        self.revision: int | None = None
        self.configurations = 0
        self.hang_ups = 0
        self.longest_silence = 0.0
        self._credentials = credentials
        self.hit = credentials.identity.hit
        self._signer = Signer(credentials.identity)
        self._address = address
        self._ends = ends
        self._controller: channel.Connection | None = None
        self._epoch = 0
        self._changed = asyncio.Event()

    async def run(self, port: int) -> None:
        loop = asyncio.get_running_loop()
        self._udp, _ = await loop.create_datagram_endpoint(lambda: self, (str(self._address), HIP_PORT))
        try:
            await self._keep_calling(port, self._converse)
        finally:
            self._udp.close()

    def datagram_received(self, data: bytes, source: tuple[str | Any, int]) -> None:
        self._tell(channel.HipReceived(packet=data[4:], address=IPv4Address(source[0]), port=source[1]))

    async def _keep_calling(self, port: int, talk: _Talk) -> NoReturn:
        failures = 0
        while True:
            with suppress(OSError, channel.ChannelError):
                reader, writer = await asyncio.open_connection(
                    HOST,
                    port,
                    ssl=self._credentials.tls,
                    local_addr=(str(self._address), 0),
                    limit=channel.MESSAGE_LIMIT,
                )
                failures = 0
                try:
                    await talk(reader, writer)
                finally:
                    self.hang_ups += 1
                    writer.transport.abort()
            await asyncio.sleep(channel.pause_before_call(failures))
            failures += 1

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        controller = channel.Connection(reader, writer)
        controller.send(
            channel.Hello(
                version=channel.VERSION,
                software=_SOFTWARE,
                hit=self.hit,
                datapath_id=self._credentials.datapath_id,
                datapath=channel.Datapath.KERNEL,
                address=self._address,
                machine=self._machine,
                claim=channel.Claim(has_keys=any(end.outbound for end in self.tunnels.values())),
                basis=self._basis,
            )
        )
        if not isinstance(welcome := await controller.from_controller(), channel.Welcome):
            raise channel.ChannelError("the controller sent no welcome")
        self._controller = controller
        self._grant()
        chores = (self._keep_calling(welcome.openflow_port, self.bridge.serve), self._keep_reporting())
        tasks = [asyncio.create_task(chore) for chore in chores]
        try:
            while True:
                since = time.monotonic()
                message = await controller.from_controller()
                self.longest_silence = max(self.longest_silence, time.monotonic() - since)
                self._obey(message)
        finally:
            self._controller = None
            for task in tasks:
                task.cancel()

    def _grant(self) -> None:
        self._epoch += 1
        sas = (
            channel.RunningSas(peer=peer, inbound=tuple(end.inbound), outbound=end.outbound.spi)
            for peer, end in self.tunnels.items()
            if end.outbound
        )
        self._tell(channel.Grant(epoch=self._epoch, sas=tuple(sas)))
        for peer, end in self.tunnels.items():
            self._tell(channel.Terms(peer=peer, protection=end.tunnel.protection))
            if end.used:
                self._tell(channel.SaUsed(peer=peer, spi=end.used))
            self._dial(end)

    def _obey(self, message: channel.ControllerMessage) -> None:
        match message:
            case channel.Keying() if message.epoch == self._epoch:
                for order in message.orders:
                    self._carry_out(order)
            case channel.Redial() if end := self.tunnels.get(message.peer):
                self._dial(end)
            case channel.Configure():
                self._rewire(message.wiring)
                self._tell(channel.Configured(serial=message.serial))
            case channel.Commit():
                self.revision, self._basis = message.revision, message.basis
                self._changed.set()

    def _rewire(self, wiring: channel.Wiring) -> None:
        self.configurations += 1
        before, self.tunnels = self.tunnels, {}
        for tunnel in wiring.tunnels:
            was = before[tunnel.hit].tunnel if tunnel.hit in before else None
            end = before.get(tunnel.hit) or self._ends.add(self.hit, tunnel, self._note_use)
            self.tunnels[tunnel.hit], end.tunnel = end, tunnel
            if not was:
                self._tell(channel.Terms(peer=tunnel.hit, protection=tunnel.protection))
            if not was or was.host != tunnel.host:
                self._dial(end)
        self._changed.set()

    def _carry_out(self, order: channel.Order) -> None:
        if isinstance(order, channel.SendHip):
            self._udp.sendto(_MARKER + self._signer.sign(order.packet), (str(order.address), order.port))
        elif end := self.tunnels.get(order.peer):
            self._ends.carry_out(end, order)

    def _note_use(self, peer: IPv6Address, spi: int) -> None:
        self._tell(channel.SaUsed(peer=peer, spi=spi))
        self._changed.set()

    def _dial(self, end: End) -> None:
        if (tunnel := end.tunnel).initiates and tunnel.host:
            end.dialled_at = time.monotonic()
            self._tell(channel.Dial(peer=tunnel.hit, address=IPv4Address(tunnel.host), port=tunnel.port))

    def _tell(self, message: channel.AgentMessage) -> None:
        if self._controller:
            self._controller.send(message)

    async def _keep_reporting(self) -> None:
        reported, next_beat = None, 0.0
        while True:
            self._changed.clear()
            tunnels = tuple(end.report() for end in self.tunnels.values())
            report = channel.Report(revision=self.revision, tunnels=tunnels)
            if is_due := (now := time.monotonic()) >= next_beat:
                next_beat = now + channel.HEARTBEAT_INTERVAL
                for end in self.tunnels.values():
                    if not end.used and now - end.dialled_at >= _REDIAL_AFTER:
                        self._dial(end)
            if is_due or report != reported:
                self._tell(channel.Heartbeat() if report == reported else report)
                reported = report
            await asyncio.sleep(channel.pause_after_report(len(tunnels)))
            with suppress(TimeoutError):
                async with asyncio.timeout(next_beat - time.monotonic()):
                    await self._changed.wait()
