"""The loop guard at work: its frames go through the slow path, and its decisions into the flows."""

import asyncio
import socket
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from hipwan_agent._loopguard import LoopGuard
from hipwan_agent._ovs import flows
from hipwan_agent._ports import SLOW_PATH
from hipwan_channel import PROBE_ETHERTYPE, Complaint, Gate, LocalTable, Wiring

_BURST = 64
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
        self._written: frozenset[tuple[int, int]] = frozenset()
        self._opened_at: dict[tuple[int, int], float] = {}
        self._turn = asyncio.Lock()
        self._wake = asyncio.Event()
        self._socket: socket.socket | None = None

    def update(self, wiring: Wiring, carrier: Collection[int], alive: Collection[int]) -> None:
        """`carrier` and `alive` are the LAN ports and the tunnels that work."""
        now, adopted = time.monotonic(), frozenset[tuple[int, int]]()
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

    async def read_watched(self) -> list[flows.Entry]:
        """Read the local flows, and if their gates are not ours, start over from them at the next `update`.

        Open vSwitch may have restarted and a neighbour taken over, so a gate is not simply reopened.
        """
        async with self._turn:
            watched = await flows.read_watched()
            found = frozenset(
                (entry.domain, entry.port) for entry in watched if entry.table == LocalTable.GATES
            )
            if found != self._written:
                self._guard, self._written = None, found
        return watched

    def listen(self) -> None:
        """Follow the slow path's interface, which may be new."""
        if self._socket:
            with suppress(OSError):
                self._socket.bind((SLOW_PATH, PROBE_ETHERTYPE))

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
                deadline = self._guard.deadline() if self._guard else None
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if deadline is None else deadline - time.monotonic()):
                        await self._wake.wait()

    async def _step(self, slow_path: socket.socket) -> None:
        if (guard := self._guard) is None:
            return
        # Whatever waited while the agent was busy must count before a neighbour is given up for dead.
        self._receive(slow_path)
        before = guard.undecided()
        guard.expire(time.monotonic())
        frames, wanted = guard.take_frames(), guard.open_gates()
        if changed := wanted != self._written:
            await flows.set_gates(wanted - self._written, self._written - wanted)
            self._opened_at |= dict.fromkeys(wanted - self._written, time.monotonic())
            self._written = wanted
        for frame in frames:
            with suppress(OSError):
                slow_path.send(frame)
        for gate in guard.take_handovers():
            guard.hand_over(gate, await self._hosts_brought_by(gate), time.monotonic())
        if changed or before != guard.undecided():
            self._on_change()

    async def _hosts_brought_by(self, gate: Gate) -> list[bytes]:
        """Those heard from elsewhere since the gate opened. Before that, the LAN's own hosts were too."""
        open_for = time.monotonic() - self._opened_at.pop((gate.domain, gate.ofport), float("-inf"))
        heard = await flows.read_fresh(gate.domain)
        here = {entry.mac for entry in heard if entry.port == gate.ofport}
        recent = {entry.mac for entry in heard if entry.since_learned + _LEARNING_LAG < open_for}
        return sorted(recent - here)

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
