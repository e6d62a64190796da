"""The search for a path's MTU, against a simulated path and a stepped clock."""

import heapq
from dataclasses import dataclass, field
from ipaddress import IPv6Address
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hipwan_agent._backends.mtu import payload_mtu
from hipwan_agent._mtu import probes
from hipwan_agent._mtu.losses import FULL_PAYLOAD
from hipwan_agent._mtu.search import FULL_SIZE, Pace, Probe, Search
from hipwan_channel import Datapath
from hipwan_hip import EspCipher, HipError, peek

USUAL = Pace(busy=5, idle=5, silent=60)
METERED = Pace(busy=30, idle=3600, silent=3600)
FLOOR = 576

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
mtus, seeds = st.integers(FLOOR, 1500), st.integers(0, 2**32)


@dataclass
class Way:
    """A path, and a search of it. `loss` strikes each packet, each fragment and each answer."""

    mtu: int
    fragments_pass: bool = True
    loss: float = 0
    round_trip: float = 0.02
    jitter: float = 0
    rate: float = float("inf")
    """Bytes a second through a token bucket, which holds `burst` bytes and lets `queue` more wait."""
    burst: int = 0
    queue: float = float("inf")
    longest_wait: float = 0
    ceiling: int = 1500
    pace: Pace = USUAL
    seed: int = 0
    now: float = 0
    sent: list[Probe] = field(default_factory=list)

    def __post_init__(self):
        self._random, self._answers, self._drained_at = Random(self.seed), [], 0
        self.search = Search(self.pace, Random(self.seed), mtu=None, fragments_pass=None)
        self.search.start(FLOOR, self.ceiling, 0)

    @property
    def found(self):
        return self.search.mtu, self.search.fragments_pass

    def run(self, seconds):
        """Return all that was believed meanwhile."""
        until, believed = self.now + seconds, {self.found}
        while (at := min([self.search.deadline, *(each[0] for each in self._answers[:1])])) <= until:
            self.now = max(self.now, at)
            if self._answers and self._answers[0][0] <= self.now:
                self.search.acknowledge(heapq.heappop(self._answers)[1], self.now)
            for probe in self.search.advance(self.now):
                self._send(probe)
            believed.add(self.found)
        self.now = until
        return believed

    def _send(self, probe):
        self.sent.append(probe)
        drained_at = max(self._drained_at, self.now) + max(probe.size, 88) / self.rate
        wait = max(0, drained_at - self.now - self.burst / self.rate)
        if wait > self.queue / self.rate:
            return
        self._drained_at, self.longest_wait = drained_at, max(self.longest_wait, wait)
        passes = probe.size <= self.mtu or (not probe.whole and self.fragments_pass)
        packets = 2 + (probe.size > self.mtu)
        if passes and all(self._random.random() >= self.loss for _ in range(packets)):
            arrival = self.now + wait + self.round_trip + self._random.uniform(0, self.jitter)
            heapq.heappush(self._answers, (arrival, probe.nonce))


@seeded
@given(mtus, st.booleans())
def test_mtu_is_found_to_the_byte_in_a_few_rounds(mtu, fragments_pass):
    way = Way(mtu, fragments_pass)
    assert way.run(3) <= {(None, None), (mtu, None), (mtu, fragments_pass)}
    assert way.found == (mtu, fragments_pass)
    assert sum(probe.size > 0 for probe in way.sent) <= 60


def test_path_as_wide_as_the_uplink_takes_one_round_and_another_for_fragments():
    way = Way(1500)
    way.run(0.2)
    assert (way.found, sum(probe.size > 0 for probe in way.sent)) == ((1500, True), 3)


@seeded
@given(st.integers(FLOOR, 9000), st.integers(1280, 9000))
def test_no_whole_probe_exceeds_the_uplink_or_what_a_full_frame_needs(mtu, ceiling):
    way = Way(mtu, ceiling=ceiling)
    way.run(60)
    assert max(probe.size for probe in way.sent if probe.whole) == min(ceiling, FULL_SIZE)
    assert way.search.mtu == min(mtu, ceiling, FULL_SIZE)
    assert (way.search.fragments_pass is None) == (way.search.mtu == FULL_SIZE)


@seeded
@given(mtus, st.floats(0, 0.1), seeds)
def test_loss_is_taken_neither_for_a_narrow_path_nor_for_a_filter(mtu, loss, seed):
    way = Way(mtu, loss=loss, jitter=0.04, seed=seed)
    assert way.run(600) <= {(None, None), (mtu, None), (mtu, True)}
    assert way.found == (mtu, True)


