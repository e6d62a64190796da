"""What one direction of one path carries, found by probing in the manner of RFC 8899. There is no I/O here.

Probes go in rounds. The last of a round is its witness, of a size that is known to pass. An answered probe
proves its size. An unanswered one counts against its size only if the witness was answered, and it takes
several such rounds to decide, and more for each witness that was lost. So neither loss nor a dead path is
taken for a narrow one.

A burst of probes would hold up BFD on a slow link, and be cut short by a policer. So they go one at a time,
and a small marker follows each, whose answer shows that the probe has left every queue.

    SIZING ──→ FRAGMENTS ──→ WATCHING ──→ SIZING, if the MTU has stopped passing or a byte more has begun to
       ↓ ↑                      ↓
      SILENT                 FRAGMENTS, if they have stopped passing
"""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, auto
from random import Random

from hipwan_agent._mtu.probes import NONCE_SIZE

FULL_SIZE = 1636
"""A path with this MTU carries a full tagged frame in one piece, with any cipher, IP version and back end."""
SMALLEST = 0
"""The size of a probe without padding."""

# PPPoE, and the least for IPv6.
_LIKELY = (1492, 1280)
_SPREAD = 3
_ROUNDS_TO_DECIDE, _MORE_FOR_A_LOSS, _MOST_ROUNDS_TO_DECIDE = 4, 2, 24
_ROUNDS_TO_GIVE_UP = 3
_THOROUGH_EVERY = 3
_LEAST_PATIENCE, _MOST_PATIENCE = 1.0, 5.0
# For answers that the witness's has overtaken.
_GRACE = 0.05
# Between two probes. It doubles when a live path loses a witness, as a policer would, and slowly shrinks.
_LEAST_GAP, _MOST_GAP = 0.03, 0.5
# A probe has left a link of 48 kbit/s by then, however far its marker has to go.
_MARKER_WAIT = 0.3
_FIRST_SILENCE = 2.0
_REMEMBERED_PROBES = 64


@dataclass(frozen=True)
class Pace:
    """In seconds."""

    busy: float
    """Between checks while the tunnel carries data."""
    idle: float
    silent: float
    """The most between tries while nothing is answered."""


@dataclass(frozen=True)
class Probe:
    nonce: bytes
    size: int
    """Of the IP packet."""
    whole: bool
    """It must not be fragmented."""


class _Phase(Enum):
    SIZING = auto()
    FRAGMENTS = auto()
    WATCHING = auto()
    SILENT = auto()


@dataclass
class _Round:
    probes: list[Probe]
    sent: int = 0
    sent_at: dict[Probe, float] = field(default_factory=dict)
    awaited: list[Probe] = field(default_factory=list)
    """The probe that was sent last, and its marker."""
    wait_ends: float = 0.0
    answered: set[Probe] = field(default_factory=set)


