"""Which of the gates on one LAN should be open."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple


class State(IntEnum):
    """As sent in probes. Between otherwise equal gates, the lower state wins."""

    OPEN = 0
    CLAIMING = 1
    """Closed, and will open once its neighbours have made way."""
    STANDBY = 2
    LISTENING = 3
    """Closed, and not yet standing for election."""


class Candidate(NamedTuple):
    number: int
    ofport: int
    state: State
    connected: bool
    group: bytes
    """A digest of the redundancy group's name, or empty."""
    rank: int

    def is_partner_of(self, other: "Candidate") -> bool:
        return bool(self.group) and self.group == other.group


def elect(candidates: Sequence[Candidate]) -> Candidate:
    """The winner, whoever asks and in whatever order the candidates come.

    Comparing pairs would go round in circles, since rank orders only some of them. So a group is chosen
    first, by its best-placed member, and then rank chooses within that group.
    """
    eligible = [candidate for candidate in candidates if candidate.connected] or candidates
    first = min(eligible, key=_standing)
    partners = [candidate for candidate in eligible if candidate.is_partner_of(first)]
    return min(partners, key=lambda partner: (partner.rank, _standing(partner)), default=first)


def _standing(candidate: Candidate) -> tuple[State, int, int]:
    return candidate.state, candidate.number, candidate.ofport
