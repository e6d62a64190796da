"""What a running agent tells `hipwan-agent status`, through a file."""

from dataclasses import dataclass

from hipwan_agent._home import Home
from hipwan_channel import (
    ChannelError,
    Complaint,
    Datapath,
    DropCounters,
    PathReport,
    PortFault,
    decode,
    encode,
)


@dataclass(frozen=True, kw_only=True)
class TunnelStatus:
    peer: str
    up: bool
    inbound_spis: tuple[int, ...]
    outbound_spi: int | None
    path: PathReport | None = None
    lost_frames: int | None = None


@dataclass(frozen=True, kw_only=True)
class Status:
    datapath: Datapath
    controller_trouble: str | None
    revision: int | None
    tunnels: tuple[TunnelStatus, ...]
    port_faults: tuple[PortFault, ...]
    drops: DropCounters
    keying: str = "controller"
    """Who runs the base exchanges now: `controller` or `edge`."""
    active_hub: str | None = None
    listening: int = 0
    """The gates that the loop guard has not decided on yet."""
    blocked: tuple[str, ...] = ()
    complaints: tuple[Complaint, ...] = ()


def publish(home: Home, status: Status) -> None:
    draft = home.status.with_suffix(".new")
    draft.write_bytes(encode(status))
    draft.replace(home.status)


def read(home: Home) -> Status | None:
    """Return None unless an agent is running and has got going."""
    try:
        return decode(Status, home.status.read_bytes()) if home.has_agent() else None
    except (FileNotFoundError, ChannelError):
        return None
