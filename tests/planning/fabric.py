"""Simulated switches, joined by their tunnels, with a stepped clock. A frame crosses in no time."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from hipwan_channel import MANAGEMENT_OFPORT, SLOW_PATH_OFPORT, Datapath, Errand, LocalTable, errand_address
from hipwan_controller._pipeline.flows import TAGGED, SetField, flow, match
from hipwan_controller._pipeline.tables import ANSWER, DOMAIN, PORT, Kind
from tests.planning.frames import BROADCAST, IPV4, Frame, tag
from tests.planning.intents import planner_of
from tests.planning.simulator import Tables

_FOLLOWS_AFTER = _DEAF_FOR = 0.2
# Up, across, back, a detour and down, for each of a route's four targets.
_LONGEST_WAY = 20


class Lan(NamedTuple):
    """What one VLAN of one interface leads to."""

    switch: str
    interface: str = "lan0"
    vlan: int = 0


class Hop(NamedTuple):
    sender: str
    receiver: str
    kind: Kind


@dataclass
class Journey:
    arrivals: list[tuple[Lan, Frame]] = field(default_factory=list)
    hops: list[Hop] = field(default_factory=list)
    errands: list[tuple[str, Errand]] = field(default_factory=list)
    """What switches have handed to their agents."""

    @property
    def lans(self):
        return sorted(lan for lan, _ in self.arrivals)

    @property
    def sites(self):
        return [lan.switch for lan in self.lans]


def agents_flows(gates, chosen_hub, deaf):
    yes = SetField(ANSWER, 1)
    for domain, port in gates:
        yield flow("the gate is open", LocalTable.GATES, 0, match({DOMAIN: domain, PORT: port}), yes)
    if chosen_hub:
        yield flow("the agent's hub", LocalTable.CHOSEN_HUB, 0, match(), SetField(ANSWER, chosen_hub))
    if deaf:
        yield flow("the agent is failing back", LocalTable.DEAF, 0, match(), yes)


class Switch:
    """The tables, and the part that the agent plays in them."""

    def __init__(self, datapath):
        self.datapath = datapath
        self.tables = Tables()
        self._chosen = self._written = None
        self._deaf_until = self._changed = 0.0
        self._up_since = {}

    def take(self, plan):
        self.wiring = wiring = plan.wiring
        self.tables.load(plan.program)
        self.tunnels = {tunnel.peer: tunnel.ofport for tunnel in wiring.tunnels}
        self.peers = {ofport: peer for peer, ofport in self.tunnels.items()}
        self.ofports = {port.interface: port.ofport for port in wiring.ports}
        if wiring.management:
            self.ofports["management"] = MANAGEMENT_OFPORT
        self.interfaces = {ofport: interface for interface, ofport in self.ofports.items()}

    def sense(self, alive):
        now = self.tables.now
        up_since = {hub: self._up_since.get(hub, now) for hub in self.wiring.hubs if hub in alive}
        if up_since != self._up_since:
            self._changed = now
        self.tables.alive, self._up_since = alive, up_since

    def act(self, now, blocked):
        self.tables.now = now
        if self._chosen not in self.wiring.hubs or (
            self._chosen not in self._up_since and self._up_since and now >= self._changed + _FOLLOWS_AFTER
        ):
            self._chosen = next(iter(self._up_since), None)
        for hub, since in self._up_since.items() if self._chosen in self._up_since else ():
            if hub == self._chosen:
                break
            if now >= (due := since + self.wiring.hold_down_ms / 1000):
                self._chosen, self._deaf_until = hub, due + _DEAF_FOR
                break
        gates = [(gate.domain, gate.ofport) for gate in self.wiring.gates if gate.interface not in blocked]
        if (state := (gates, self._chosen, now < self._deaf_until)) != self._written:
            self._written = state
            self.tables.load_agents(agents_flows(*state))


class Fabric:
    def __init__(self, planner, datapath=Datapath.USERSPACE):
        """`datapath` is that of every switch, or a function that gives one for a name."""
        choose = datapath if callable(datapath) else lambda _: datapath
        self.switches = {name: Switch(choose(name)) for name in planner.desired.intent.switches}
        self.now = 0.0
        self.dead, self.cut, self.unplugged, self.blocked = set(), set(), set(), set()
        self.apply(planner)

    def apply(self, planner, only=None):
        for name in self.switches if only is None else only:
            self.switches[name].take(planner.plan(name, self.switches[name].datapath))
        self.wait(0)

    def fail(self, *, dead=(), cut=(), unplugged=(), blocked=()):
        """Replace the faults, all noticed at once: switches, pairs of them, and the interfaces of `Lan`s."""
        self.dead, self.cut = set(dead), set(map(frozenset, cut))
        self.unplugged, self.blocked = ({lan[:2] for lan in lans} for lans in (unplugged, blocked))
        for name in dead:
            self.switches[name].tables.forget()
        self.wait(0)

    def wait(self, seconds):
        self.now += seconds
        for name, switch in self.switches.items():
            tunnels = {ofport for peer, ofport in switch.tunnels.items() if self._joins(name, peer)}
            lans = {port for face, port in switch.ofports.items() if (name, face) not in self.unplugged}
            switch.sense(tunnels | lans)
            switch.act(self.now, {interface for owner, interface in self.blocked if owner == name})

    def send(self, lan, src, dst=BROADCAST, headers=IPV4, tags=None):
        tags = (tag(lan.vlan),) * bool(lan.vlan) if tags is None else tags
        port = self.switches[lan.switch].ofports[lan.interface]
        return self._carry(lan.switch, port, Frame(src, dst, headers, tags))

    def gateway(self, lan):
        gateways = self.switches[lan.switch].wiring.gateways
        return next(g for g in gateways if (g.interface, g.vlan) == (lan.interface, lan.vlan))

    def route(self, lan, src, headers):
        """Send a packet to the LAN's gateway."""
        return self.send(lan, src, int.from_bytes(self.gateway(lan).mac), headers)

    def from_agent(self, switch, errand, where, src, headers):
        frame = Frame(src, int.from_bytes(errand_address(errand, *where)), headers)
        return self._carry(switch, SLOW_PATH_OFPORT, frame)

    def inject(self, hop, network, frame):
        """Let a frame come out of a tunnel, whatever the flows at its far end would have done."""
        receiver = self.switches[hop.receiver]
        labelled = _with_label(receiver.datapath, frame, hop.kind << 13 | network)
        return self._carry(hop.receiver, receiver.tunnels[hop.sender], labelled)

    def _joins(self, a, b):
        wired = a in self.switches[b].tunnels
        return wired and a not in self.dead and b not in self.dead and frozenset((a, b)) not in self.cut

    def _carry(self, name, port, frame):
        journey, waiting = Journey(), deque([(name, port, frame, 0)] * (name not in self.dead))
        while waiting:
            name, port, frame, tunnels_crossed = waiting.popleft()
            if tunnels_crossed > _LONGEST_WAY or len(journey.hops) > 50 * len(self.switches):
                raise AssertionError(f"a frame goes round: {journey.hops[-_LONGEST_WAY:]}")
            switch = self.switches[name]
            for out, sent in switch.tables.receive(port, frame):
                if out == SLOW_PATH_OFPORT and sent.dst >> 40 == 2:
                    journey.errands.append((name, Errand(sent.dst >> 32 & 0xFF)))
                if out not in switch.tables.alive:
                    continue
                if peer := switch.peers.get(out):
                    bare, label = _without_label(switch.datapath, sent)
                    journey.hops.append(Hop(name, peer, Kind(label >> 13)))
                    far = self.switches[peer]
                    arriving = _with_label(far.datapath, bare, label)
                    waiting.append((peer, far.tunnels[name], arriving, tunnels_crossed + 1))
                else:
                    vlan = sent.tags[0] & 0xFFF if sent.tags else 0
                    journey.arrivals.append((Lan(name, switch.interfaces[out], vlan), sent))
        return journey


def fabric_of(text, datapath=Datapath.USERSPACE, **options):
    return Fabric(planner_of(text, **options), datapath)


def _with_label(datapath, frame, label):
    if datapath is Datapath.KERNEL:
        return frame._replace(tunnel_id=label)
    return frame._replace(tags=(label | TAGGED, *frame.tags))


def _without_label(datapath, frame):
    if datapath is Datapath.KERNEL:
        return frame._replace(tunnel_id=0), frame.tunnel_id
    return frame._replace(tags=frame.tags[1:]), frame.tags[0] & ~TAGGED
