"""Random intents, run as compiled flows through failures.

Whatever has failed, a frame does not loop, arrives nowhere twice, does not come back to its LAN, and stays in
its network and VLAN. After one failure it also reaches every host, unless `Setting.parted`.
"""

from collections import Counter
from itertools import combinations

import pytest

from hipwan_controller._pipeline import arrival, forwarding, sending
from hipwan_controller._pipeline.tables import Kind, Mode, Side
from tests.planning.frames import BROADCAST, mac
from tests.planning.intents import planner_of
from tests.planning.random_intents import hosts_by_domain, random_desired
from tests.planning.setting import FAILED_BACK, Setting

NOBODY = mac(0xFFFF)
LOCK_OVER = 1.1
UNICAST_KINDS = {Kind.UP, Kind.ACROSS, Kind.DOWN}


class Trial(Setting):
    def __init__(self, seed, size=None):
        super().__init__(seed, size)
        self.domains = hosts_by_domain(self.intent)
        # A few hosts in each domain do the talking, so that what they teach the switches matters later.
        self.talkers = [self.some(hosts, 4) for hosts in self.domains.values()]
        self.pairs = [(a, b) for hosts in self.talkers for a in hosts for b in hosts if a != b]
        for hosts in self.talkers:
            for host in hosts:
                self.send(host, BROADCAST)

    def send(self, host, dst):
        """Check what must hold under any failure."""
        journey = self.fabric.send(host.lan, host.mac, dst)
        domain = {other.lan: other for other in self.domains[host.network, host.vlan]}
        for lan, copies in Counter(journey.lans).items():
            assert lan in domain, f"leak from {host} to {lan}: {journey.hops}"
            assert not self.isolated(host, domain[lan]), f"leak from {host} to isolated {lan}: {journey.hops}"
            assert lan != host.lan, f"back at its own LAN, from {host}: {journey.hops}"
            assert copies == 1, f"duplicate from {host} at {lan}: {journey.hops}"
        return journey

    def expect_delivery(self, pairs):
        for a, b in pairs:
            journey = self.send(a, b.mac)
            assert b.lan in journey.lans or self.excused(a, b), f"unreachable: {a} to {b}: {journey.hops}"

    def expect_broadcast(self):
        host = self.random.choice(self.random.choice(self.talkers))
        reached = set(self.send(host, BROADCAST).lans)
        for other in self.domains[host.network, host.vlan]:
            assert other == host or other.lan in reached or self.excused(host, other), f"unreachable: {other}"

    def isolated(self, a, b):
        ends = {a.lan.switch, b.lan.switch}
        return (
            self.intent.networks[a.network].isolate_spokes and len(ends) == 2 and ends.isdisjoint(self.hubs)
        )

    def excused(self, a, b):
        return self.isolated(a, b) or self.parted(a.network, a.lan.switch, b.lan.switch)

    def chatter(self, frames):
        for a, b in self.some(self.pairs, frames):
            yield a, self.random.choice([b.mac] * 6 + [BROADCAST, NOBODY])


def single_failures(trial, rounds):
    for failure in trial.single_failures(rounds):
        trial.fabric.fail(**failure)
        trial.fabric.wait(trial.random.choice([0, 0.3]))
        trial.expect_delivery(trial.some(trial.pairs, 10))
        trial.expect_broadcast()
        # A spoke that has fled to a hub outside the core stays there for its hold-down.
        unharmed = [pair for pair in trial.pairs if not trial.excused(*pair)]
        trial.fabric.wait(LOCK_OVER)
        trial.fabric.fail()
        trial.expect_delivery(trial.some(unharmed, 4))
        trial.fabric.wait(FAILED_BACK)
        trial.expect_delivery(trial.some(trial.pairs, 6))
        trial.fabric.wait(LOCK_OVER)


def broken_path(trial):
    for path in trial.some(list(combinations(trial.hubs, 2)), 1):
        trial.fabric.fail(cut=[path])
        for broken in ([path], []):
            trial.replan(broken)
            trial.fabric.wait(FAILED_BACK)
            trial.expect_delivery(trial.some(trial.pairs, 12))
            trial.expect_broadcast()
            trial.fabric.fail()


def any_failures(trial, rounds):
    for _ in range(rounds):
        trial.fail_at_random()
        trial.fabric.wait(trial.random.choice([0, 0.3, 5.1, FAILED_BACK]))
        for host, dst in trial.chatter(12):
            trial.send(host, dst)
        trial.fabric.wait(LOCK_OVER)
    trial.fabric.fail()
    trial.fabric.wait(FAILED_BACK)
    trial.expect_delivery(trial.some(trial.pairs, 12))


def mixed_revisions(trial):
    following = planner_of(random_desired(trial.random, len(trial.intent.switches), after=trial.desired))
    rerouted = planner_of(trial.desired, broken=trial.some(list(combinations(trial.hubs, 2)), 2))
    names = list(trial.intent.switches)
    trial.fabric.apply(trial.random.choice([following, rerouted]), trial.some(names, len(names) // 2))
    for _ in range(3):
        for host, dst in trial.chatter(12):
            if host.lan.interface in trial.fabric.switches[host.lan.switch].ofports:
                trial.fabric.send(host.lan, host.mac, dst)
        trial.fail_at_random()
        trial.fabric.wait(LOCK_OVER)


def known_unicast(trial):
    for a, b in trial.some(trial.pairs, 20):
        if not trial.excused(a, b):
            journey = trial.send(a, b.mac)
            assert journey.lans == [b.lan], f"flooded: {a} to {b}: {journey.hops}"
            assert len(journey.hops) <= 3
            assert {hop.kind for hop in journey.hops} <= UNICAST_KINDS


@pytest.mark.parametrize("seed", range(30))
def test_every_pair_talks_without_flooding_and_after_any_single_failure(seed):
    trial = Trial(seed)
    known_unicast(trial)
    single_failures(trial, rounds=4)
    broken_path(trial)


@pytest.mark.parametrize("seed", range(100, 130))
def test_no_failures_make_a_loop_a_duplicate_or_a_leak(seed):
    any_failures(Trial(seed), rounds=6)


@pytest.mark.parametrize("seed", range(200, 220))
def test_frames_do_not_loop_between_two_revisions(seed):
    mixed_revisions(Trial(seed))


@pytest.mark.parametrize(("seed", "size"), [(300, 50), (301, 200)])
def test_large_networks_keep_the_same_promises(seed, size):
    trial = Trial(seed, size)
    known_unicast(trial)
    single_failures(trial, rounds=2)
    broken_path(trial)
    any_failures(trial, rounds=2)
    mixed_revisions(trial)


@pytest.mark.parametrize(
    ("rules", "key", "broken", "complaint"),
    [
        (sending._ONWARD[Side.HUB], Side.HUB, Kind.ACROSS_FLOOD, "goes round"),
        (arrival._EXPECTED[Side.HUB], Kind.BOUNCE, Mode.UNICAST, "goes round|unreachable"),
        (forwarding._SENT_BACK_AS, Side.HUB, Kind.UP, "unreachable"),
        (sending._ONWARD[Side.ISOLATED], Side.HUB, Kind.ACROSS_FLOOD, "to isolated"),
    ],
    ids=["split horizon", "taking a bounce", "bouncing", "isolation"],
)
def test_trials_notice_a_broken_rule(sabotage, rules, key, broken, complaint):
    sabotage.setitem(rules, key, broken)

    def run():
        for seed in range(40):
            single_failures(Trial(seed), rounds=4)

    with pytest.raises(AssertionError, match=complaint):
        run()
