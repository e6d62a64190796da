"""When one gate opens and closes, and what it says.

    LISTENING -> STANDBY     it has listened for LISTEN_TIME
    STANDBY   -> CLAIMING    it wins the election
    CLAIMING  -> STANDBY     it no longer does
    CLAIMING  -> OPEN        every neighbour has answered the claim by standing back, and none echoes
    OPEN      -> STANDBY     a neighbour that is claiming or open beats it
    any       -> LISTENING   carrier is lost; or the gate is closed and the agent has stalled

Two gates may disagree about the winner while news is on its way. They still cannot both open, since each
would need the other to stand back after hearing its claim.
"""

from collections import deque
from collections.abc import Collection, Sequence

from hipwan_agent._loopguard import _frames
from hipwan_agent._loopguard._election import Candidate, State, elect
from hipwan_agent._loopguard._frames import End, Parcel, Probe
from hipwan_agent._loopguard._handover import Inheritance, pack
from hipwan_agent._loopguard._neighbours import Neighbour, Neighbours
from hipwan_channel import Gate, stamp

LISTEN_TIME = 1.0
# Probes between rounds: this many at once, and then one in each NEWS_INTERVAL.
NEWS_BURST = 6
NEWS_INTERVAL = 0.1


class Keeper:
    """Keeps one gate. It begins without carrier."""

    def __init__(self, switch: str, number: int, gate: Gate) -> None:
        self.gate = gate
        self.state = State.LISTENING
        self.has_carrier = False
        self.blocked_rounds = 0
        """For how long `intruder` has been there."""
        self._switch = switch
        self._number = number
        self._group = _frames.group_digest(gate.group)
        self._connected = False
        self._neighbours = Neighbours()
        self._listen_until = 0.0
        self._claim = 0
        """The serial of the first probe that made the present claim."""
        self._said: Candidate | None = None
        self._round_due = False
        self._answer_due = False
        self._news_paid_until = float("-inf")
        self._bequest: deque[tuple[bytes, tuple[bytes, ...]]] = deque()
        self._inheritance = Inheritance()

    @property
    def end(self) -> End:
        return End(self._switch, self.gate.interface, self.gate.vlan)

    @property
    def busy(self) -> bool:
        """It has something to do before the next round."""
        waiting = self.state is State.LISTENING or self._has_news()
        return self.has_carrier and (
            waiting or bool(self._bequest or (self.state is State.OPEN and self._inheritance))
        )

    def reconfigure(self, gate: Gate) -> None:
        self.gate = gate
        self._group = _frames.group_digest(gate.group)

    def adopt(self) -> None:
        """Takes over a gate that the flows already hold open."""
        self.state, self.has_carrier = State.OPEN, True

    def set_carrier(self, present: bool, now: float) -> None:
        if present != self.has_carrier:
            self.has_carrier = present
            self.blocked_rounds = 0
            self._said = None
            self._neighbours.unplug()
            self._bequest.clear()
            self._inheritance.renounce()
            self._listen(now)

    def recover_from_stall(self, now: float) -> None:
        """The neighbours may have given this gate up, and what they last said may no longer be true."""
        if self.state is not State.OPEN:
            self._listen(now)

    def count_round(self) -> None:
        self._neighbours.count_round()
        self._round_due = True
        self.blocked_rounds = self.blocked_rounds + 1 if self.intruder() else 0

    def receive(self, frame: bytes, now: float) -> bool:
        """Returns whether the frame was authentic."""
        message = _frames.decode(self.gate, frame)
        if isinstance(message, Probe):
            self._receive_probe(_frames.source(frame), message, now)
        elif isinstance(message, Parcel) and self._neighbours.date(message.quote, now):
            self._inheritance.accept(message, now)
        return message is not None

    def decide(self, connected: bool, now: float) -> None:
        self._connected = connected
        if self.state is State.LISTENING and self.has_carrier and now >= self._listen_until:
            self.state = State.STANDBY
        if self.state is State.OPEN:
            # Yielding to a gate that is not yet asking would leave the LAN unserved.
            if self._beaten_by(State.CLAIMING):
                self.state = State.STANDBY
                self._inheritance.renounce()
        elif self.state is not State.LISTENING:
            self._contend(now)

    def take_probe(self, now: float) -> bytes | None:
        if not self.has_carrier or not (self._round_due or (self._has_news() and self._afford_news(now))):
            return None
        self._round_due = self._answer_due = False
        self._said = self._candidate()
        nonce, quotes = self._neighbours.challenge(now)
        probe = Probe(self._said, self.end, self._neighbours.serial, nonce, quotes)
        return _frames.encode_probe(self.gate, probe)

    def bequeath(self, remote: Sequence[bytes], local: Collection[bytes], now: float) -> None:
        self._bequest = pack(
            [mac for mac in (*remote, *self._inheritance.announced(now)) if mac not in local]
        )

    def successor(self) -> Neighbour | None:
        """The gate that has taken over from this one, or that would."""
        if self.state is not State.OPEN:
            return self._beaten_by(State.CLAIMING)
        rivals = {rival.probe.sender: rival for rival in self._neighbours.speaking()}
        return rivals[elect(list(rivals))] if rivals else None

    def take_handover_frames(self, limit: int, now: float) -> list[bytes]:
        """The announcements that an open gate owes, or else the next parcel for its successor."""
        if self.state is State.OPEN and self._inheritance:
            return [_frames.encode_announcement(self.gate, mac) for mac in self._inheritance.take(limit, now)]
        if not (self._bequest and limit):
            return []
        label, macs = self._bequest.popleft()
        if (successor := self.successor()) is None:
            return []
        parcel = Parcel(self._number, self.gate.ofport, successor.probe.nonce, label, macs)
        return [_frames.encode_parcel(self.gate, parcel)]

    def intruder(self) -> Probe | None:
        """The last probe of an open gate that blocks this one, and is not meant to share its LAN."""
        if self.state is State.OPEN:
            return None
        me = self._candidate()
        probes = (neighbour.probe for neighbour in self._neighbours.forwarding())
        return next((probe for probe in probes if not probe.sender.is_partner_of(me)), None)

    def _receive_probe(self, source: bytes, probe: Probe, now: float) -> None:
        author = stamp(probe.sender.number, probe.sender.ofport)
        if author == stamp(self._number, self.gate.ofport):
            self._neighbours.hear_echo(source, probe.nonce, now)
        elif author == source:
            self._answer_due |= self._neighbours.hear_probe(source, probe, now)
            # A claimant is waiting for our word. Two claimants must not keep answering each other.
            self._answer_due |= probe.sender.state is State.CLAIMING and self.state is not State.CLAIMING

    def _contend(self, now: float) -> None:
        if self._beaten_by(State.STANDBY):
            self.state = State.STANDBY
            return
        if self.state is State.STANDBY:
            self.state = State.CLAIMING
            self._claim = self._neighbours.serial + 1
            self._answer_due = True
        if self._neighbours.have_made_way(self._claim):
            self.state = State.OPEN
            self._inheritance.forget_stale(now)

    def _beaten_by(self, weakest: State) -> Neighbour | None:
        """The winner among this gate and the neighbours in that state or a better, unless it is this gate."""
        speaking = self._neighbours.speaking()
        rivals = {rival.probe.sender: rival for rival in speaking if rival.probe.sender.state <= weakest}
        return rivals.get(elect([self._candidate(), *rivals])) if rivals else None

    def _candidate(self) -> Candidate:
        gate = self.gate
        return Candidate(self._number, gate.ofport, self.state, self._connected, self._group, gate.rank)

    def _listen(self, now: float) -> None:
        self.state = State.LISTENING
        self._listen_until = now + LISTEN_TIME

    def _has_news(self) -> bool:
        return self._answer_due or self._said != self._candidate()

    def _afford_news(self, now: float) -> bool:
        paid_until = max(self._news_paid_until, now) + NEWS_INTERVAL
        if paid_until > now + NEWS_BURST * NEWS_INTERVAL:
            return False
        self._news_paid_until = paid_until
        return True
