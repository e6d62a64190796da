"""One switch as the pipeline sees it."""

from dataclasses import dataclass

from hipwan_channel import Datapath, LanPort, Tunnel


@dataclass(frozen=True)
class Segment:
    """The part of one network that lies on this switch."""

    name: str
    number: int
    ports: tuple[LanPort, ...]
    tunnels: tuple[Tunnel, ...]


@dataclass(frozen=True)
class Bridge:
    datapath: Datapath
    segments: tuple[Segment, ...]
