"""Path MTU discovery at work: probing each tunnel, answering peers, and putting the findings in force."""

import asyncio
import logging
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from ipaddress import IPv6Address
from random import SystemRandom
from typing import NoReturn

from hipwan_agent._backends.interface import Backend, BackendError, InstalledSa, OutdatedError
from hipwan_agent._mtu import losses, probes, route
from hipwan_agent._mtu.notes import Note, PathNotes
from hipwan_agent._mtu.path import Path, floor
from hipwan_agent._mtu.search import FULL_SIZE, Pace, Search
from hipwan_agent._routes import Address
from hipwan_agent._running_keys import RunningKeys
from hipwan_agent._tunnels import is_slow
from hipwan_channel import Complaint, PathReport, Tunnel
from hipwan_hip import Endpoint

_log = logging.getLogger(__name__)

_CHECK_INTERVAL = 5.0
# However many tunnels a hub has, it begins no more than this many checks, or searches, in a second.
_CHECKS_A_SECOND, _SEARCHES_A_SECOND = 50, 100
_METERED = Pace(busy=30.0, idle=3600.0, silent=3600.0)
_LONGEST_SILENCE = 60.0
_ROUTE_INTERVAL, _ROUTES_A_SECOND = 1.0, 100
_BACKEND_INTERVAL = 5.0
_RETRY = 60.0
# IPv4 renews an exception only in the second half of its life.
_RENEWAL = 0.6