@seeded
@given(mtus, st.floats(0.1, 0.5), seeds)
def test_heavy_loss_never_leads_beyond_the_mtu_and_leaves_no_lasting_error(mtu, loss, seed):
    way = Way(mtu, fragments_pass=False, loss=loss, seed=seed)
    assert all((found or 0) <= mtu and not passing for found, passing in way.run(300))
    way.loss = 0
    way.run(90)
    assert way.found == (mtu, False)


@seeded
@given(mtus, st.booleans(), st.floats(0, 30), seeds)
def test_dead_path_changes_nothing(mtu, fragments_pass, dies_after, seed):
    way = Way(mtu, fragments_pass, seed=seed)
    way.run(3 + dies_after)
    way.loss = 1
    assert way.run(600) == {(mtu, fragments_pass)}
    way.loss = 0
    assert way.run(600) == {(mtu, fragments_pass)}


@seeded
@given(mtus, mtus, st.booleans(), st.booleans(), st.floats(0, 30), seeds)
def test_change_is_followed_even_in_the_middle_of_a_search(mtu, later, passing, passing_later, after, seed):
    way = Way(mtu, passing, seed=seed)
    way.run(after)
    way.mtu, way.fragments_pass = later, passing_later
    way.run(10)
    assert way.search.mtu <= later
    way.run(15)
    assert way.found == (later, passing_later)


@seeded
@given(mtus, st.floats(0.5, 4))
def test_slow_path_is_searched_too(mtu, round_trip):
    way = Way(mtu, round_trip=round_trip)
    assert way.run(120) <= {(None, None), (mtu, None), (mtu, True)}
    assert way.found == (mtu, True)


@seeded
@given(mtus, st.integers(6000, 100_000))
def test_slow_link_never_has_more_than_one_probe_in_its_queue(mtu, rate):
    way = Way(mtu, rate=rate)
    assert way.run(120) <= {(None, None), (mtu, None), (mtu, True)}
    assert way.found == (mtu, True)
    assert way.longest_wait < (FULL_SIZE + 300) / rate


@seeded
@given(mtus, st.booleans(), st.integers(8000, 125_000), st.integers(1800, 8000))
def test_path_behind_a_policer_is_found(mtu, fragments_pass, rate, burst):
    way = Way(mtu, fragments_pass, rate=rate, burst=burst, queue=0)
    assert all((found or 0) <= mtu for found, _ in way.run(120))
    assert way.run(600) == {(mtu, fragments_pass)}


def test_peer_that_never_answers_stays_unknown_and_gets_few_small_probes():
    way = Way(1500, loss=1)
    assert way.run(3600) == {(None, None)}
    assert len(way.sent) < 80
    assert sum(probe.size > 0 for probe in way.sent) == 3


def test_answer_counts_only_with_the_nonce_of_a_probe():
    way = Way(1280, fragments_pass=False)
    way.run(0.001)
    way.search.acknowledge(bytes(probes.NONCE_SIZE), way.now)
    assert 1500 not in dict(way.run(60))


@pytest.mark.parametrize("mtu", [1280, 1500])
def test_idle_metered_path_costs_little_and_data_brings_a_check(mtu):
    way = Way(mtu, pace=METERED)
    way.run(30 * 24 * 3600)
    assert sum(probe.size + 108 for probe in way.sent) < 2.2e6
    way.mtu = 1000
    way.search.note_data()
    way.run(METERED.busy + 5)
    assert way.search.mtu == 1000


def test_full_size_is_the_least_that_carries_a_full_frame_whatever_the_overhead():
    def least_payload(path):
        return min(
            payload_mtu(path, version=version, cipher=cipher, datapath=datapath)
            for version in (4, 6)
            for cipher in EspCipher
            for datapath in Datapath
        )

    assert least_payload(FULL_SIZE - 1) < FULL_PAYLOAD <= least_payload(FULL_SIZE)


@seeded
@given(
    st.integers(FLOOR, FULL_SIZE), st.sampled_from([(4, 20), (6, 40)]), st.binary(min_size=12, max_size=12)
)
def test_probe_has_its_size_to_the_byte_and_hip_takes_it_for_none_of_its_own(size, ip, nonce):
    probe = probes.Message(probes.Kind.PROBE, IPv6Address("2001:22::1"), IPv6Address("2001:22::2"), nonce)
    packet, answer = probe.padded(size, ip[0]), probe.acknowledgement().encode()
    assert ip[1] + 8 + 4 + len(packet) == size
    assert (probes.parse(packet), probes.parse(answer)) == (probe, probe.acknowledgement())
    assert len(answer) == len(probe.padded(0, ip[0]))
    assert probes.parse(answer[:-1]) is probes.parse(answer[:2] + b"\x01" + answer[3:]) is None
    for each in (packet, answer):
        with pytest.raises(HipError):
            peek(each)
