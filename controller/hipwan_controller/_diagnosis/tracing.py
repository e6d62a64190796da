"""Following one frame from switch to switch, and saying what became of it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

from hipwan_channel import (
    SLOW_PATH_OFPORT,
    SPOOFED_TABLE,
    AskState,
    AskTrace,
    Datapath,
    Errand,
    SwitchFacts,
    Traced,
    TracedFrame,
)
from hipwan_controller._diagnosis import causes
from hipwan_controller._diagnosis.ends import NoFrameError, Start, prepare
from hipwan_controller._diagnosis.finding import interface_of
from hipwan_controller._diagnosis.queries import PROTOCOLS, TraceQuery
from hipwan_controller._diagnosis.reports import Crossing, Hop, Outcome, Place, Trace
from hipwan_controller._diagnosis.switches import SilentError, Switches
from hipwan_controller._pipeline import tunnel_port
from hipwan_controller._state import TunnelState

_MOST_HOPS = 16
_IPV6_LEAST_MTU = 1280
_Verdict = tuple[Outcome, str]


def trace(switches: Switches, query: TraceQuery) -> Trace:
    try:
        start = prepare(switches, query)
    except NoFrameError as error:
        return Trace(outcome=error.outcome, sentence=str(error))
    except SilentError as error:
        return Trace(outcome=Outcome.UNKNOWN, sentence=f"cannot tell: {error}")
    walk = _Walk(switches, start, query.size)
    walk.run()
    outcome, sentence = next(walk.verdicts())
    return Trace(
        outcome=outcome,
        sentence=sentence,
        network=start.network.name,
        frame=start.words,
        source=start.source,
        destination=start.destination,
        hops=tuple(visit.hop for visit in walk.visits),
        notes=tuple(dict.fromkeys(walk.notes)),
    )


@dataclass(frozen=True)
class _Visit:
    hop: Hop
    errand: int | None
    """What the flows asked of the agent, if anything."""


class _Walk:
    def __init__(self, switches: Switches, start: Start, size: int | None) -> None:
        self.visits: list[_Visit] = []
        self.notes = list(start.notes)
        self._switches = switches
        self._start = start
        self._size = size
        self._facts: dict[str, SwitchFacts] = {}
        self._silent: dict[str, SilentError] = {}
        self._lost: list[tuple[str, str]] = []
        """The peer that each copy of the frame did not reach, and the sentence that says why."""

    def run(self) -> None:
        source = self._start.source
        waiting = deque([(source.switch, f"port {source.interface}", self._start.frame)])
        while waiting and len(self.visits) + len(self._silent) < _MOST_HOPS:
            name, entered, frame = waiting.popleft()
            try:
                onward = self._visit(name, entered, frame)
            except SilentError as error:
                self._silent[name] = error
                continue
            came_by = tunnel_port(self._switches.bridge(name).number)
            # Of a flood, the copies that may lead to the destination are enough, if its place is known.
            waiting += (
                (peer, f"the tunnel from {name}", replace(copy, ofport=came_by))
                for peer, copy in onward
                if len(onward) == 1 or self._may_lead_there(peer)
            )
        if waiting:
            self.notes.append(f"the frame was followed through {_MOST_HOPS} switches only")

    def _may_lead_there(self, peer: str) -> bool:
        goal = self._start.destination
        return goal is None or peer == goal.switch or peer in self._switches.planner.topology.core

    def _visit(self, name: str, entered: str, frame: TracedFrame) -> list[tuple[str, TracedFrame]]:
        if name not in self._facts:
            self._facts[name] = self._switches.ask(name, AskState(), SwitchFacts)
        traced = self._switches.ask(name, AskTrace(frame=frame), Traced)
        segments = self._switches.segments(name).values()
        lans = {lan.ofport: interface_of(lan) for segment in segments for lan in segment.lans}
        peers = {tunnel.ofport: tunnel.peer for segment in segments for tunnel in segment.tunnels}
        sent = [(peers[out.ofport], out) for out in traced.outputs if out.ofport in peers]
        crossings = [self._crossing(name, peer, out) for peer, out in sent]
        hop = Hop(
            switch=name,
            entered=entered,
            steps=tuple(self._switches.step(name, step.table, step.cookie) for step in traced.steps),
            ports=tuple(lans[out.ofport] for out in traced.outputs if out.ofport in lans),
            tunnels=tuple(crossings),
        )
        errands = (int.from_bytes(out.dst[1:2]) for out in traced.outputs if out.ofport == SLOW_PATH_OFPORT)
        self.visits.append(_Visit(hop, next(errands, None)))
        return [each for each, way in zip(sent, crossings, strict=True) if self._crosses(name, way, each[1])]

    def _crossing(self, name: str, peer: str, frame: TracedFrame) -> Crossing:
        facts = next((tunnel for tunnel in self._facts[name].tunnels if tunnel.peer == peer), None)
        mtu = facts.mtu - 4 * len(frame.tags) if facts and facts.mtu else None
        state = TunnelState.UP if facts and facts.alive else TunnelState.DOWN
        return Crossing(
            peer=peer, state=state, mtu=mtu, fits=self._size <= mtu if self._size and mtu else None
        )

    def _crosses(self, name: str, way: Crossing, frame: TracedFrame) -> bool:
        if way.state is TunnelState.DOWN:
            self._lost.append((way.peer, f"dropped at {name}: {self._tunnel_is_down(way.peer)}"))
            return False
        if way.fits is not False:
            return True
        too_big = f"{self._size} bytes do not fit the tunnel to {way.peer}, whose MTU is {way.mtu}"
        packet, kernel = frame.packet, self._switches.online.get(name) is Datapath.KERNEL
        tunnels = self._facts[name].tunnels
        filtered = any(each.peer == way.peer and each.fragments_pass is False for each in tunnels)
        is_tcp = packet and packet.protocol == PROTOCOLS["tcp"]
        if is_tcp and not kernel:
            self.notes.append(f"{too_big}, so {name} cuts the segment into smaller ones")
        elif is_tcp and filtered:
            self.notes.append(f"{too_big}, so {name} lowers the connection's MSS")
        elif self._is_told(frame, way, kernel=kernel, filtered=filtered):
            self._lost.append((way.peer, f"dropped at {name}: {too_big}; the sender is told so by ICMP"))
            return False
        elif filtered:
            self._lost.append((way.peer, f"lost after {name}: {too_big}, and the WAN drops fragments"))
            return False
        else:
            self.notes.append(f"{too_big}, so {name} sends it across the WAN in fragments")
        return True

    def _is_told(self, frame: TracedFrame, way: Crossing, *, kernel: bool, filtered: bool) -> bool:
        """Whether the back end answers a frame that does not fit with ICMP "too big"."""
        if not (packet := frame.packet) or (packet.dst.version == 6 and (way.mtu or 0) < _IPV6_LEAST_MTU):
            return False
        if kernel:
            return not frame.tags and not (packet.dst.version == 4 and packet.dst.is_multicast)
        return (filtered or self._start.network.routed) and not packet.dst.is_multicast

    def _tunnel_is_down(self, peer: str) -> str:
        offline = "" if peer in self._switches.online else f", and {peer} is offline"
        return f"the tunnel to {peer} is down{offline}"

    def verdicts(self) -> Iterator[_Verdict]:
        """The first is the one that counts."""
        if trouble := self._port_trouble(self._start.source):
            yield Outcome.DROPPED, trouble
        if self.visits:
            yield from self._routed() if self._start.network.routed else self._bridged()
        yield from ((Outcome.UNKNOWN, f"cannot tell: {error}") for error in self._silent.values())
        yield from ((Outcome.DROPPED, sentence) for _, sentence in self._lost)
        last = self.visits[-1].hop
        yield (
            Outcome.DROPPED,
            f"dropped at {last.switch}: {last.steps[-1].rule if last.steps else 'no flows'}",
        )

    def _port_trouble(self, place: Place) -> str | None:
        facts = self._facts.get(place.switch)
        for port in facts.ports if facts else ():
            if port.interface != place.interface:
                continue
            if port.fault or not port.link:
                cause = f"is not in use: {port.fault}" if port.fault else "has no link"
                return f"dropped at {place.switch}: port {port.interface} {cause}"
            if any(
                g.network == place.network and g.vlan == (place.vlan or 0) and not g.open for g in port.gates
            ):
                return f"dropped at {place.switch}: the loop guard has blocked port {port.interface}"
        return None

    def _denials(self, hops: list[Hop], *places: Place) -> Iterator[_Verdict]:
        ports = [(place.switch, place.interface) for place in places]
        for hop in hops:
            if rule := causes.denial(hop.steps, self._start.network, ports):
                yield Outcome.DROPPED, f"dropped at {hop.switch} by {rule}"

    def _routed(self) -> Iterator[_Verdict]:
        hop, errand = self.visits[-1].hop, self.visits[-1].errand
        network, packet, at = self._start.network.name, self._start.frame.packet, f"dropped at {hop.switch}"
        assert packet
        yield from ((Outcome.DELIVERED, f"delivered at {hop.switch} on {port}") for port in hop.ports)
        yield from self._denials([hop])
        if any(step.table == SPOOFED_TABLE for step in hop.steps):
            yield (
                Outcome.DROPPED,
                f"{at}: the source is false, since {packet.src} is not behind {hop.entered}",
            )
        if errand in (Errand.ASKED, Errand.VISITING):
            yield Outcome.DELIVERED, f"delivered at {hop.switch} to its gateway {packet.dst}"
        if errand == Errand.UNRESOLVED:
            goal = self._start.destination
            host = f"the router {goal.via}" if goal and goal.via else packet.dst
            yield (
                Outcome.HELD,
                f"held at {hop.switch}: the gateway has not found {host} yet, and would ask for it",
            )
        if hop.tunnels:
            return
        if causes.matched(hop.steps, "there is no route"):
            yield Outcome.DROPPED, f"{at}: {network} has no route to {packet.dst}"
        for earlier in reversed([visit.hop for visit in self.visits]):
            if given_up := causes.dead_end(earlier.steps):
                kind, words = given_up
                cause = self._tunnel_is_down(words) if kind == "site" else words
                yield Outcome.DROPPED, f"dropped at {earlier.switch}: {cause}"

    def _bridged(self) -> Iterator[_Verdict]:
        hops, goal = [visit.hop for visit in self.visits], self._start.destination
        ends = [hop for hop in hops if not (hop.ports or hop.tunnels)]
        if goal is None:
            yield from self._flooded(hops)
            yield from self._denials(ends)
            return
        source, there = self._start.source, [hop for hop in hops if hop.switch == goal.switch]
        if (goal.switch, goal.interface, goal.vlan) == (source.switch, source.interface, source.vlan):
            yield Outcome.DELIVERED, f"delivered on {goal.switch}'s {goal.interface}, the LAN of both hosts"
        if there and (trouble := self._port_trouble(goal)):
            yield Outcome.DROPPED, trouble
        if any(goal.interface in hop.ports for hop in there):
            yield Outcome.DELIVERED, f"delivered at {goal.switch} on {goal.interface}"
        yield from self._denials([*there, *ends], source, goal)
        if goal.switch in self._silent:
            yield Outcome.UNKNOWN, f"cannot tell: it reaches {goal.switch}, but {self._silent[goal.switch]}"
        if there:
            return
        yield from self._short_of(goal, hops)

    def _short_of(self, goal: Place, hops: list[Hop]) -> Iterator[_Verdict]:
        """A hub leaves an isolated or dead spoke out of a flood, and no flow says so."""
        network, spokes = self._start.network, self._switches.planner.topology.hubs
        if network.isolate_spokes and {self._start.source.switch, goal.switch} <= spokes.keys() and hops[1:]:
            at = next((hop for hop in hops if causes.matched(hop.steps, "spokes are isolated")), hops[1])
            yield Outcome.DROPPED, f"dropped at {at.switch}: {network.name} has isolate_spokes"
        yield from ((Outcome.DROPPED, sentence) for peer, sentence in self._lost if peer == goal.switch)
        for hop in hops if not (self._lost or self._silent) else ():
            if any(t.peer == goal.switch and not t.alive for t in self._facts[hop.switch].tunnels):
                yield Outcome.DROPPED, f"dropped at {hop.switch}: {self._tunnel_is_down(goal.switch)}"

    def _flooded(self, hops: list[Hop]) -> Iterator[_Verdict]:
        lans = list(dict.fromkeys(f"{hop.switch}/{port}" for hop in hops for port in hop.ports))
        mac = self._start.frame.dst
        why = "is a group address" if mac[0] & 1 else "is not known to be anywhere"
        if lans:
            self.notes += (f"one copy is {sentence}" for _, sentence in self._lost)
            yield Outcome.FLOODED, f"flooded to {', '.join(lans)}, since {mac.hex(':')} {why}"
        elif not (self._lost or self._silent or any(self._denials(hops))) and causes.matched(
            hops[0].steps, "flood"
        ):
            yield Outcome.FLOODED, f"flooded, since {mac.hex(':')} {why}, but no other port takes it"