class Search:
    """Call `advance` at `deadline`, which any other call may move, and send what it returns in order."""

    def __init__(self, pace: Pace, random: Random, *, mtu: int | None, fragments_pass: bool | None) -> None:
        self.pace = pace
        self.mtu = mtu
        self.fragments_pass = fragments_pass
        """None also where no frame needs them."""
        self.verdicts = 0
        """How often sizing has come to an end."""
        self._random = random
        self._floor = self._top = 0
        self._phase = _Phase.SILENT
        self._round: _Round | None = None
        self._next = float("inf")
        self._patience = _LEAST_PATIENCE
        self._gap, self._gap_ends = _LEAST_GAP, 0.0
        self._silence = _FIRST_SILENCE
        self._checks = 0
        self._checked_at = 0.0
        self._sent: dict[bytes, Probe] = {}
        # The evidence of this phase.
        self._passed = 0
        self._reassembled = False
        self._missed: Counter[int] = Counter()
        self._lost = self._lost_in_a_row = 0

    @property
    def deadline(self) -> float:
        return max(self._gap_ends, self._round.wait_ends if self._round else self._next)

    def start(self, floor: int, ceiling: int, at: float) -> None:
        """Search between these sizes. What was found before holds until this has found otherwise."""
        self._top = min(ceiling, FULL_SIZE)
        self._floor = min(floor, self._top)
        self._patience, self._silence = _LEAST_PATIENCE, _FIRST_SILENCE
        self._enter(_Phase.SIZING, at)

    def note_data(self) -> None:
        if self._phase is _Phase.WATCHING:
            self._next = min(self._next, self._checked_at + self.pace.busy)

    def acknowledge(self, nonce: bytes, now: float) -> None:
        if (probe := self._sent.pop(nonce, None)) is None:
            return
        if probe.whole:
            self._passed = max(self._passed, probe.size)
        else:
            self.fragments_pass = self._reassembled = True
        if not (round_ := self._round) or probe not in round_.sent_at:
            self._patience = min(2 * self._patience, _MOST_PATIENCE)
            return
        round_.answered.add(probe)
        self._patience = min(max(_LEAST_PATIENCE, 3 * (now - round_.sent_at[probe])), _MOST_PATIENCE)
        if probe in round_.awaited:
            lacks_answers = probe is round_.probes[-1] and not round_.answered.issuperset(round_.probes)
            round_.wait_ends = now + (_GRACE if lacks_answers else 0)

    def advance(self, now: float) -> list[Probe]:
        """A new `mtu` must be in force before these are sent, since it sizes the fragments."""
        if (round_ := self._round) and round_.sent == len(round_.probes) and now >= self.deadline:
            self._round, self._next = None, now
            self._judge(round_, now)
        if now < self.deadline:
            return []
        round_ = self._round = self._round or _Round([self._probe(*each) for each in self._questions()])
        due = round_.awaited = [round_.probes[round_.sent]]
        round_.sent += 1
        if round_.sent < len(round_.probes):
            due.append(self._probe(SMALLEST, whole=True))
            round_.wait_ends = now + _MARKER_WAIT
        else:
            round_.wait_ends = now + self._patience
        round_.sent_at |= dict.fromkeys(due, now)
        # A size is not to fail for want of tokens, so its later chances come after longer gaps.
        self._gap_ends = now + min(self._gap * (1 + self._missed[self._passed + 1]), _MOST_GAP)
        self._sent |= {probe.nonce: probe for probe in due}
        while len(self._sent) > _REMEMBERED_PROBES:
            del self._sent[next(iter(self._sent))]
        return due

    def _probe(self, size: int, whole: bool) -> Probe:
        return Probe(self._random.randbytes(NONCE_SIZE), size, whole)

    def _enter(self, phase: _Phase, at: float) -> None:
        self._phase, self._round, self._next = phase, None, at
        self._sent.clear()
        self._missed.clear()
        self._passed = self._lost = self._lost_in_a_row = 0
        self._reassembled = False

    def _questions(self) -> list[tuple[int, bool]]:
        if self._phase is _Phase.SILENT:
            return [(SMALLEST, True)]
        if self._phase is _Phase.SIZING:
            return [(size, True) for size in (*self._sizes_to_try(), self._passed)]
        assert self.mtu
        in_fragments = [(FULL_SIZE, False)] if self.mtu < FULL_SIZE else []
        if self._phase is _Phase.FRAGMENTS:
            return [*in_fragments * (2 if self._missed else 1), (self.mtu, True)]
        wider = [(self.mtu + 1, True)] if self.mtu < self._top else []
        thorough = self._checks % _THOROUGH_EVERY == 0
        return [*(wider + in_fragments if thorough else []), (self.mtu, True)]

    def _sizes_to_try(self) -> list[int]:
        """The largest is tried in every round, since on most paths only loss can have kept it back."""
        if not self._missed:
            return [self._top]
        low = max(self._passed, self._floor - 1)
        high = min((size for size in self._missed if size > low), default=self._top)
        likely = {size for size in (self.mtu, *_LIKELY) if size and low < size < high}
        spread = {low + (high - low) * step // (_SPREAD + 1) for step in range(1, _SPREAD + 1)}
        return sorted({low + 1, *(likely or spread), self._top} - {low})

    def _judge(self, round_: _Round, now: float) -> None:
        if witnessed := round_.probes[-1] in round_.answered:
            self._lost_in_a_row = 0
            self._gap = max((0.99 if self._phase is _Phase.WATCHING else 0.93) * self._gap, _LEAST_GAP)
            self._missed.update({probe.size for probe in round_.probes if probe not in round_.answered})
        else:
            self._lost += 1
            self._lost_in_a_row += 1
            # One that is lost again and again has more likely stopped fitting.
            if self._phase is not _Phase.WATCHING and round_.answered and self._lost_in_a_row == 1:
                self._gap = min(2 * self._gap, _MOST_GAP)
        match self._phase:
            case _Phase.SILENT if witnessed:
                self._enter(_Phase.SIZING, now)
            case _Phase.SILENT:
                self._fall_silent(now)
            case _Phase.SIZING:
                self._judge_sizes(now)
            case _Phase.FRAGMENTS:
                self._judge_fragments(now)
            case _Phase.WATCHING:
                self._judge_check(now)

    def _is_refuted(self, size: int) -> bool:
        needed = min(_ROUNDS_TO_DECIDE + _MORE_FOR_A_LOSS * self._lost, _MOST_ROUNDS_TO_DECIDE)
        return self._missed[size] >= needed

    def _judge_sizes(self, now: float) -> None:
        if self._passed == self._top or self._is_refuted(self._passed + 1):
            self.mtu, self._silence = self._passed, _FIRST_SILENCE
            self.verdicts += 1
            if self.mtu < FULL_SIZE:
                self._enter(_Phase.FRAGMENTS, now)
            else:
                self.fragments_pass = None
                self._watch(now)
        elif self._lost_in_a_row >= _ROUNDS_TO_GIVE_UP and self._passed:
            self._enter(_Phase.SIZING, now)
        elif self._lost_in_a_row >= _ROUNDS_TO_GIVE_UP or (
            not self._passed and self._is_refuted(self._floor)
        ):
            self._fall_silent(now)

    def _judge_fragments(self, now: float) -> None:
        if self._reassembled or self._is_refuted(FULL_SIZE):
            self.fragments_pass = self._reassembled
            self._watch(now)
        elif self._lost_in_a_row >= _ROUNDS_TO_GIVE_UP:
            self._enter(_Phase.SIZING, now)

    def _judge_check(self, now: float) -> None:
        assert self.mtu
        if self._passed > self.mtu or self._lost_in_a_row > 1:
            self._enter(_Phase.SIZING, now)
        elif self._missed[FULL_SIZE] and self.fragments_pass and not self._reassembled:
            self._enter(_Phase.FRAGMENTS, now)
        elif not self._lost_in_a_row:
            self._watch(now)

    def _watch(self, now: float) -> None:
        # Tunnels that began together must not go on together.
        self._enter(_Phase.WATCHING, now + self.pace.idle * self._random.uniform(0.8, 1))
        self._checks += 1
        self._checked_at = now

    def _fall_silent(self, now: float) -> None:
        self._enter(_Phase.SILENT, now + self._silence)
        self._silence = min(2 * self._silence, self.pace.silent)
        self._patience = min(2 * self._patience, _MOST_PATIENCE)
