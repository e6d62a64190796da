"""Making the bridge's ports, and the back end's peers, match the wiring."""

import asyncio
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from ipaddress import IPv4Address, IPv6Address

from hipwan_agent import _links
from hipwan_agent._backends.interface import Backend, Peer
from hipwan_agent._bridge_keeper import BridgeKeeper
from hipwan_agent._home import Home
from hipwan_agent._links import Link
from hipwan_agent._mtu.route import interface_towards
from hipwan_agent._ovs import bridge
from hipwan_agent._ovs.bridge import Attached, Attachment
from hipwan_agent._ovs.sockets import mend_sockets
from hipwan_channel import (
    BFD_MAC,
    MANAGEMENT_OFPORT,
    SLOW_PATH_OFPORT,
    Complaint,
    Datapath,
    PortFault,
    Tunnel,
    Wiring,
)

SLOW_PATH = "hipwan-slow"
# Left alone, it would follow the bridge's smallest. The netdev datapath takes a super-frame's segment size
# from it, so with a larger one a held super-frame could come back as one packet that no LAN carries.
_SLOW_PATH_MTU = 1500
MANAGEMENT = "hipwan-mgmt"
# What crosses a WAN of 1500 bytes in one piece.
_MANAGEMENT_MTU = 1400
_EAGER_PROBE_MS = 1000
# Some changes, such as a sysctl's, are announced by neither the kernel nor Open vSwitch.
_TRUSTED_FOR = 30.0


class Ports:
    def __init__(self, home: Home, backend: Backend, keeper: BridgeKeeper, hit: IPv6Address) -> None:
        self.wiring = home.wiring()
        self.faults: tuple[PortFault, ...] = ()
        self.complaints: tuple[Complaint, ...] = ()
        self.eager: Collection[IPv6Address] = ()
        """The peers whose slow probes are to be quick for now."""
        self.lifelines: dict[str, IPv4Address | IPv6Address] = {}
        """Addresses that the switch must go on reaching over its WAN, by what they are."""
        self._home = home
        self._backend = backend
        self._keeper = keeper
        self._management_mac = (b"\x02" + hit.packed[-5:]).hex(":")
        self._lock = asyncio.Lock()
        self._trusted_until = 0.0
        self._checked_lifelines: dict[str, IPv4Address | IPv6Address] = {}

    async def rewire(self, wiring: Wiring) -> None:
        async with self._lock:
            # SAs are held by number, so one that now stands for another identity must not inherit them.
            known = {(tunnel.number, tunnel.hit) for tunnel in self.wiring.tunnels} if self.wiring else set()
            if strangers := {t.number for t in wiring.tunnels if (t.number, t.hit) not in known}:
                for number in strangers & {sa.peer for sa in await self._backend.sas()}:
                    await self._backend.remove_all(number)
            self.wiring = wiring
            await self._match(wiring)

    def doubt(self) -> None:
        """Something has changed about the interfaces, or about what is wanted of them."""
        self._trusted_until = 0.0

    async def repair(self) -> None:
        """Put right what has changed behind the agent's back, and pick up interfaces that have appeared.

        Looking is most of what an idle switch would do, so it is left out while there is no cause.
        """
        async with self._lock:
            now = time.monotonic()
            has_cause = self.faults or self.complaints or self.lifelines != self._checked_lifelines
            if has_cause or now >= self._trusted_until:
                self._trusted_until, self._checked_lifelines = now + _TRUSTED_FOR, dict(self.lifelines)
                await (self._match(self.wiring) if self.wiring else self._keeper.mend_bridge())

    async def _match(self, wiring: Wiring) -> None:
        await self._keeper.mend_bridge()
        await self._backend.set_peers(wiring.lsi, [Peer(t.number, t.lsi) for t in wiring.tunnels])
        before, links = await bridge.attached(), await self._survey()
        named = [port.interface for port in wiring.ports]
        renamed = self._keeper.renamed(links)
        objections = {name: why for name in named if (why := _objection(name, before, links, renamed))}
        lan = [port for port in wiring.ports if port.interface not in objections]
        for port in lan:
            _links.silence(port.interface)

        wanted = [Attachment(port.interface, port.ofport) for port in lan]
        wanted += [self._tunnel_port(wiring, tunnel) for tunnel in wiring.tunnels]
        if wiring.gates or wiring.routes or wiring.tokens:
            wanted.append(Attachment(SLOW_PATH, SLOW_PATH_OFPORT, "internal", mtu=_SLOW_PATH_MTU))
        if wiring.management and (clash := self._clash(wiring.management, links)):
            objections[MANAGEMENT] = clash
        elif wiring.management:
            wanted.append(
                Attachment(
                    MANAGEMENT, MANAGEMENT_OFPORT, "internal", mac=self._management_mac, mtu=_MANAGEMENT_MTU
                )
            )

        present = before
        if await self._keeper.attach_exactly(wanted, before, links):
            present, links = await bridge.attached(), await self._survey()
        objections |= await asyncio.to_thread(_tend_interfaces, wiring, present, links)
        self._keeper.note_interfaces(named, present, links, failed=objections)
        unmended = self._mend_sockets([port.interface for port in lan], present)
        faults = sorted({**objections, **present.errors}.items())
        self.faults = tuple(PortFault(interface=name, cause=cause) for name, cause in faults)
        self.complaints = unmended + tuple(
            Complaint(kind="port", message=f"port {port.interface} is in use, but {link.in_use}; remove that")
            for port in lan
            if (link := links.get(port.interface)) and link.in_use
        )
        # At boot the WAN has no address yet to give it away, so what was refused is not saved.
        safe = tuple(p for p in wiring.ports if p in lan or p.interface not in links)
        management = None if MANAGEMENT in objections else wiring.management
        await asyncio.to_thread(self._home.save_wiring, replace(wiring, ports=safe, management=management))

    async def _survey(self) -> Mapping[str, Link]:
        # A WAN need have no default route, and over IPv6 no address of its own choosing either.
        ways = {index: what for what, ip in self.lifelines.items() if (index := interface_towards(ip))}
        return await asyncio.to_thread(_links.survey, ways)

    def _clash(self, address: _links.Address, links: Mapping[str, Link]) -> str | None:
        """Why a management address would lead the switch's own traffic astray, and so cut it off."""
        for name, link in links.items():
            for other in link.addresses if name != MANAGEMENT else ():
                if other.ip in address.network or address.ip in other.network:
                    return f"the management address {address} overlaps {other} on {name}"
        needed = [*self.lifelines.items(), *(("the DNS server", ip) for ip in _links.name_servers())]
        covered = (f"{what}, {ip}" for what, ip in needed if ip in address.network)
        return next((f"the management address {address} overlaps {what}" for what in covered), None)

    def _tunnel_port(self, wiring: Wiring, tunnel: Tunnel) -> Attachment:
        port = self._backend.port(Peer(tunnel.number, tunnel.lsi))
        interval = str(_EAGER_PROBE_MS if tunnel.hit in self.eager else tunnel.probe_ms)
        bfd = {
            "enable": "true",
            "bfd_src_ip": str(wiring.lsi),
            "bfd_dst_ip": str(tunnel.lsi),
            "bfd_local_dst_mac": BFD_MAC,
            "bfd_remote_dst_mac": BFD_MAC,
            "min_tx": interval,
            "min_rx": interval,
            "mult": str(tunnel.misses),
        }
        return Attachment(port.name, tunnel.ofport, port.type, dict(port.options), bfd)

    def _mend_sockets(self, lan_ports: Collection[str], present: Attached) -> tuple[Complaint, ...]:
        try:
            if self._backend.datapath is Datapath.USERSPACE:
                mend_sockets(lan_ports, present.own)
        except (OSError, ValueError) as error:
            message = (
                f"cannot reach Open vSwitch's sockets ({error}), so TCP is slow and a frame with two tags "
                "may change VLAN; the agent needs Linux 5.6 and CAP_SYS_PTRACE"
            )
            return (Complaint(kind="port", message=message),)
        return ()


