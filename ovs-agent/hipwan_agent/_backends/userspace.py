"""The back end for kernels without ESP: the Rust engine, with a tap for each peer."""

import asyncio
import fcntl
import os
import re
import socket
import struct
from collections.abc import Collection, Mapping, Sequence
from dataclasses import fields
from ipaddress import IPv4Address
from pathlib import Path
from typing import NamedTuple

from hipwan_channel import Datapath, DropCounters
from hipwan_hip import Endpoint, SecurityAssociation

from .._links import silence
from .engine_connection import EngineConnection, Reply
from .engine_process import BUILD_REMEDY, LOCK, find_program, join_or_start
from .interface import (
    BackendError,
    Deed,
    Finding,
    HipReceiver,
    InstalledSa,
    OutdatedError,
    Oversize,
    Peer,
    PeerPort,
    StrayReceiver,
    Tampering,
    port_name,
)

# A full frame and its label. Open vSwitch derives TCP's segment size from this, and other values stall it.
_TAP_MTU = 1504
_TUN = "/dev/net/tun"

_SIOCGIFFLAGS = 0x8913
_SIOCSIFFLAGS = 0x8914
_SIOCSIFMTU = 0x8922
_IFF_UP = 0x1
_IFREQ_FLAGS = struct.Struct("16sH22x")
_IFREQ_MTU = struct.Struct("16si20x")

_UDP_SEGMENT = 103
_UDP_GRO = 104


class _SaId(NamedTuple):
    peer: int
    inbound: bool
    spi: int


class UserspaceBackend:
    datapath = Datapath.USERSPACE

    def __init__(self, run_dir: Path) -> None:
        self._run_dir = run_dir
        self._engine: EngineConnection | None = None
        self._fragments_pass: dict[int, bool] = {}
        """What the engine has been told, by peer."""
        self._turn = asyncio.Lock()
        self._given: set[_SaId] = set()
        self._tapped: Collection[int] = ()
        self._tampering: set[Tampering] = set()

    async def attach(self, on_hip: HipReceiver, on_stray: StrayReceiver) -> None:
        await self.detach()
        self._fragments_pass.clear()
        self._engine = await join_or_start(self._run_dir, on_hip, on_stray)
        self._given, self._tapped = await self._held(), ()

    async def lost(self) -> None:
        engine = self._attached()
        await engine.closed.wait()
        if engine is not self._engine:
            # The agent let go of an engine that is still running, so there is no death to report.
            await asyncio.Event().wait()

    async def detach(self) -> None:
        engine, self._engine = self._engine, None
        if engine is not None:
            engine.close()

    async def set_peers(self, local_lsi: IPv4Address, peers: Sequence[Peer]) -> None:
        wanted = {peer.number: port_name(peer) for peer in peers}
        held, taps = set((await self._request("status"))["peers"]), existing_taps()
        gone = (number for number in self._tapped if number not in taps or number not in held)
        self._tampering.update(Tampering(Deed.DEVICE_REMOVED, number) for number in gone)
        self._tapped = ()
        # Taps outlive an engine that dies, and only the engine that has taken one over can delete it.
        abandoned = {number: tap for number, tap in taps.items() if number not in held}
        for number, tap in (abandoned | wanted).items():
            await self._request("add_peer", peer=number, tap=tap)
            if number in wanted:
                await asyncio.to_thread(_bring_up, tap)
        for number in (held | abandoned.keys()) - wanted.keys():
            await self._remove("remove_peer", number)
            self._fragments_pass.pop(number, None)
        self._tapped = wanted.keys()

    def port(self, peer: Peer) -> PeerPort:
        return PeerPort(port_name(peer), "system")

    def send_hip(self, packet: bytes, to: Endpoint, *, whole: bool = False) -> None:
        if self._engine is not None:
            self._engine.send_hip(packet, to, whole=whole)

    async def avoid_fragments(self, limits: Mapping[int, int]) -> None:
        """The engine takes the sizes from the routes."""
        if "oversize" not in (status := await self._request("status")):
            raise OutdatedError(
                "the running ESP engine is of an earlier release, and cannot find the paths' MTUs; end the "
                f"process in {self._run_dir / LOCK}, which interrupts this switch's traffic briefly"
            )
        for peer in status["peers"]:
            if self._fragments_pass.get(peer) != (passing := peer not in limits):
                try:
                    await self._request("set_fragments", peer=peer, **{"pass": passing})
                except BackendError as error:
                    raise BackendError(f"the ESP engine cannot avoid fragments: {error}") from None
                self._fragments_pass[peer] = passing

    async def oversize(self) -> Mapping[int, Oversize]:
        return {
            each["peer"]: Oversize(each["frames"], each["source"], each["destination"], each["length"])
            for each in (await self._request("status")).get("oversize", ())
        }

    async def install_inbound(self, peer: int, sa: SecurityAssociation, remote: Endpoint) -> None:
        await self._install(peer, sa, remote, inbound=True)

    async def install_outbound(self, peer: int, sa: SecurityAssociation, remote: Endpoint) -> None:
        await self._install(peer, sa, remote, inbound=False)

    async def remove_inbound(self, peer: int, spi: int) -> None:
        async with self._turn:
            await self._request("remove_inbound", peer=peer, spi=spi)
            self._given.discard(_SaId(peer, True, spi))

    async def remove_all(self, peer: int) -> None:
        await self._remove("remove_all", peer)

    async def audit(self) -> Collection[Tampering]:
        async with self._turn:
            held = await self._held()
            for sa in held - self._given:
                self._tampering.add(Tampering(Deed.SA_ADDED, sa.peer))
                if sa.inbound:
                    await self._request("remove_inbound", peer=sa.peer, spi=sa.spi)
                else:
                    # It has taken the place of ours, and the engine drops an outbound SA only with the rest.
                    await self._request("remove_all", peer=sa.peer)
                    held = {other for other in held if other.peer != sa.peer}
            self._tampering.update(Tampering(Deed.SA_REMOVED, sa.peer) for sa in self._given - held)
            self._given &= held
        found, self._tampering = self._tampering, set()
        return found

    async def sas(self) -> Sequence[InstalledSa]:
        sas = (await self._request("status"))["sas"]
        return [InstalledSa(sa["peer"], sa["inbound"], sa["spi"], sa["packets"], sa["bytes"]) for sa in sas]

    async def drops(self) -> DropCounters:
        # After an upgrade the running engine may know other counters than this agent does.
        drops = (await self._request("status"))["drops"]
        return DropCounters(**{field.name: drops.get(field.name, 0) for field in fields(DropCounters)})

    async def _install(self, peer: int, sa: SecurityAssociation, remote: Endpoint, *, inbound: bool) -> None:
        async with self._turn:
            await self._request(
                "install",
                peer=peer,
                inbound=inbound,
                spi=sa.spi,
                suite=sa.suite,
                key=(sa.encryption_key + sa.authentication_key).hex(),
                address=str(remote.address),
                port=remote.port,
            )
            if not inbound:
                self._given = {other for other in self._given if other.inbound or other.peer != peer}
            self._given.add(_SaId(peer, inbound, sa.spi))

    async def _remove(self, op: str, peer: int) -> None:
        async with self._turn:
            await self._request(op, peer=peer)
            self._given = {sa for sa in self._given if sa.peer != peer}

    async def _held(self) -> set[_SaId]:
        return {_SaId(sa.peer, sa.inbound, sa.spi) for sa in await self.sas()}

    async def _request(self, op: str, **arguments: object) -> Reply:
        return await self._attached().request(op, **arguments)

    def _attached(self) -> EngineConnection:
        if self._engine is None:
            raise BackendError("the agent is not attached to the ESP engine")
        return self._engine


