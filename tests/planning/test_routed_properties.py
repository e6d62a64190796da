"""Random intents with routed networks, run as compiled flows through failures.

Whatever has failed, a packet does not loop, and arrives once at most, at a port of its own network that
offers the longest prefix that holds its destination. After one failure it arrives at the best of those that
can be reached, unless `Setting.parted`.
"""

from ipaddress import ip_network
from itertools import combinations
from typing import NamedTuple

import pytest

from hipwan_channel import Errand
from hipwan_controller._pipeline.routed import routing
from hipwan_controller._pipeline.tables import PORT, Kind
from hipwan_controller.intent import Port
from tests.planning.fabric import Lan
from tests.planning.frames import BROADCAST, answer, mac, packet
from tests.planning.intents import planner_of
from tests.planning.random_intents import STATIC_PREFIXES, random_desired
from tests.planning.setting import FAILED_BACK, Setting

FAR_AWAY = [ip_network(prefix).broadcast_address - 77 for prefix in STATIC_PREFIXES if "/0" not in prefix]
FAR_AWAY += [ip_network(prefix)[9] for prefix in ("192.0.2.0/24", "3fff::/20")]


class Host(NamedTuple):
    """It is also the router for its port's static routes."""

    lan: Lan
    mac: int
    network: str
    port: Port

    def address(self, version):
        return self.port.gateways[version == 6].ip + 1


class Trial(Setting):
    def __init__(self, seed, size=None):
        super().__init__(seed, size, routed=True)
        self.hosts = {
            network.name: [
                Host(Lan(port.switch, port.interface, port.vlan or 0), mac(number), network.name, port)
                for number, port in enumerate(network.ports, 1)
            ]
            for network in self.intent.networks.values()
            if network.routed
        }
        talkers = (self.some(hosts, 5) for hosts in self.hosts.values())
        self.pairs = [(a, b) for hosts in talkers for a in hosts for b in hosts if a != b]
        self.delivered = 0
        self.introduce()

    def introduce(self, switches=None):
        for host in (host for hosts in self.hosts.values() for host in hosts):
            for version in (4, 6) if switches is None or host.lan.switch in switches else ():
                journey = self.fabric.send(
                    host.lan, host.mac, BROADCAST, answer(host.address(version), host.mac)
                )
                assert not journey.hops, f"a broadcast has left its site: {journey.hops}"

    def offers(self, network, address):
        """The hosts through which an address is reached, the best first."""
        found = [
            (-prefix.prefixlen, preference, host)
            for host in self.hosts[network]
            for prefix, preference in (
                *((gateway.network, 0) for gateway in host.port.gateways),
                *((route.to, route.preference) for route in host.port.routes),
            )
            if address in prefix
        ]
        found.sort(key=lambda offer: offer[:2])
        return [host for length, _, host in found if length == found[0][0]]

    def packets(self, count):
        for a, b in self.some(self.pairs, count):
            yield a, self.random.choice([b.address(4), b.address(6), self.random.choice(FAR_AWAY)])

    def send(self, host, address):
        """Check what must hold under any failure."""
        journey = self.fabric.route(host.lan, host.mac, packet(host.address(address.version), address))
        offers = {offer.lan: offer for offer in self.offers(host.network, address)}
        assert len(journey.arrivals) + len(journey.errands) <= 1, f"duplicate: {journey}"
        for lan, frame in journey.arrivals:
            assert lan in offers, f"leak from {host.lan} to {address} at {lan}: {journey.hops}"
            assert frame.dst == offers[lan].mac
            assert frame.headers["nw_ttl"] == 64 - 1 - bool(journey.hops)
        if not offers:
            assert len(journey.hops) <= 1, f"a packet with no route has bounced: {journey.hops}"
        return journey

    def expect_delivery(self, count, most_hops=None):
        for host, address in self.packets(count):
            journey, offers = self.send(host, address), self.offers(host.network, address)
            for offer in offers:
                if offer.lan in journey.lans:
                    self.delivered += 1
                    assert not most_hops or offer != offers[0] or len(journey.hops) <= most_hops
                    break
                assert self.excused(host, offer), f"unreachable: {host.lan} to {offer.lan}: {journey}"
            if (
                not offers
                and not self.fabric.dead
                and not self.fabric.cut
                and not self.planner.topology.shortfalls
            ):
                assert [errand for _, errand in journey.errands] == [Errand.UNROUTABLE]

    def excused(self, a, b):
        if {a.lan[:2], b.lan[:2]} & self.fabric.unplugged or self.parted(
            a.network, a.lan.switch, b.lan.switch
        ):
            return True
        # A spoke leaves it to its hub to pick out what lies among other sites' prefixes.
        bridge = self.planner.bridge(a.lan.switch, self.fabric.switches[a.lan.switch].datapath)
        vague = any(not summary.exact for segment in bridge.routed for summary in segment.summaries)
        return vague and self._stranded(a.lan.switch)

    def recover(self):
        dead = self.fabric.dead
        self.fabric.fail()
        self.introduce(dead)
        self.fabric.wait(FAILED_BACK)


