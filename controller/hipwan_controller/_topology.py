"""Which switches hold a tunnel to which. With one hub this is a star, and a star has no loop."""

from collections.abc import Mapping
from dataclasses import dataclass

from hipwan_controller.intent import Intent, Role


@dataclass(frozen=True)
class Link:
    """A tunnel. The initiator starts every base exchange, so only the responder needs a known address."""

    initiator: str
    responder: str


@dataclass(frozen=True)
class Topology:
    hubs: Mapping[str, tuple[str, ...]]
    """The hubs of each spoke, primary first."""
    links: tuple[Link, ...]


def compute_topology(intent: Intent) -> Topology:
    every_hub = tuple(name for name, switch in intent.switches.items() if switch.role is Role.HUB)
    hubs = {
        name: (switch.hubs or every_hub)[:1]
        for name, switch in sorted(intent.switches.items())
        if switch.role is Role.SPOKE
    }
    return Topology(hubs, tuple(Link(spoke, hub) for spoke, chosen in hubs.items() for hub in chosen))