def existing_taps() -> dict[int, str]:
    """Return the interfaces that bear a peer's port name, by peer number."""
    taps = {}
    for _, name in socket.if_nameindex():
        if (digits := re.search(r"\d+$", name)) and name == port_name(Peer(int(digits[0]), IPv4Address(0))):
            taps[int(digits[0])] = name
    return taps


def _bring_up(tap: str) -> None:
    """Silence a tap, size it and set it up. One that is so already is not disturbed."""
    try:
        silence(tap)
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as handle:
            name = tap.encode()
            fcntl.ioctl(handle, _SIOCSIFMTU, _IFREQ_MTU.pack(name, _TAP_MTU))
            _, flags = _IFREQ_FLAGS.unpack(fcntl.ioctl(handle, _SIOCGIFFLAGS, _IFREQ_FLAGS.pack(name, 0)))
            fcntl.ioctl(handle, _SIOCSIFFLAGS, _IFREQ_FLAGS.pack(name, flags | _IFF_UP))
    except OSError as error:
        raise BackendError(f"cannot bring up the tap {tap}: {error}") from error


def findings() -> list[Finding]:
    """Check what this back end needs of the machine."""
    return [
        _engine_finding(),
        _tun_finding(),
        _udp_finding("UDP GSO", _UDP_SEGMENT, since="4.18"),
        _udp_finding("UDP GRO", _UDP_GRO, since="5.0"),
    ]


def _engine_finding() -> Finding:
    program = find_program()
    return Finding("ESP engine", program) if program else Finding("ESP engine", "not built", BUILD_REMEDY)


def _tun_finding() -> Finding:
    try:
        os.close(os.open(_TUN, os.O_RDWR))
    except PermissionError:
        remedy = f"run as root; give a container --device {_TUN} and --cap-add NET_ADMIN"
        return Finding("tap devices", f"no permission to open {_TUN}", remedy)
    except OSError as error:
        remedy = f"run `modprobe tun` (OpenWrt: install kmod-tun); give a container --device {_TUN}"
        return Finding("tap devices", f"cannot open {_TUN}: {error.strerror}", remedy)
    return Finding("tap devices", _TUN)


def _udp_finding(check: str, option: int, *, since: str) -> Finding:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.setsockopt(socket.IPPROTO_UDP, option, 1)
        except OSError:
            return Finding(check, "missing", f"use Linux {since} or later")
    return Finding(check, "available")
