"""Whom one gate shares its LAN with, proved by challenge and response.

Every probe carries a new nonce, and quotes the latest nonce of each gate that its sender hears. Quoting one
of ours proves that the sender hears this gate, and dates the probe by our own serial numbers.
"""

import secrets
from collections import deque
from dataclasses import dataclass

from hipwan_agent._loopguard._election import State
from hipwan_agent._loopguard._frames import MAX_QUOTES, NONCE_SIZE, Probe

NONCE_LIFE = 2.0
PATIENCE = 4
"""A neighbour is believed for this many of our own rounds. They stand still while the agent is stalled."""
MAX_NEIGHBOURS = 32


@dataclass(slots=True)
class Neighbour:
    probe: Probe
    """Its latest."""
    quoted: int
    """The serial of our latest probe that it had heard by then."""
    probe_rounds: int = PATIENCE
    """How much longer that probe counts."""
    echoed: int = 0
    """The serial of our latest probe that its flows have returned."""
    echo_rounds: int = 0

    @property
    def forwards(self) -> bool:
        """It is open, by its own word or by an echo that it has not contradicted since."""
        if self.probe_rounds and self.probe.sender.state is State.OPEN:
            return True
        return self.echo_rounds > 0 and self.echoed > self.quoted


class Neighbours:
    def __init__(self) -> None:
        self.serial = 0
        """Of our latest probe."""
        self._nonces: dict[bytes, tuple[int, float]] = {}
        # By stamp. The silent stay, so that their echoes are recognised and their old probes refused.
        self._known: dict[bytes, Neighbour] = {}
        # Nonces of probes that may be replays. They are kept apart, so that they displace no neighbour.
        self._unproven: deque[bytes] = deque(maxlen=MAX_QUOTES - MAX_NEIGHBOURS)

    def challenge(self, now: float) -> tuple[bytes, tuple[bytes, ...]]:
        """Advances `serial`, and returns the nonce and the quotes for that probe."""
        self.serial += 1
        nonce = secrets.token_bytes(NONCE_SIZE)
        self._nonces = {old: issue for old, issue in self._nonces.items() if now < issue[1]}
        self._nonces[nonce] = self.serial, now + NONCE_LIFE
        quotes = (*(neighbour.probe.nonce for neighbour in self.speaking()), *self._unproven)
        self._unproven.clear()
        return nonce, quotes

    def date(self, nonce: bytes, now: float) -> int:
        """The serial of our probe that carried this nonce, or 0 if no recent one did."""
        serial, expiry = self._nonces.get(nonce, (0, now))
        return serial if now < expiry else 0

    def hear_probe(self, stamp: bytes, probe: Probe, now: float) -> bool:
        """Returns whether the sender is owed a prompt answer."""
        quoted = max((self.date(quote, now) for quote in probe.quotes), default=0)
        known = self._known.get(stamp)
        # The sender's serial begins again when it restarts, but by then it quotes a later probe of ours.
        if not quoted or (known and (quoted, probe.serial) <= (known.quoted, known.probe.serial)):
            if probe.nonce in self._unproven or (known and probe.nonce == known.probe.nonce):
                return False
            self._unproven.append(probe.nonce)
            return True
        if known is None:
            return self._admit(stamp, Neighbour(probe, quoted))
        returned = not known.probe_rounds or probe.serial <= known.probe.serial
        known.probe, known.quoted, known.probe_rounds = probe, quoted, PATIENCE
        return returned

    def hear_echo(self, stamp: bytes, nonce: bytes, now: float) -> None:
        known = self._known.get(stamp)
        serial = self.date(nonce, now)
        if known and serial > known.echoed:
            known.echoed, known.echo_rounds = serial, PATIENCE

    def count_round(self) -> None:
        for neighbour in self._known.values():
            neighbour.probe_rounds = max(neighbour.probe_rounds - 1, 0)
            neighbour.echo_rounds = max(neighbour.echo_rounds - 1, 0)

    def unplug(self) -> None:
        """The cable may come back on another LAN, so all must be proved again."""
        self._nonces.clear()
        self._unproven.clear()
        for neighbour in self._known.values():
            neighbour.probe_rounds = neighbour.echo_rounds = 0

    def speaking(self) -> list[Neighbour]:
        return [neighbour for neighbour in self._known.values() if neighbour.probe_rounds]

    def forwarding(self) -> list[Neighbour]:
        return [neighbour for neighbour in self._known.values() if neighbour.forwards]

    def have_made_way(self, claim: int) -> bool:
        """Whether each has heard our probe of that serial, and has since said that it stands back."""
        return not self.forwarding() and all(
            neighbour.quoted >= claim and neighbour.probe.sender.state > State.CLAIMING
            for neighbour in self.speaking()
        )

    def _admit(self, stamp: bytes, newcomer: Neighbour) -> bool:
        if len(self._known) == MAX_NEIGHBOURS:
            gone = [old for old, known in self._known.items() if not (known.probe_rounds or known.forwards)]
            if not gone:
                return False
            del self._known[min(gone, key=lambda old: self._known[old].quoted)]
        self._known[stamp] = newcomer
        return True
