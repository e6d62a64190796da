"""One tunnel's path: its search, and what the switch knows of the tunnel besides."""

from dataclasses import dataclass, field, replace

from hipwan_agent._backends.interface import Oversize
from hipwan_agent._backends.mtu import payload_mtu
from hipwan_agent._bucket import Bucket
from hipwan_agent._mtu.losses import FULL_PAYLOAD, Loss
from hipwan_agent._mtu.notes import Note
from hipwan_agent._mtu.search import Search
from hipwan_agent._running_keys import RunningKeys
from hipwan_channel import Datapath, PathReport, Tunnel
from hipwan_hip import Endpoint

# Answers at once, and in a second. A search sends some 80 probes and markers.
_ANSWERS = 100, 70
# A TCP connection that has fallen into a black hole sends this much as it retries.
_DATA_WORTH_A_CHECK = 16 << 10


@dataclass(eq=False)
class Path:
    tunnel: Tunnel
    search: Search
    datapath: Datapath
    noted: Note
    keys: RunningKeys | None = None
    alive: bool = False
    ceiling: int | None = None
    """The MTU that its route has by itself."""
    route_mtu: int | None = None
    """As the agent left it."""
    verdicts: int = 0
    """The search's, as of then."""
    lost_frames: int | None = None
    _sample: Oversize | None = None
    _delivered_in_fragments: int | None = None
    _sent: int = 0
    _answers: dict[bool, Bucket] = field(default_factory=dict)

    @property
    def mtu(self) -> int | None:
        """What was found, or while that is in doubt after a move, what the new route allows of it."""
        if not (self.keys and self.search.mtu):
            return None
        return min(max(self.search.mtu, floor(self.keys.remote.address.version)), self.ceiling or 1 << 16)

    @property
    def payload_mtu(self) -> int | None:
        if not (self.keys and self.mtu):
            return None
        version = self.keys.remote.address.version
        # A peer behind the same NAT shares the route, and may have the narrower path.
        mtu = min(self.mtu, self.route_mtu or self.mtu)
        return payload_mtu(mtu, version=version, cipher=self.keys.cipher, datapath=self.datapath)

    def report(self) -> PathReport | None:
        if not (self.mtu and self.payload_mtu):
            return None
        fragments_pass = self.search.fragments_pass if self.payload_mtu < FULL_PAYLOAD else None
        return PathReport(mtu=self.mtu, payload_mtu=self.payload_mtu, fragments_pass=fragments_pass)

    def loss(self) -> Loss | None:
        if (
            self.search.fragments_pass is not False
            or not (found := self.report())
            or found.fragments_pass is None
        ):
            return None
        return Loss(
            peer=self.tunnel.peer, path_mtu=found.mtu, payload_mtu=found.payload_mtu, sample=self._sample
        )

    def may_answer(self, source: Endpoint, now: float) -> bool:
        """Anyone can use the peer's HIT, and must not use up the peer's allowance by it."""
        is_known = self.keys is not None and source == self.keys.remote
        if is_known not in self._answers:
            self._answers[is_known] = Bucket(*_ANSWERS, now)
        return self._answers[is_known].take(now)

    def note_sent(self, total: int) -> None:
        """The bytes under the outbound SA, which start again with each new one."""
        if total < self._sent:
            self._sent = 0
        if total - self._sent >= _DATA_WORTH_A_CHECK:
            self._sent = total
            self.search.note_data()

    def note_oversize(self, oversize: Oversize | None) -> None:
        """Frames count as lost from when fragments were last believed to pass."""
        total = oversize.frames if oversize else 0
        if not self.loss() or self._delivered_in_fragments is None:
            self._delivered_in_fragments, self.lost_frames, self._sample = total, None, None
        elif oversize and (lost := total - self._delivered_in_fragments) > 0:
            self.lost_frames = lost
            if self._sample is None or len(str(lost)) > len(str(self._sample.frames)):
                self._sample = replace(oversize, frames=lost)


def floor(version: int) -> int:
    """The least MTU that is looked for."""
    return 576 if version == 4 else 1280
