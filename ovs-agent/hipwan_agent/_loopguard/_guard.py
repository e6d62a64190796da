"""All the gates of one switch, on one clock."""

from collections import Counter
from collections.abc import Collection, Sequence

from hipwan_agent._loopguard._complaints import complaints
from hipwan_agent._loopguard._election import State
from hipwan_agent._loopguard._frames import destination
from hipwan_agent._loopguard._keeper import Keeper
from hipwan_agent._loopguard._uplinks import Uplinks
from hipwan_channel import Complaint, Gate, slow_path_address

ROUND = 0.5
STALL = 0.5
"""A round that is later than this shows that the agent has not been running."""
TICK = 0.05
"""Between rounds, only the gates that are busy are attended to, and this often."""
HANDOVER_FRAMES_PER_TICK = 15
"""For each port, however many gates it has."""


class LoopGuard:
    """Decides which gates are open.

    After each call, make the flows match `open_gates()` and only then send `take_frames()`: a neighbour
    opens on our word that we have closed. Call `expire` at `deadline()`.
    """

    def __init__(self, switch: str, number: int) -> None:
        self._switch = switch
        self._number = number
        self._keepers: dict[bytes, Keeper] = {}
        """By slow path address."""
        self._carrier: frozenset[int] | None = None
        self._uplinks = Uplinks()
        self._next_round = float("-inf")
        self._next_tick = float("-inf")
        self._busy: dict[Keeper, None] = {}
        self._open: set[Keeper] = set()
        self._open_gates: frozenset[tuple[int, int]] | None = None
        self._yielded: dict[Keeper, None] = {}
        self._frames: list[bytes] = []

    def set_gates(
        self, gates: Sequence[Gate], now: float, already_open: Collection[tuple[int, int]] = ()
    ) -> None:
        """A gate keeps its state while its domain, port and VLAN stay the same.

        A new one that is in `already_open`, as (domain, ofport), begins open instead of listening.
        """
        self._notice_stall(now)
        wanted = {slow_path_address(gate.ofport, gate.vlan): gate for gate in gates}
        # A gate that has moved to another VLAN is open in the flows, but knows nothing of its new LAN.
        adoptable = set(already_open) - self.open_gates()
        for address, keeper in list(self._keepers.items()):
            if address not in wanted or wanted[address].domain != keeper.gate.domain:
                self._remove(address)
        for address, gate in wanted.items():
            if address not in self._keepers:
                self._keepers[address] = self._create(gate, (gate.domain, gate.ofport) in adoptable, now)
            elif self._keepers[address].gate != gate:
                self._keepers[address].reconfigure(gate)
            else:
                continue
            self._attend(self._keepers[address], now)

    def set_carrier(self, ofports_with_carrier: Collection[int], now: float) -> None:
        """Until the first call, only the gates that were already open are taken to have carrier."""
        self._notice_stall(now)
        self._carrier = frozenset(ofports_with_carrier)
        for keeper in self._keepers.values():
            if keeper.has_carrier != (keeper.gate.ofport in self._carrier):
                keeper.set_carrier(not keeper.has_carrier, now)
                self._attend(keeper, now)

    def set_connected(self, domains: Collection[int], now: float) -> None:
        """Names the domains that have a live tunnel, or need none."""
        self._notice_stall(now)
        before = {keeper: self._is_connected(keeper, now) for keeper in self._keepers.values()}
        self._uplinks.report(domains, {keeper.gate.domain for keeper in before}, now)
        for keeper, connected in before.items():
            if connected != self._is_connected(keeper, now):
                self._attend(keeper, now)

    def receive(self, frame: bytes, now: float) -> None:
        """Takes any bytes at all from the slow path."""
        self._notice_stall(now)
        keeper = self._keepers.get(destination(frame))
        if keeper and keeper.has_carrier and keeper.receive(frame, now):
            self._attend(keeper, now)

    def expire(self, now: float) -> None:
        self._notice_stall(now)
        if now >= self._next_round:
            self._next_round = now + ROUND
            for keeper in self._keepers.values():
                keeper.count_round()
                self._attend(keeper, now)
        if self._busy and now >= self._next_tick:
            self._next_tick = now + TICK
            self._tick(now)

    def deadline(self) -> float | None:
        if not self._keepers:
            return None
        return min(self._next_round, self._next_tick) if self._busy else self._next_round

    def take_frames(self) -> list[bytes]:
        frames, self._frames = self._frames, []
        return frames

    def open_gates(self) -> frozenset[tuple[int, int]]:
        """As (domain, ofport)."""
        if self._open_gates is None:
            self._open_gates = frozenset((keeper.gate.domain, keeper.gate.ofport) for keeper in self._open)
        return self._open_gates

    def undecided(self) -> int:
        """How many gates have carrier and are still listening."""
        return sum(
            keeper.has_carrier and keeper.state is State.LISTENING for keeper in self._keepers.values()
        )

    def take_handovers(self) -> list[Gate]:
        """The gates that have yielded to a neighbour. Answer each with `hand_over`."""
        yielded, self._yielded = self._yielded, {}
        return [keeper.gate for keeper in yielded]

    def seconded(self) -> list[Gate]:
        """The open gates that have a standby. Call `hand_over` for each every SHARE_INTERVAL."""
        return [keeper.gate for keeper in self._open if keeper.successor()]

    def hand_over(
        self, gate: Gate, remote_macs: Sequence[bytes], now: float, local_macs: Collection[bytes] = ()
    ) -> None:
        """Has the gate's successor teach the LAN, once it is open, that these hosts are behind it."""
        self._notice_stall(now)
        keeper = self._keepers.get(slow_path_address(gate.ofport, gate.vlan))
        if keeper and keeper.gate.domain == gate.domain and keeper.has_carrier:
            keeper.bequeath(remote_macs, local_macs, now)
            self._attend(keeper, now)

    def complaints(self) -> tuple[Complaint, ...]:
        return complaints(self._keepers.values())

    def _create(self, gate: Gate, already_open: bool, now: float) -> Keeper:
        keeper = Keeper(self._switch, self._number, gate)
        if already_open:
            keeper.adopt()
            self._uplinks.presume(gate.domain, now)
        if self._carrier is not None:
            keeper.set_carrier(gate.ofport in self._carrier, now)
        return keeper

    def _remove(self, address: bytes) -> None:
        keeper = self._keepers.pop(address)
        self._busy.pop(keeper, None)
        self._yielded.pop(keeper, None)
        self._open.discard(keeper)
        self._open_gates = None

    def _is_connected(self, keeper: Keeper, now: float) -> bool:
        return self._uplinks.is_connected(keeper.gate.domain, now)

    def _notice_stall(self, now: float) -> None:
        if now > self._next_round + STALL:
            self._next_round = now
            for keeper in self._keepers.values():
                keeper.recover_from_stall(now)

    def _tick(self, now: float) -> None:
        sent: Counter[int] = Counter()
        for keeper in list(self._busy):
            frames = keeper.take_handover_frames(HANDOVER_FRAMES_PER_TICK - sent[keeper.gate.ofport], now)
            sent[keeper.gate.ofport] += len(frames)
            self._frames += frames
            self._attend(keeper, now)

    def _attend(self, keeper: Keeper, now: float) -> None:
        keeper.decide(self._is_connected(keeper, now), now)
        if (keeper.state is State.OPEN) != (keeper in self._open):
            self._open ^= {keeper}
            self._open_gates = None
            if keeper.state is State.STANDBY:
                self._yielded[keeper] = None
        if probe := keeper.take_probe(now):
            self._frames.append(probe)
        if not keeper.busy:
            self._busy.pop(keeper, None)
            return
        if not self._busy:
            self._next_tick = max(self._next_tick, now)
        self._busy[keeper] = None
