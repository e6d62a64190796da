"""The loop guard at work: its frames go through the slow path, and its decisions into the flows."""

import asyncio
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from hipwan_agent._drift import DriftLog
from hipwan_agent._loopguard import SHARE_INTERVAL, LoopGuard
from hipwan_agent._ovs import bridge, flows
from hipwan_agent._ports import SLOW_PATH
from hipwan_channel import PROBE_ETHERTYPE, Complaint, Gate, LocalTable, Wiring

_GateId = tuple[int, int]

_BURST = 64
_QUICKEST_SHARING = 1.0
# What the last open gate let in may still be on its way here, and would come out on its own LAN.
_IN_FLIGHT = 0.2
# A cached flow learns up to half a second late, and ages are rounded down.
_LEARNING_LAG = 2
_SO_RCVBUFFORCE = 33
_BUFFER = 2**21


class Guarding:
    def __init__(self, switch: str, on_change: Callable[[], None]) -> None:
        self._switch = switch
        self._on_change = on_change
        self._guard: LoopGuard | None = None
        self._number = 0
        self._gates: tuple[Gate, ...] = ()
        self._carrier: Collection[int] = ()
        self._written: frozenset[_GateId] = frozenset()
        self._opening: dict[_GateId, float] = {}
        """When each gate that the guard has opened may be opened in the flows."""
        self._just_opened: dict[_GateId, float] = {}
        self._doubtful: dict[_GateId, tuple[float, set[bytes]]] = {}
        """When each gate opened, and the hosts that were known by then."""
        self._unsorted: set[_GateId] = set()
        """Gates that are opening. Until they are in `_doubtful`, their own hosts would pass for remote."""
        self._gates_changed = asyncio.Event()
        self._watched = flows.cache_of_watched()
        self._read_in: object = ()
        """The life of the bridge in which the gates were last read."""
        self._turn = asyncio.Lock()
        self._wake = asyncio.Event()
        self._socket: socket.socket | None = None

    def update(self, wiring: Wiring, carrier: Collection[int], alive: Collection[int]) -> None:
        """`carrier` and `alive` are the LAN ports and the tunnels that work."""
        now, adopted = time.monotonic(), frozenset[_GateId]()
        if self._guard is None or self._number != wiring.number:
            self._guard, self._number, adopted = (
                LoopGuard(self._switch, wiring.number),
                wiring.number,
                self._written,
            )
        self._gates, self._carrier = wiring.gates, carrier
        self._guard.set_carrier(carrier, now)
        self._guard.set_gates(wiring.gates, now, adopted)
        connected = {
            g.domain for g in wiring.gates if not g.ways_out or any(way in alive for way in g.ways_out)
        }
        self._guard.set_connected(connected, now)
        self._wake.set()

    async def read_watched(self, drift: DriftLog) -> list[flows.Entry]:
        """Read the local flows, and if their gates are not ours, start over from them at the next `update`.

        Open vSwitch may have restarted and a neighbour taken over, so a gate is not simply reopened.
        """
        async with self._turn:
            life, watched = bridge.life(), await self._watched.read()
            if any(entry.table == LocalTable.ARRIVALS for entry in watched):
                # Their ages tell whether a MAC keeps moving.
                self._watched.forget()
            found = frozenset(
                (entry.domain, entry.port) for entry in watched if entry.table == LocalTable.GATES
            )
            if found != self._written:
                if self._read_in == bridge.life():
                    drift.note("the loop guard's flows were changed")
                self._guard, self._written = None, found
            self._read_in = life
        return watched

    def listen(self) -> None:
        """Follow the slow path's interface, which may be new."""
        if self._socket:
            with suppress(OSError):
                self._socket.bind((SLOW_PATH, PROBE_ETHERTYPE))

    @property
    def open_gates(self) -> Collection[_GateId]:
        """Those that are open in the flows, each a domain and a port."""
        return self._written

    def complaints(self) -> tuple[Complaint, ...]:
        return self._guard.complaints() if self._guard else ()

    def undecided(self) -> int:
        if self._guard is None:
            return len(self._gates)
        return self._guard.undecided() + len(self._guard.open_gates() - self._written)

    def blocked(self) -> tuple[str, ...]:
        shut = (
            g for g in self._gates if g.ofport in self._carrier and (g.domain, g.ofport) not in self._written
        )
        return tuple(f"{g.interface}{f' VLAN {g.vlan}' if g.vlan else ''} in {g.network}" for g in shut)

    async def work(self) -> NoReturn:
        with self._slow_path() as slow_path:
            while True:
                self._wake.clear()
                async with self._turn:
                    await self._step(slow_path)
                deadlines = [*self._opening.values(), self._guard.deadline() if self._guard else None]
                deadline = min((each for each in deadlines if each is not None), default=None)
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if deadline is None else deadline - time.monotonic()):
                        await self._wake.wait()

    async def hand_over(self) -> NoReturn:
        """Tell standbys, and those that gates have yielded to, which hosts the LAN looks for here."""
        pause = _QUICKEST_SHARING
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._gates_changed.wait()
            self._gates_changed.clear()
            guard, opened = self._guard, self._just_opened.copy()
            self._just_opened.clear()
            if guard and ((gates := guard.take_handovers() + guard.seconded()) or opened):
                started, heard = time.monotonic(), defaultdict(list)
                for entry in await flows.read_fresh():
                    heard[entry.domain].append(entry)
                for (domain, ofport), at in opened.items():
                    self._doubtful[domain, ofport] = at, {entry.mac for entry in heard[domain]}
                self._unsorted -= opened.keys() - self._opening.keys() - self._just_opened.keys()
                for gate in (g for g in gates if (g.domain, g.ofport) not in self._unsorted):
                    self._bequeath(guard, gate, heard[gate.domain])
                self._wake.set()
                # With many hosts this is work, and may take a twentieth of the time.
                pause = min(max(_QUICKEST_SHARING, 20 * (time.monotonic() - started)), SHARE_INTERVAL)

    def _bequeath(self, guard: LoopGuard, gate: Gate, heard: list[flows.Entry]) -> None:
        # While the gate was closed, the LAN's own hosts were heard through the tunnels too.
        now = time.monotonic()
        opened_at, doubtful = self._doubtful.get((gate.domain, gate.ofport), (now, set()))
        remote = [
            e.mac for e in heard if e.mac not in doubtful or e.since_learned + _LEARNING_LAG < now - opened_at
        ]
        guard.hand_over(gate, remote, now, {entry.mac for entry in heard if entry.port == gate.ofport})

    async def _step(self, slow_path: socket.socket) -> None:
        if (guard := self._guard) is None:
            self._opening = {}
            return
        # Whatever waited while the agent was busy must count before a neighbour is given up for dead.
        self._receive(slow_path)
        before, now = guard.undecided(), time.monotonic()
        guard.expire(now)
        frames, wanted = guard.take_frames(), guard.open_gates()
        waiting = {gate: self._opening.get(gate, now + _IN_FLIGHT) for gate in wanted - self._written}
        self._unsorted |= waiting.keys()
        self._opening = {gate: at for gate, at in waiting.items() if at > now}
        opening, closing = waiting.keys() - self._opening.keys(), self._written - wanted
        if opening or closing:
            await flows.set_gates(opening, closing)
            self._written = self._written - closing | opening
            self._just_opened |= dict.fromkeys(opening, now)
            self._gates_changed.set()
        for frame in frames:
            with suppress(OSError):
                slow_path.send(frame)
        if opening or closing or before != guard.undecided():
            self._on_change()

    @contextmanager
    def _slow_path(self) -> Iterator[socket.socket]:
        loop = asyncio.get_running_loop()
        with socket.socket(socket.AF_PACKET, socket.SOCK_RAW | socket.SOCK_NONBLOCK) as slow_path:
            slow_path.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _BUFFER)
            self._socket = slow_path
            self.listen()
            loop.add_reader(slow_path, self._receive, slow_path)
            try:
                yield slow_path
            finally:
                loop.remove_reader(slow_path)
                self._socket = None

    def _receive(self, slow_path: socket.socket) -> None:
        with suppress(OSError):
            for _ in range(_BURST):
                frame = slow_path.recv(2048)
                if self._guard:
                    self._guard.receive(frame, time.monotonic())
                    self._wake.set()