def single_failures(trial, rounds):
    failures = trial.single_failures(rounds)
    failures += [{"dead": [b.lan.switch]} for _, b in trial.some(trial.pairs, 1)]
    routers = [host for hosts in trial.hosts.values() for host in hosts if host.port.routes]
    failures += [{"unplugged": [host.lan]} for host in trial.some(routers, 2)]
    for failure in failures:
        trial.fabric.fail(**failure)
        trial.fabric.wait(trial.random.choice([0, 0.3]))
        trial.expect_delivery(15)
        trial.recover()
        trial.expect_delivery(5, most_hops=3)


def broken_path(trial):
    for path in trial.some(list(combinations(trial.hubs, 2)), 1):
        trial.fabric.fail(cut=[path])
        trial.replan([path])
        trial.fabric.wait(FAILED_BACK)
        trial.expect_delivery(15)
        trial.replan()
        trial.recover()


def any_failures(trial, rounds):
    for _ in range(rounds):
        trial.fail_at_random()
        for host, address in trial.packets(20):
            trial.send(host, address)
        trial.recover()
    trial.expect_delivery(15)


def mixed_revisions(trial):
    names = list(trial.intent.switches)
    for routed in (True, trial.random.random() < 0.7):
        following = planner_of(random_desired(trial.random, len(names), after=trial.desired, routed=routed))
        trial.fabric.apply(following, trial.some(names, len(names) // 3))
        for host, address in trial.packets(30):
            gateways = trial.fabric.switches[host.lan.switch].wiring.gateways
            for gateway in (g for g in gateways if (g.interface, g.vlan) == host.lan[1:]):
                source = gateway.addresses[address.version == 6].ip + 1
                trial.fabric.route(host.lan, host.mac, packet(source, address))
        trial.fail_at_random()


@pytest.mark.parametrize("seed", range(30))
def test_every_prefix_is_reached_by_its_best_port_after_any_single_failure(seed):
    trial = Trial(seed)
    trial.expect_delivery(30, most_hops=3)
    single_failures(trial, rounds=4)
    broken_path(trial)


@pytest.mark.parametrize("seed", range(100, 125))
def test_no_failures_and_no_mix_of_revisions_make_a_packet_loop(seed):
    trial = Trial(seed)
    any_failures(trial, rounds=5)
    mixed_revisions(trial)


@pytest.mark.parametrize(("seed", "size"), [(300, 50), (301, 200)])
def test_large_routed_networks_keep_the_same_promises(seed, size):
    trial = Trial(seed, size)
    single_failures(trial, rounds=2)
    any_failures(trial, rounds=2)
    mixed_revisions(trial)
    assert trial.delivered > 50


@pytest.mark.parametrize(
    ("detours", "complaint"),
    [
        ({Kind.UP: (Kind.ACROSS, PORT)}, "unreachable"),
        (dict.fromkeys((Kind.UP, Kind.ACROSS), (Kind.ACROSS, PORT)), "goes round"),
    ],
    ids=["no detour", "endless detours"],
)
def test_trials_notice_a_broken_rule(sabotage, detours, complaint):
    sabotage.setattr(routing, "_THROUGH_ANOTHER_HUB", detours)

    def run():
        for seed in range(40):
            single_failures(Trial(seed), rounds=4)

    with pytest.raises(AssertionError, match=complaint):
        run()
