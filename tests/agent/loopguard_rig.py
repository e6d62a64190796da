"""Loop guards on simulated LANs, under a stepped clock, with flows that outlive their agent."""

import heapq
import itertools
import random

from hipwan_agent._loopguard import LoopGuard
from hipwan_channel import Gate, slow_path_address, stamp

KEY = bytes(range(32))
DOMAIN = 7 << 12
LATENCY = 0.002
SOCKET_BUFFER = 64


def gate(ofport=1, **changes):
    fields = {"network": "plant", "domain": DOMAIN, "interface": f"eth{ofport}", "key": KEY}
    return Gate(ofport=ofport, **fields | changes)


class Switch:
    def __init__(self, world, name, number, gates):
        self.world, self.name, self.number = world, name, number
        self.lans = {}
        """The LAN of each (ofport, vlan)."""
        self.carrier = {each.ofport for each in gates}
        self.connected = True
        self.remote_macs = []
        self.flows = frozenset()
        self.guard = None
        self.backlog = None
        """While the agent is stalled, the frames that wait for it."""
        self.sent, self.handovers, self.changes = [], [], []
        self.configure(gates)

    @property
    def running(self):
        return self.guard is not None and self.backlog is None

    @property
    def is_open(self):
        return bool(self.flows)

    def configure(self, gates):
        self.gates = {(each.ofport, each.vlan): each for each in gates}
        self.call("set_gates", gates)

    def start(self):
        self.guard, self.backlog = LoopGuard(self.name, self.number), None
        self.call("set_gates", list(self.gates.values()), already_open=self.flows)
        self.set_carrier(self.carrier)
        self.set_connected(self.connected)

    def kill_agent(self):
        self.guard = self.backlog = None

    def power_off(self):
        self.kill_agent()
        self._install(frozenset())

    def stall(self):
        if self.running:
            self.backlog = []

    def resume(self):
        backlog, self.backlog = self.backlog or [], None
        for frame in backlog:
            self.call("receive", frame)
        self.set_carrier(self.carrier)
        self.set_connected(self.connected)

    def set_carrier(self, ofports):
        self.carrier = set(ofports)
        self.call("set_carrier", self.carrier)

    def set_connected(self, connected):
        self.connected = connected
        self.call("set_connected", {each.domain for each in self.gates.values() if connected})

    def complaints(self):
        return [complaint.message for complaint in self.guard.complaints()]

    def call(self, method, *arguments, **keywords):
        if not self.running:
            return
        getattr(self.guard, method)(*arguments, self.world.now, **keywords)
        self._install(self.guard.open_gates())
        for frame in self.guard.take_frames():
            self.sent.append((self.world.now, frame))
            self._transmit((int.from_bytes(frame[2:4]), int.from_bytes(frame[4:6])), frame, echo=False)
        for yielded in self.guard.take_handovers():
            self.handovers.append(yielded)
            self.call("hand_over", yielded, self.remote_macs)

    def arrive(self, place, frame, echo):
        ofport, _ = place
        if place not in self.gates or ofport not in self.carrier:
            return
        if not echo and (self.gates[place].domain, ofport) in self.flows:
            self._transmit(place, frame[:6] + stamp(self.number, ofport) + frame[12:], echo=True)
        frame = slow_path_address(*place) + frame[6:]
        if self.backlog is not None and len(self.backlog) < SOCKET_BUFFER:
            self.backlog.append(frame)
        self.call("receive", frame)

    def sent_since(self, start):
        return [frame for at, frame in self.sent if at >= start]

    def _transmit(self, place, frame, echo):
        if place[0] in self.carrier:
            self.world.broadcast(self.lans[place], frame, echo, sender=(self, place))

    def _install(self, flows):
        if flows != self.flows:
            self.flows = flows
            self.changes.append(self.world.now)
            if self.world.has_loop():
                self.world.loops.append(self.world.now)


class World:
    def __init__(self, seed=0):
        self.now = 100.0
        self.switches = []
        self.loops = []
        """The times at which a change of flows left two gates open on one LAN."""
        self.loss = 0.0
        self.taps = []
        """Each is called with the LAN and every frame that a switch sends on it, and drops it if true."""
        self._random = random.Random(seed)
        self._in_flight = []
        self._order = itertools.count()

    def add(self, name, *gates, lan="lan", connected=True):
        """Starts a switch. The gates of one domain are all put on one LAN."""
        switch = Switch(self, name, len(self.switches) + 1, gates or [gate()])
        switch.connected = connected
        self.switches.append(switch)
        self.plug(switch, lan)
        switch.start()
        return switch

    def plug(self, switch, lan):
        """Moves a switch without a loss of carrier, as a cable elsewhere in the LAN does."""
        switch.lans = {place: (lan, each.domain) for place, each in switch.gates.items()}

    def broadcast(self, lan, frame, echo=False, sender=None):
        if sender and any([tap(lan, frame) for tap in self.taps]):  # noqa: C419 - every tap must see it
            return
        for switch in self.switches:
            for place, its_lan in switch.lans.items():
                if its_lan == lan and (switch, place) != sender and self._random.random() >= self.loss:
                    arrival = self.now + LATENCY, next(self._order), switch, place, frame, echo
                    heapq.heappush(self._in_flight, arrival)

    def inject(self, frame, lan="lan"):
        self.broadcast((lan, DOMAIN), frame)

    def open_lans(self):
        """The LAN of each gate that forwards."""
        return [
            switch.lans[place]
            for switch in self.switches
            for place, each in switch.gates.items()
            if (each.domain, each.ofport) in switch.flows and each.ofport in switch.carrier
        ]

    def has_loop(self):
        lans = self.open_lans()
        return len(lans) != len(set(lans))

    def open_names(self):
        return [switch.name for switch in self.switches if switch.is_open]

    def run(self, seconds):
        self._run(self.now + seconds, lambda: False)

    def time_until(self, condition, limit=10):
        start = self.now
        self._run(start + limit, condition)
        assert condition(), f"not within {limit} s"
        return self.now - start

    def _run(self, end, condition):
        while not condition():
            timers = [(switch.guard.deadline(), switch) for switch in self.switches if switch.running]
            due, switch = min(
                (t for t in timers if t[0] is not None), key=lambda t: t[0], default=(end, None)
            )
            if self._in_flight and self._in_flight[0][0] <= min(due, end):
                self.now, _, receiver, *arrival = heapq.heappop(self._in_flight)
                receiver.arrive(*arrival)
            elif due < end:
                self.now = max(self.now, due)
                switch.call("expire")
            else:
                self.now = end
                return


def redundant_pair(world):
    """A settled pair, of which the first is preferred and open."""
    main = world.add("main", gate(group="hall", rank=0))
    world.run(0.13)
    spare = world.add("spare", gate(group="hall", rank=1))
    world.run(5)
    assert world.open_names() == ["main"]
    return main, spare
