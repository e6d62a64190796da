"""The `kernel` back end: Open vSwitch's VXLAN ports, with XFRM putting their packets in ESP."""

import asyncio
import contextlib
import logging
import socket
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from ipaddress import IPv4Address, ip_address
from pathlib import Path
from typing import TypeVar

from hipwan_agent._backends import kernel_socket
from hipwan_agent._backends.interface import (
    VXLAN_PORT,
    BackendError,
    HipReceiver,
    InstalledSa,
    Oversize,
    Peer,
    PeerPort,
    StrayReceiver,
    Tampering,
    port_name,
)
from hipwan_agent._backends.kernel_mss import Clamp
from hipwan_agent._backends.kernel_probe import findings, policy_finding
from hipwan_agent._backends.kernel_strays import StrayWatch
from hipwan_agent._backends.kernel_tunnels import Tunnels
from hipwan_agent._xfrm import Direction, Flushes, Mappings, statistics
from hipwan_channel import Datapath, DropCounters
from hipwan_hip import Endpoint, HipError, SecurityAssociation

__all__ = ["KernelBackend", "findings"]

_log = logging.getLogger(__name__)
_T = TypeVar("_T")

# RFC 9028 §5.1: where ESP has its SPI, HIP has zeros.
_HIP_MARKER = bytes(4)
# How many datagrams are read before the loop's other work gets its turn.
_BURST = 32
_DROP_STATISTICS = {
    # Bare VXLAN meets the block, or a peer's policy if it claims that peer's LSI.
    "cleartext": ("InPolBlock", "InTmplMismatch"),
    "replayed": ("InStateSeqError",),
    "unauthentic": ("InStateProtoError",),
    "unknown_spi": ("InNoStates", "InStateInvalid"),
    # A mismatch is something other than VXLAN inside ESP, or ESP outside UDP.
    "malformed": ("InHdrError", "InStateModeError", "InStateMismatch", "InNoPols"),
    "unkeyed": ("OutPolBlock", "OutNoStates", "OutStateInvalid"),
    "unsent": (
        "OutError",
        "OutBundleGenError",
        "OutStateProtoError",
        "OutStateModeError",
        "OutStateSeqError",
    ),
}


