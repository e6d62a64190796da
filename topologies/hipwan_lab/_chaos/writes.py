"""Changing the intent, and knowing what the controller and each switch must hold as a result."""

import re
from collections.abc import Iterator
from http.client import HTTPException
from itertools import count

from hipwan_lab import _rest
from hipwan_lab._chaos.network import SWITCHES, editions_in, intent, without_edition
from hipwan_lab._chaos.rules import Rule, Violation
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab

NO_ANSWER = (OSError, HTTPException, ValueError)
"""What a call raises when the controller is away, or goes in the middle of it."""

# The top bit of the cookie marks what a switch learns or decides by itself.
_PLANNED = ["ovs-ofctl", "-OOpenFlow14", "--no-stats", "dump-flows", "hipwan0", f"cookie=0/{1 << 63}"]


class Writes:
    """Made while every switch runs the first edition."""

    def __init__(self, lab: Lab) -> None:
        self.acknowledged = 0
        self._lab = lab
        self._editions = count(1)
        self._unchecked: dict[int, int] = {}
        """The edition of each revision."""
        self._first_flows = {switch: self._flows(switch)[1] for switch in SWITCHES}

    def write(self) -> bool:
        """Return whether the controller acknowledged it."""
        edition = next(self._editions) % 0x10000
        try:
            revision = _rest.call(self._lab, "PUT", "intent", intent(edition).encode())["revision"]
        except NO_ANSWER:
            return False
        self._unchecked[revision] = edition
        self.acknowledged += 1
        return True

    def lost(self) -> Iterator[Violation]:
        """For when the controller is back."""
        while self._unchecked:
            revision, edition = self._unchecked.popitem()
            try:
                if self._edition_of(revision) != {edition}:
                    yield Violation(Rule.WRITE, f"revision {revision} is no longer what was acknowledged")
            except LabError as error:
                yield Violation(Rule.WRITE, f"revision {revision} was acknowledged, but {error}")

    def torn(self) -> Iterator[Violation]:
        """The switches whose flows are of more than one edition."""
        for switch in SWITCHES:
            try:
                # A listing comes in parts, and an apply may fall between them.
                first, second = (self._flows(switch)[0] for _ in range(2))
            except LabError:
                continue  # Another fault has taken its Open vSwitch away.
            if first == second and len(first) > 1:
                yield Violation(Rule.WRITE, f"{switch} has flows of {len(first)} revisions at once")

    def unplanned(self, revision: int) -> Iterator[str]:
        """How the switches' flows differ from those of this revision."""
        wanted = self._edition_of(revision)
        for switch, planned in self._first_flows.items():
            editions, flows = self._flows(switch)
            if difference := flows ^ planned:
                yield f"{len(difference)} flows of {switch} differ from its plan, such as {min(difference)}"
            elif editions != wanted:
                yield f"the flows of {switch} are not those of revision {revision}"

    def _edition_of(self, revision: int) -> set[int]:
        return editions_in(_rest.call(self._lab, "GET", f"revisions/{revision}")["text"])

    def _flows(self, switch: str) -> tuple[set[int], set[str]]:
        """Their editions, and the flows without what depends on that."""
        listing = self._lab.run(switch, _PLANNED)
        plain = re.sub(r"cookie=\w+, ", "", without_edition(listing))
        return editions_in(listing), {line.strip() for line in plain.splitlines()}
