"""A base exchange that this host has begun, and its timer."""

from dataclasses import dataclass

from ._actions import Endpoint
from ._backoff import Backoff
from ._initiator import Proposal, generation_of
from ._packet import Packet


@dataclass
class Attempt:
    remote: Endpoint
    timer: Backoff
    owed_at: Endpoint | None
    """Where an exchange is wanted for as long as it takes.

    An attempt to any other place is only a try, since nothing shows that the peer is there.
    """
    unanswered_i2s: int = 0
    proposal: Proposal | None = None

    @property
    def is_try(self) -> bool:
        return self.owed_at != self.remote

    def takes(self, r1: Packet) -> bool:
        """A fresher R1 displaces one that may have been a replay (RFC 7401 §4.1.4).

        That holds only for every other I2, since the replay may be the higher if the peer's count was reset.
        """
        if self.proposal is None:
            return True
        return self.unanswered_i2s % 2 == 0 and generation_of(r1) > self.proposal.generation

    def propose(self, proposal: Proposal, now: float) -> None:
        self.proposal = proposal
        # A peer too busy to answer in time must not be given new work at the same pace.
        self.timer = Backoff(now, doublings=self.unanswered_i2s)
