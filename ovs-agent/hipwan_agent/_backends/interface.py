"""What the agent asks of an ESP back end.

A back end owns UDP port 10500 and the SAs, and both outlive the agent: a new agent attaches to what the
last one left running. It knows peers by number only; which identity a number stands for is the agent's
business.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from ipaddress import IPv4Address
from typing import Protocol

from hipwan_channel import Datapath, DropCounters
from hipwan_hip import Endpoint, SecurityAssociation

VXLAN_PORT = 4789

HipReceiver = Callable[[bytes, Endpoint], None]
StrayReceiver = Callable[[int, Endpoint], None]


class BackendError(Exception):
    """The back end could not do what was asked. The message names the cause, and never a key."""


class OutdatedError(BackendError):
    """The process that holds the data path was started by an earlier release, and cannot do this."""


class MissingCipherError(BackendError):
    """No SA with this cipher can be installed on this switch."""


@dataclass(frozen=True)
class Peer:
    number: int
    lsi: IPv4Address


@dataclass(frozen=True)
class PeerPort:
    """How Open vSwitch attaches to a tunnel: the columns of its Interface row."""

    name: str
    type: str
    options: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class InstalledSa:
    """An SA as the back end holds it, without its key. `packets` counts only authentic ones."""

    peer: int
    inbound: bool
    spi: int
    packets: int
    bytes: int


@dataclass(frozen=True)
class Oversize:
    """How many frames have gone to a peer in fragments, and the MACs and length of the last."""

    frames: int
    source: str
    destination: str
    length: int


class Deed(Enum):
    SA_REMOVED = auto()
    """The tunnel needs new keys."""
    SA_ADDED = auto()
    POLICY_CHANGED = auto()
    DEVICE_REMOVED = auto()


@dataclass(frozen=True)
class Tampering:
    """Something that was done to the back end, and not by the agent."""

    deed: Deed
    peer: int | None = None
    """None if it concerns them all."""


@dataclass(frozen=True)
class Finding:
    """One line of `hipwan-agent doctor`. A check passes when it has no remedy to offer."""

    check: str
    detail: str
    remedy: str | None = None


def port_name(peer: Peer) -> str:
    return f"hipwan-t{peer.number}"


class Backend(Protocol):
    datapath: Datapath

    async def attach(self, on_hip: HipReceiver, on_stray: StrayReceiver) -> None:
        """Join the running data path, or start it. `on_hip` gets HIP packets without their zero marker.

        `on_stray` gets a peer's number and the source of its ESP, when that is authentic and fresh but comes
        from elsewhere than the `remote` of its inbound SA: at once, and then at most five times a second
        for each peer. The packets are accepted, and the outbound SA stays as it is.

        From its return on, no cleartext VXLAN can enter or leave, whatever else is or is not installed.
        """

    async def lost(self) -> None:
        """Return when the process that holds the data path has died. `attach` may then be called again."""

    async def detach(self) -> None:
        """Let go, and leave traffic flowing. Harmless when not attached."""

    async def set_peers(self, local_lsi: IPv4Address, peers: Sequence[Peer]) -> None:
        """Make ready for exactly these peers. Those that stay are not disturbed; the rest lose their SAs."""

    def port(self, peer: Peer) -> PeerPort:
        """Describe the port of a peer that `set_peers` has named."""

    def send_hip(self, packet: bytes, to: Endpoint, *, whole: bool = False) -> None:
        """Send a HIP packet from the ESP port. Like any datagram, it may be lost without notice.

        With `whole` it is fragmented neither here, whatever the route's MTU, nor on its way.
        """

    async def avoid_fragments(self, limits: Mapping[int, int]) -> None:
        """Do what can be done to keep frames for exactly these peers to so many bytes of payload.

        What cannot be kept to that still goes in fragments. A repeat restores what has been undone.
        """

    async def oversize(self) -> Mapping[int, Oversize]:
        """By peer. Empty if the back end cannot tell."""

    async def install_inbound(self, peer: int, sa: SecurityAssociation, remote: Endpoint) -> None:
        """Accept ESP under `sa`, beside the peer's other inbound SAs. A repeat does nothing."""

    async def install_outbound(self, peer: int, sa: SecurityAssociation, remote: Endpoint) -> None:
        """Send under `sa` from now on, with no gap, and forget the SA before it. A repeat does nothing."""

    async def remove_inbound(self, peer: int, spi: int) -> None:
        """Forget one inbound SA, if it is there."""

    async def remove_all(self, peer: int) -> None:
        """Forget every SA of a peer. Its frames are dropped until it has new ones."""

    async def audit(self) -> Collection[Tampering]:
        """Undo what others have done since `attach`, short of making keys, and return each thing once."""

    async def sas(self) -> Sequence[InstalledSa]: ...

    async def drops(self) -> DropCounters: ...