class KernelBackend:
    datapath = Datapath.KERNEL

    def __init__(self, run_dir: Path) -> None:
        self._run_dir = run_dir
        # One thread does all that blocks. Changes thus keep their order, and cancelling cuts none short.
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="xfrm")
        self._tunnels = Tunnels()
        self._clamp = Clamp()
        self._lsis: Mapping[int, IPv4Address] = {}
        self._loan: kernel_socket.Loan | None = None
        self._strays: StrayWatch | None = None
        self._flushes: Flushes | None = None
        self._warned_of_ipv6 = False
        self._holder_died = asyncio.Event()
        self._unmarked = 0
        self._unsent = 0

    async def attach(self, on_hip: HipReceiver, on_stray: StrayReceiver) -> None:
        await self._do("block cleartext and read the SAs", self._adopt)
        surviving = self._loan.esp if self._loan else {}
        loan = await self._do("open the ESP socket", lambda: kernel_socket.borrow(self._run_dir, surviving))
        self._return_loan()
        self._loan = loan
        self._holder_died.clear()
        loop = asyncio.get_running_loop()
        for esp in loan.esp.values():
            loop.add_reader(esp, self._receive, esp, on_hip)
        loop.add_reader(loan.holder, self._notice_death, loan)
        mappings = await self._do("listen for peers that move", Mappings)
        self._stop_watching()
        self._strays = StrayWatch(mappings, on_stray)
        self._flushes = await self._do("listen for flushes", Flushes)
        loop.add_reader(self._flushes, self._notice_flush, self._flushes)

    async def lost(self) -> None:
        await self._holder_died.wait()

    async def detach(self) -> None:
        self._return_loan()
        self._stop_watching()
        await self._do("close the netlink socket", self._tunnels.close)

    async def set_peers(self, local_lsi: IPv4Address, peers: Sequence[Peer]) -> None:
        await self._do("set up the peers", lambda: self._tunnels.set_peers(local_lsi, peers))
        self._lsis = {peer.number: peer.lsi for peer in peers}

    def port(self, peer: Peer) -> PeerPort:
        options = {
            "remote_ip": str(peer.lsi),
            # After a reboot Open vSwitch has its ports before the kernel has policies. The LSI is assigned
            # after the policies, so a port that is tied to it neither sends nor receives until then.
            "local_ip": str(self._tunnels.local_lsi),
            "dst_port": str(VXLAN_PORT),
            "key": "flow",
            # With DF, the kernel drops full-size frames instead of fragmenting the ESP around them.
            "df_default": "false",
            "csum": "false",
        }
        return PeerPort(port_name(peer), "vxlan", options)

    def send_hip(self, packet: bytes, to: Endpoint, *, whole: bool = False) -> None:
        if self._loan is None:
            return
        if (esp := self._loan.esp.get(to.address.version)) is None:
            self._unsent += 1
            if not self._warned_of_ipv6:
                self._warned_of_ipv6 = True
                _log.warning("cannot reach %s: %s", to, self._why_no_ipv6())
            return
        try:
            kernel_socket.forbid_fragments(esp, whole)
            esp.sendto(_HIP_MARKER + packet, (str(to.address), to.port))
        except OSError:
            self._unsent += 1

    async def avoid_fragments(self, limits: Mapping[int, int]) -> None:
        by_lsi = {self._lsis[peer]: limit for peer, limit in limits.items() if peer in self._lsis}
        try:
            # Not in the one thread, where a key would have to wait for it.
            await asyncio.to_thread(self._clamp.keep_to, by_lsi)
        except BackendError as error:
            raise BackendError(
                f"TCP that is tagged, lacks DF or is IPv6 may stall on paths that lose fragments: {error}"
            ) from None

    async def oversize(self) -> Mapping[int, Oversize]:
        return {}

    async def install_inbound(self, peer: int, sa: SecurityAssociation, remote: Endpoint) -> None:
        what = f"install inbound SA {sa.spi:#x} from switch {peer} at {remote}"
        await self._install(what, peer, Direction.IN, sa, remote)

    async def install_outbound(self, peer: int, sa: SecurityAssociation, remote: Endpoint) -> None:
        what = f"install outbound SA {sa.spi:#x} to switch {peer} at {remote}"
        await self._install(what, peer, Direction.OUT, sa, remote)

    async def remove_inbound(self, peer: int, spi: int) -> None:
        await self._do(
            f"remove SA {spi:#x} from switch {peer}", lambda: self._tunnels.remove_inbound(peer, spi)
        )

    async def remove_all(self, peer: int) -> None:
        await self._do(f"remove the SAs of switch {peer}", lambda: self._tunnels.remove_all(peer))

    async def audit(self) -> Collection[Tampering]:
        return await self._do("check the SAs and policies", self._tunnels.audit)

    async def sas(self) -> Sequence[InstalledSa]:
        return await self._do("read the SAs", self._tunnels.installed)

    async def drops(self) -> DropCounters:
        drops = await self._do("read the drop counters", self._kernel_drops)
        return replace(drops, malformed=drops.malformed + self._unmarked, unsent=drops.unsent + self._unsent)

    async def _install(
        self, what: str, peer: int, direction: Direction, sa: SecurityAssociation, remote: Endpoint
    ) -> None:
        if self._loan is not None and remote.address.version not in self._loan.esp:
            raise BackendError(f"could not {what}: {self._why_no_ipv6()}")
        await self._do(what, lambda: self._tunnels.install(peer, direction, sa, remote))

    def _why_no_ipv6(self) -> str:
        return kernel_socket.ipv6_obstacle() or (
            "the holder of the ESP socket started without IPv6; "
            f"end the process in {self._run_dir / kernel_socket.PID_FILE}, and the agent will start another"
        )

    async def _do(self, what: str, work: Callable[[], _T]) -> _T:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)
        except (OSError, HipError) as error:
            raise BackendError(f"could not {what}: {error}") from None

    def _adopt(self) -> None:
        self._tunnels.adopt()
        if (finding := policy_finding()).remedy:
            raise BackendError(f"{finding.check} are {finding.detail}; run: {finding.remedy}")

    def _kernel_drops(self) -> DropCounters:
        if (counts := statistics()) is None:
            usage = self._tunnels.usage().values()
            return DropCounters(
                replayed=sum(sa.replayed for sa in usage), unauthentic=sum(sa.unauthentic for sa in usage)
            )
        totals = {
            drop: sum(counts[f"Xfrm{name}"] for name in names) for drop, names in _DROP_STATISTICS.items()
        }
        return DropCounters(**totals)

    def _receive(self, esp: socket.socket, on_hip: HipReceiver) -> None:
        with contextlib.suppress(BlockingIOError):
            for _ in range(_BURST):
                datagram, (address, port, *_) = esp.recvfrom(65535)
                if datagram.startswith(_HIP_MARKER) and len(datagram) > len(_HIP_MARKER):
                    on_hip(datagram[len(_HIP_MARKER) :], Endpoint(ip_address(address), port))
                else:
                    self._unmarked += 1

    def _notice_death(self, loan: kernel_socket.Loan) -> None:
        """Our copies of the sockets stay open, so ESP and HIP go on until `attach` finds a new holder."""
        asyncio.get_running_loop().remove_reader(loan.holder)
        self._holder_died.set()

    def _notice_flush(self, flushes: Flushes) -> None:
        """Bare VXLAN may now come in, which cannot wait. Should this fail, the next audit says why."""
        if flushes.has_happened():
            self._thread.submit(self._tunnels.put_right)

    def _stop_watching(self) -> None:
        if self._flushes is not None:
            asyncio.get_running_loop().remove_reader(self._flushes)
            self._flushes.close()
            self._flushes = None
        if self._strays is not None:
            self._strays.close()
            self._strays = None

    def _return_loan(self) -> None:
        if self._loan is not None:
            loop = asyncio.get_running_loop()
            for lent in (*self._loan.esp.values(), self._loan.holder):
                loop.remove_reader(lent)
            self._loan.close()
            self._loan = None
