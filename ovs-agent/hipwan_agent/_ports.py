"""Making the bridge's ports, and the back end's peers, match the wiring."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import replace

from hipwan_agent import _links
from hipwan_agent._backends.interface import Backend, Peer
from hipwan_agent._home import Home
from hipwan_agent._ovs import bridge
from hipwan_agent._ovs.bridge import Attached, Attachment
from hipwan_agent._ovs.buffers import enlarge_buffers
from hipwan_channel import BFD_MAC, Datapath, PortFault, Tunnel, Wiring

_log = logging.getLogger(__name__)

# A dead tunnel is noticed within 3 s.
_BFD_TIMING = {"min_tx": "500", "min_rx": "500", "mult": "6"}


class Ports:
    def __init__(self, home: Home, backend: Backend) -> None:
        self.wiring = home.wiring()
        self.faults: tuple[PortFault, ...] = ()
        self._home = home
        self._backend = backend
        self._lock = asyncio.Lock()
        self._warned_of_buffers = False

    @property
    def tunnels(self) -> tuple[Tunnel, ...]:
        return self.wiring.tunnels if self.wiring else ()

    def port_of(self, tunnel: Tunnel) -> str:
        return self._backend.port(Peer(tunnel.number, tunnel.lsi)).name

    async def rewire(self, wiring: Wiring) -> None:
        async with self._lock:
            # SAs are held by number, so one that now stands for another identity must not inherit them.
            known = {(tunnel.number, tunnel.hit) for tunnel in self.tunnels}
            strangers = {
                tunnel.number for tunnel in wiring.tunnels if (tunnel.number, tunnel.hit) not in known
            }
            for number in strangers & {sa.peer for sa in await self._backend.sas()}:
                await self._backend.remove_all(number)
            self.wiring = wiring
            await self._match(wiring)

    async def repair(self) -> None:
        """Put right what has changed behind the agent's back, and pick up interfaces that have appeared."""
        async with self._lock:
            if self.wiring:
                await self._match(self.wiring)

    async def _match(self, wiring: Wiring) -> None:
        await self._backend.set_peers(wiring.lsi, [Peer(t.number, t.lsi) for t in wiring.tunnels])
        present, links = await bridge.attached(), await asyncio.to_thread(_links.survey)
        objections = {
            p.interface: why for p in wiring.ports if (why := _objection(p.interface, present, links))
        }
        lan = [port for port in wiring.ports if port.interface not in objections]
        for port in lan:
            _links.silence(port.interface)
            if not links[port.interface].up:
                await asyncio.to_thread(_links.bring_up, links[port.interface])

        wanted = [Attachment(port.interface, port.ofport) for port in lan]
        wanted += [self._tunnel_port(wiring, tunnel) for tunnel in wiring.tunnels]
        if await bridge.attach_exactly(wanted, present):
            present = await bridge.attached()
        if self._backend.datapath is Datapath.USERSPACE:
            self._enlarge_buffers(present)
        faults = sorted({**objections, **present.errors}.items())
        self.faults = tuple(PortFault(interface=name, cause=cause) for name, cause in faults)

        # At boot the WAN has no address yet to give it away, so a port refused for having one is not saved.
        safe = tuple(p for p in wiring.ports if p in lan or p.interface not in links)
        try:
            await asyncio.to_thread(self._home.save_wiring, replace(wiring, ports=safe))
        except OSError as error:
            _log.warning("cannot save the wiring, so a restart will need the controller: %s", error)

    def _tunnel_port(self, wiring: Wiring, tunnel: Tunnel) -> Attachment:
        port = self._backend.port(Peer(tunnel.number, tunnel.lsi))
        bfd = {
            "enable": "true",
            "bfd_src_ip": str(wiring.lsi),
            "bfd_dst_ip": str(tunnel.lsi),
            "bfd_local_dst_mac": BFD_MAC,
            "bfd_remote_dst_mac": BFD_MAC,
        }
        return Attachment(port.name, tunnel.ofport, port.type, dict(port.options), bfd | _BFD_TIMING)

    def _enlarge_buffers(self, present: Attached) -> None:
        try:
            enlarge_buffers(present.own)
        except (OSError, ValueError) as error:
            if not self._warned_of_buffers:
                _log.warning("TCP will be slow until net.core.rmem_default is 4194304 or more: %s", error)
            self._warned_of_buffers = True


def _objection(interface: str, present: Attached, links: Mapping[str, _links.Link]) -> str | None:
    """Why an interface must not be bridged. Bridging the WAN would cut the switch off and leak cleartext."""
    if interface not in links:
        return f"there is no such interface; this switch has {', '.join(_candidates(links)) or 'none free'}"
    if interface in present.foreign:
        return f"it belongs to {present.foreign[interface]}"
    # A port that is in service stays in service, whatever address something else then puts on it.
    return None if interface in present.own else links[interface].in_use


def _candidates(links: Mapping[str, _links.Link]) -> list[str]:
    ours = ("hipwan", "ovs-")
    return sorted(n for n, link in links.items() if not (link.in_use or n == "lo" or n.startswith(ours)))
