"""A HIP host: one identity and all its peers."""

from collections.abc import Callable, Sequence
from ipaddress import IPv4Address, IPv6Address

from ._actions import Action, Endpoint
from ._error import HipError
from ._hit import Hit, has_known_suite
from ._identity import PublicIdentity
from ._inbound import SpiPool
from ._load import Load
from ._packet import NULL_HIT, Header, PacketType, parse, peek
from ._peer import Local, Peer, State
from ._policy import Policy
from ._responder import Responder
from ._timers import Timers

_DEFAULT_POLICY = Policy()


def _anyone(peer: Hit) -> bool:
    return True


class Host:
    """Runs HIP for one identity, with no I/O, no private identity key, and no clock but to time a puzzle.

    `now` is in seconds, on any clock that never goes back. Carry out the returned actions in order, and call
    `expire` once `deadline` has come. `accepts` says who may start an exchange with this host. `policy` may
    be a function that gives each peer's. R1 generations count up from `first_generation`; the wall clock is a
    good value, since the count should not go back at a restart.
    """

    def __init__(
        self,
        identity: PublicIdentity,
        *,
        accepts: Callable[[Hit], bool] = _anyone,
        policy: Policy | Callable[[Hit], Policy] = _DEFAULT_POLICY,
        first_generation: int = 1,
    ) -> None:
        load = Load()
        self._local = Local(identity, policy, Responder(identity, load, first_generation), SpiPool(), load)
        self._accepts = accepts
        self._peers: dict[Hit, Peer] = {}
        self._timers = Timers()

    def connect(self, peer: Hit, endpoint: Endpoint, now: float) -> list[Action]:
        """Start a new base exchange, and keep trying until it succeeds. Running SAs stay meanwhile.

        An exchange under way starts afresh, unless it has already reached I2 with the same endpoint.
        """
        return self._step(peer, lambda machine: machine.connect(endpoint, now))

    def rekey(self, peer: Hit, now: float, endpoint: Endpoint | None = None) -> list[Action]:
        """Replace the traffic keys by an UPDATE, or if the policy has changed, by a base exchange.

        `endpoint` is where to find a peer whose SAs were only adopted, which also takes a base exchange.
        """
        return self._step(peer, lambda machine: machine.rekey(endpoint, now))

    def roam(
        self, peer: Hit, endpoint: Endpoint, address: IPv4Address | IPv6Address, now: float
    ) -> list[Action]:
        """Tell the peer at `endpoint` that this host's address is now `address`. That replaces the SAs."""
        return self._step(peer, lambda machine: machine.move(endpoint, address, now))

    def follow(self, peer: Hit, source: Endpoint, now: float) -> list[Action]:
        """Learn that authentic ESP came from a new place. New SAs lead there if the peer answers there."""
        return self._step(peer, lambda machine: machine.move(source, None, now))

    def receive(self, packet: bytes, source: Endpoint, now: float) -> list[Action]:
        """Take a packet, without UDP's zero marker.

        One that is refused raises, and changes nothing but the count of the load.
        """
        header = peek(packet)
        self._admit(header)
        parsed = parse(packet)
        return self._step(header.sender, lambda machine: machine.receive(parsed, source, now))

    def close(self, peer: Hit, now: float) -> list[Action]:
        """Remove the peer's SAs, end any attempt, and tell the peer."""
        return self._step(peer, lambda machine: machine.close(now))

    def forget(self, peer: Hit) -> list[Action]:
        """Drop all state for the peer, and tell nobody. Removing its SAs is left to the caller."""
        self._timers.set(peer, None)
        if machine := self._peers.pop(peer, None):
            machine.forget()
        return []

    def adopt(self, peer: Hit, inbound: Sequence[int], outbound: int | None) -> list[Action]:
        """Inherit running SAs from an earlier owner. They stay until a newer one has carried traffic.

        Give `inbound` oldest first, and report those in use with `traffic_seen`: should there be too many to
        keep, that decides which stay.
        """
        return self._step(peer, lambda machine: machine.adopt(inbound, outbound))

    def traffic_seen(self, peer: Hit, spi: int, now: float) -> list[Action]:
        """Learn that an inbound SA has carried an authentic packet. Older SAs go after a grace."""
        return self._step(peer, lambda machine: machine.traffic_seen(spi, now))

    def deadline(self) -> float | None:
        """When `expire` next has work. Any other call may move it."""
        deadlines = (self._timers.earliest(), self._local.responder.deadline())
        return min((each for each in deadlines if each is not None), default=None)

    def expire(self, now: float) -> list[Action]:
        self._local.responder.expire(now)
        due = self._timers.take_due(now)
        return [action for peer in due for action in self._step(peer, lambda machine: machine.expire(now))]

    def state(self, peer: Hit) -> State:
        """The state of the newest exchange: I1_SENT or I2_SENT while connecting, even over running SAs."""
        return self._peers[peer].state if peer in self._peers else State.UNASSOCIATED

    def is_connecting(self, peer: Hit) -> bool:
        return self.state(peer) in (State.I1_SENT, State.I2_SENT)

    def _admit(self, header: Header) -> None:
        own, name = self._local.identity.hit, header.type.name
        # These two may leave the receiver open (RFC 7401 §4.1.8, §5.3.6).
        is_open = header.type in (PacketType.I1, PacketType.NOTIFY) and header.receiver == NULL_HIT
        if header.receiver != own and not is_open:
            raise HipError(f"{name} is for {header.receiver}, but this host is {own}")
        if header.sender == own:
            raise HipError(f"{name} claims to come from this host")
        if not has_known_suite(header.sender):
            raise HipError(f"{name} is from {header.sender}, which is not the HIT of an ECDSA or RSA key")
        is_unasked = header.type in (PacketType.I1, PacketType.I2) or header.sender not in self._peers
        if is_unasked and not self._accepts(header.sender):
            raise HipError(f"{name} is from {header.sender}, which this host does not accept")

    def _step(self, peer: Hit, step: Callable[[Peer], list[Action] | None]) -> list[Action]:
        """Run one step of a peer's machine, and keep the machine only if it has something to remember."""
        machine = self._peers.get(peer) or Peer(self._local, peer)
        actions = step(machine) or []
        if machine.is_blank:
            self._peers.pop(peer, None)
        else:
            self._peers[peer] = machine
        self._timers.set(peer, machine.deadline())
        return actions
