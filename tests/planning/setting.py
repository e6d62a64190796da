"""A random intent in simulated switches, and the failures to put it through."""

from random import Random

from hipwan_channel import Datapath
from hipwan_controller._firewall import permits
from hipwan_controller.intent import Role
from tests.planning.fabric import Fabric
from tests.planning.intents import planner_of
from tests.planning.random_intents import random_desired

FAILED_BACK = 6


class Setting:
    def __init__(self, seed, size=None, *, routed=False):
        self.random = random = Random(seed)
        self.desired = random_desired(random, size or random.randint(3, 12), routed=routed)
        self.intent = self.desired.intent
        self.planner = planner_of(self.desired)
        self.fabric = Fabric(self.planner, lambda _: random.choice(list(Datapath)))
        self.hubs = [name for name, switch in self.intent.switches.items() if switch.role is Role.HUB]
        self.pairs = []
        """Of the hosts that talk, each of which has a `lan`."""

    def some(self, things, most):
        return self.random.sample(things, min(len(things), most))

    def single_failures(self, most):
        """A hub or a spoke's path to one, which the switches repair alone."""
        talking = sorted({a.lan.switch for a, _ in self.pairs})
        paths = [(name, hub) for name in talking for hub in self.planner.topology.hubs.get(name, ())[:2]]
        failures = [{"dead": [hub]} for hub in self.some(self.hubs, most)]
        failures += [{"cut": [path]} for path in self.some(paths, most)]
        return self.some(failures, most)

    def parted(self, network, *switches):
        """Whether nothing could carry a frame between two switches after a single failure:

        - one of them has failed;
        - in a mesh, their own tunnel is cut, or denied by the firewall;
        - one's only hub in the core has failed or is cut from it: there is one hub, it asks for one, or the
          firewall leaves it one;
        - `Topology.shortfalls` reports one to be cut off.
        """
        ends = frozenset(switches)
        if ends & self.fabric.dead:
            return True
        if len(ends) == 1:
            return False
        if self.intent.networks[network].mesh:
            return ends in self.fabric.cut or not permits(self.desired, *ends)
        return any(map(self._stranded, ends))

    def _stranded(self, name):
        topology = self.planner.topology
        if any(switch == name and "cut off" in words for switch, words in topology.shortfalls):
            return True
        asked = self.intent.switches[name].hubs
        allowed = [
            hub
            for hub in topology.core
            if permits(self.desired, name, hub)
            and frozenset((name, hub)) not in self.planner.conditions.broken_paths
        ]
        # A drained hub is nobody's stand-in.
        spare = len(asked) != 1 and len(set(allowed) - self.desired.drained) > 1
        own = [hub for hub in topology.hubs.get(name, ()) if hub in topology.core]
        lost = [hub for hub in own if hub in self.fabric.dead or frozenset((name, hub)) in self.fabric.cut]
        return not spare and len(own) == 1 and lost == own

    def replan(self, broken=()):
        self.planner = planner_of(self.desired, broken=broken)
        self.fabric.apply(self.planner)

    def fail_at_random(self):
        links = [(link.initiator, link.responder) for link in self.planner.topology.links]
        share = self.random.choice([0.1, 0.3, 0.5])
        self.fabric.fail(
            dead=[hub for hub in self.hubs if self.random.random() < share / 2],
            cut=[link for link in links if self.random.random() < share],
            unplugged=[b.lan for _, b in self.some(self.pairs, self.random.randint(0, 2))],
            blocked=[b.lan for _, b in self.some(self.pairs, self.random.randint(0, 2))],
        )