def _tend_interfaces(wiring: Wiring, present: Attached, links: Mapping[str, Link]) -> dict[str, str]:
    """Return what went wrong, by interface. One that fails must not keep the others from their work."""
    faults = {}
    for name in present.own.keys() & links.keys():
        try:
            if name == SLOW_PATH:
                _links.silence(name)
            elif name == MANAGEMENT and wiring.management:
                _links.assign(name, links[name], wiring.management)
            if not links[name].up:
                _links.bring_up(links[name])
        except OSError as error:
            faults[name] = f"it cannot be set up: {error.strerror}"
    return faults


def _objection(
    interface: str, present: Attached, links: Mapping[str, Link], renamed: Mapping[str, str]
) -> str | None:
    """Why an interface must not be bridged. Bridging the WAN would cut the switch off and leak cleartext."""
    if interface in renamed:
        return f"it has been renamed to {renamed[interface]}; rename it back, or change the network file"
    if interface not in links:
        return f"there is no such interface; this switch has {', '.join(_candidates(links)) or 'none free'}"
    if interface in present.foreign:
        return f"it belongs to {present.foreign[interface]}"
    # A mere address is no reason to stop a port that is in service.
    return None if interface in present.own and not links[interface].is_uplink else links[interface].in_use


def _candidates(links: Mapping[str, Link]) -> list[str]:
    ours = ("hipwan", "ovs-")
    return sorted(n for n, link in links.items() if not (link.in_use or n == "lo" or n.startswith(ours)))