class Discovery:
    def __init__(self, hit: IPv6Address, backend: Backend, notes: PathNotes) -> None:
        self._hit = hit
        self._backend = backend
        self._notes = notes
        self._random = SystemRandom()
        self._paths: dict[IPv6Address, Path] = {}
        self._timers: dict[Path, asyncio.TimerHandle] = {}
        self._due: asyncio.Queue[Path] = asyncio.Queue()
        self._next_search = 0.0
        self._routing = asyncio.Lock()
        self._renewals: dict[Address, float] = {}
        self._route_troubles: dict[Address, str] = {}
        self._backend_trouble: str | None = None
        self._routes_changed = asyncio.Event()
        self._findings_changed = asyncio.Event()

    def run(self, tasks: asyncio.TaskGroup) -> None:
        for work in (self._keep_probing(), self._keep_reviewing_routes(), self._keep_reviewing_backend()):
            tasks.create_task(work)

    def set_tunnels(self, tunnels: Collection[Tunnel]) -> None:
        interval = max(_CHECK_INTERVAL, len(tunnels) / _CHECKS_A_SECOND)
        usual = Pace(busy=interval, idle=interval, silent=_LONGEST_SILENCE)
        before, self._paths = self._paths, {}
        for tunnel in tunnels:
            pace = _METERED if is_slow(tunnel) else usual
            if (path := before.pop(tunnel.hit, None)) is None:
                note = self._notes.read(tunnel.number, tunnel.hit)
                search = Search(pace, self._random, mtu=note.mtu, fragments_pass=note.fragments_pass)
                path = Path(tunnel, search, self._backend.datapath, note)
            elif is_slow(path.tunnel) != is_slow(tunnel):
                self._search_again(path)
            path.tunnel, path.search.pace = tunnel, pace
            self._paths[tunnel.hit] = path
        for gone in before.values():
            gone.keys = None
            self._timers.pop(gone, None)

    def follow(self, keys: Mapping[IPv6Address, RunningKeys], alive: Collection[int]) -> None:
        """Search where a tunnel has new ends, or has come up. `alive` has OpenFlow ports."""
        for peer, path in self._paths.items():
            before, was_alive = path.keys, path.alive
            path.keys, path.alive = keys.get(peer), path.tunnel.ofport in alive
            if path.keys and (_ends(path.keys) != _ends(before) or (path.alive and not was_alive)):
                self._search_again(path)
                self._routes_changed.set()
                self._findings_changed.set()

    def note_usage(self, sas: Iterable[InstalledSa]) -> None:
        sent = {sa.peer: sa.bytes for sa in sas if not sa.inbound}
        for path in self._paths.values():
            path.note_sent(sent.get(path.tunnel.number, 0))
            self._schedule(path)

    def note_routes_changed(self) -> None:
        self._routes_changed.set()

    def take(self, packet: bytes, source: Endpoint) -> bool:
        """Return whether this is a probe or an answer to one, and so nobody else's business."""
        if (message := probes.parse(packet)) is None:
            return False
        if message.receiver == self._hit and (path := self._paths.get(message.sender)):
            if message.kind is probes.Kind.ACK:
                path.search.acknowledge(message.nonce, time.monotonic())
                self._schedule(path)
            elif path.may_answer(source, time.monotonic()):
                self._backend.send_hip(message.acknowledgement().encode(), source)
        return True

    def report(self, peer: IPv6Address) -> PathReport | None:
        return path.report() if (path := self._paths.get(peer)) else None

    def lost_frames(self, peer: IPv6Address) -> int | None:
        return path.lost_frames if (path := self._paths.get(peer)) else None

    def complaints(self) -> Iterable[Complaint]:
        lossy = [loss for path in self._paths.values() if path.alive and (loss := path.loss())]
        troubles = [*filter(None, [self._backend_trouble]), *self._route_troubles.values()]
        return losses.complaints(lossy, troubles, self._backend.datapath)

    def _search_again(self, path: Path) -> None:
        if (address := _address(path)) is None:
            return
        path.ceiling, path.route_mtu = route.ceiling_towards(address), route.mtu_towards(address)
        if path.ceiling:
            self._next_search = max(self._next_search + 1 / _SEARCHES_A_SECOND, time.monotonic())
            path.search.start(floor(address.version), path.ceiling, self._next_search)
            self._schedule(path)

    def _schedule(self, path: Path) -> None:
        """A timer that is too early does no harm, since the search then does nothing."""
        deadline, timer = path.search.deadline, self._timers.get(path)
        if deadline < (timer.when() if timer else float("inf")):
            if timer:
                timer.cancel()
            self._timers[path] = asyncio.get_running_loop().call_at(deadline, self._due.put_nowait, path)

    async def _keep_probing(self) -> NoReturn:
        while True:
            path = await self._due.get()
            self._timers.pop(path, None)
            if path.keys is None:
                continue
            to, due = path.keys.remote, path.search.advance(time.monotonic())
            if path.verdicts != path.search.verdicts:
                path.verdicts = path.search.verdicts
                await self._set_route(to.address, may_widen=True)
            for probe in due:
                message = probes.Message(probes.Kind.PROBE, self._hit, path.tunnel.hit, probe.nonce)
                self._backend.send_hip(message.padded(probe.size, to.address.version), to, whole=probe.whole)
            self._schedule(path)
            self._note(path)

    def _note(self, path: Path) -> None:
        note = Note(peer=path.tunnel.hit, mtu=path.search.mtu, fragments_pass=path.search.fragments_pass)
        if note != path.noted:
            if note.mtu != path.noted.mtu:
                _log.info("the path to %s has an MTU of %s", path.tunnel.peer, note.mtu)
            path.noted = note
            self._notes.write(path.tunnel.number, note)
            self._findings_changed.set()

    async def _set_route(self, address: Address, *, may_widen: bool) -> None:
        """Only a search may widen a route: a router's ICMP can know of a narrow link before the probes do."""
        async with self._routing:
            sharing = [path for path in self._paths.values() if _address(path) == address]
            wanted = min(filter(None, (path.mtu for path in sharing)), default=None)
            current, now = route.mtu_towards(address), time.monotonic()
            if not (wanted and current):
                return
            if wanted >= FULL_SIZE:
                wanted = route.ceiling_towards(address) or current
            is_due = now >= self._renewals.get(address, now)
            if current > wanted or (may_widen and current < wanted) or (current == wanted and is_due):
                try:
                    life = await asyncio.to_thread(route.set_mtu, address, wanted)
                    self._renewals[address] = now + _RENEWAL * life
                    self._notes.note_route(address, narrowed=life != float("inf"))
                except OSError as error:
                    _log.warning("cannot set the MTU of the route to %s: %s", address, error)
                    self._renewals[address] = now + _RETRY
                current = route.mtu_towards(address)
            self._route_troubles.pop(address, None)
            if current and current > wanted:
                self._route_troubles[address] = losses.unheeded(sharing[0].tunnel.peer, wanted)
            for path in sharing:
                path.route_mtu = current

    async def _keep_reviewing_routes(self) -> NoReturn:
        """A route that has changed by itself has lost its exception, leads elsewhere, or has heard ICMP."""
        while True:
            await self._rest(self._routes_changed, max(_ROUTE_INTERVAL, len(self._paths) / _ROUTES_A_SECOND))
            for path in list(self._paths.values()):
                if address := _address(path):
                    await self._review_route(path, address)
            addresses = set(map(_address, self._paths.values()))
            self._renewals = {at: due for at, due in self._renewals.items() if at in addresses}
            self._route_troubles = {at: text for at, text in self._route_troubles.items() if at in addresses}

    async def _review_route(self, path: Path, address: Address) -> None:
        if changed := not self._routing.locked() and route.mtu_towards(address) != path.route_mtu:
            self._search_again(path)
        # What the last agent found, or what held before a move, has no renewal yet.
        if changed or (path.mtu and time.monotonic() >= self._renewals.get(address, 0)):
            await self._set_route(address, may_widen=False)

    async def _keep_reviewing_backend(self) -> NoReturn:
        # Before the tunnels' keys are known, the back end would be told to undo the last agent's work.
        await self._findings_changed.wait()
        while True:
            await self._rest(self._findings_changed, _BACKEND_INTERVAL)
            await self._review_backend()

    async def _rest(self, news: asyncio.Event, seconds: float) -> None:
        # When many of a hub's tunnels change together, one review does for several.
        await asyncio.sleep(len(self._paths) / 1000)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await news.wait()
        news.clear()

    async def _review_backend(self) -> None:
        limits = {
            path.tunnel.number: loss.payload_mtu for path in self._paths.values() if (loss := path.loss())
        }
        oversize = await self._backend.oversize()
        for path in self._paths.values():
            path.note_oversize(oversize.get(path.tunnel.number))
        try:
            await self._backend.avoid_fragments(limits)
            self._backend_trouble = None
        except BackendError as error:
            self._backend_trouble = str(error) if limits or isinstance(error, OutdatedError) else None


def _ends(keys: RunningKeys | None) -> tuple[Address | None, Endpoint] | None:
    return (keys.local, keys.remote) if keys else None


def _address(path: Path) -> Address | None:
    return path.keys.remote.address if path.keys else None
