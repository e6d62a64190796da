"""What diagnosis answers with."""

from datetime import datetime
from enum import StrEnum

from pydantic import BaseModel, Field

from hipwan_channel import Datapath
from hipwan_controller._state import TunnelState


class Silence(BaseModel):
    switch: str
    cause: str


class Evidence(StrEnum):
    LEARNED = "learned"
    ANSWERED = "answered"
    BEHIND = "behind"
    SUBNET = "subnet"
    ROUTE = "route"
    GIVEN = "given"


class Place(BaseModel):
    network: str
    switch: str
    interface: str | None = Field(default=None, description="Null if the switch itself did not say.")
    vlan: int | None = Field(default=None, description="The tag on the wire.")
    mac: str | None = None
    ip: str | None = None
    evidence: Evidence = Field(
        description="`learned` by the switch; `answered` when its LAN was asked; `behind` a silent switch, "
        "others remember; not seen, but within a `subnet` or `route`; or `given` to a trace."
    )
    prefix: str | None = Field(default=None, description="That subnet or route.")
    via: str | None = Field(default=None, description="The route's next hop.")
    age_s: int | None = Field(default=None, description="Since the switch last heard it.")


class Found(BaseModel):
    address: str
    places: tuple[Place, ...] = Field(description="The most certain first.")
    silent: tuple[Silence, ...]


class Outcome(StrEnum):
    DELIVERED = "delivered"
    DROPPED = "dropped"
    FLOODED = "flooded"
    HELD = "held"
    UNKNOWN = "unknown"


class Step(BaseModel):
    table: int
    table_name: str
    rule: str


class Crossing(BaseModel):
    peer: str
    state: TunnelState
    mtu: int | None = Field(description="The longest payload that crosses in one piece.")
    fits: bool | None = Field(description="Null without a size, or an MTU.")


class Hop(BaseModel):
    switch: str
    entered: str = Field(description="A port, or a tunnel.")
    steps: tuple[Step, ...]
    ports: tuple[str, ...] = Field(description="The LAN ports that it leaves by.")
    tunnels: tuple[Crossing, ...] = Field(description="The tunnels that it leaves by.")


class Trace(BaseModel):
    outcome: Outcome = Field(
        description="`held` while a gateway asks for the host; `unknown` if it cannot tell."
    )
    sentence: str
    network: str | None = None
    frame: str | None = Field(default=None, description="What was followed, in words.")
    source: Place | None = None
    destination: Place | None = None
    hops: tuple[Hop, ...] = ()
    notes: tuple[str, ...] = ()


class Counters(BaseModel):
    rx_packets: int
    rx_bytes: int
    tx_packets: int
    tx_bytes: int


class Rate(BaseModel):
    at: datetime
    rx_bits_per_s: int
    tx_bits_per_s: int


class TunnelDetail(BaseModel):
    peer: str
    state: TunnelState
    remote: str | None
    cipher: str | None = Field(description="As the network file names it, such as aes-256-gcm.")
    dh_group: str | None
    post_quantum: bool | None = Field(description="Whether ML-KEM-768 is mixed into the keys in use.")
    outbound_spi: int | None
    key_age_s: float | None
    exchange_round_trip_ms: float | None = Field(
        description="From I1 to R1 of the last base exchange that this switch began. Unless the peer keys "
        "itself, that includes its own round trip to the controller."
    )
    mtu: int | None = Field(description="The longest payload that crosses in one piece.")
    path_mtu: int | None = Field(description="The longest IP packet that probes got through to the peer.")
    fragments_pass: bool | None = Field(description="Null while unknown, and where no frame needs them.")
    lost_frames: int | None = Field(
        description="Sent in fragments since those stopped passing. Null if none, and on the kernel back end."
    )
    counters: Counters
    rates: tuple[Rate, ...] = Field(
        description="Between the latest readings of this state, the oldest first."
    )
    last_error: str | None


class GateDetail(BaseModel):
    network: str
    vlan: int | None
    open: bool


class PortDetail(BaseModel):
    interface: str
    link: bool
    gates: tuple[GateDetail, ...] = Field(
        description="A port forwards only where the loop guard has opened it."
    )
    counters: Counters
    fault: str | None


class Finding(BaseModel):
    check: str
    detail: str
    remedy: str | None = Field(description="Null if the check passed.")


class SwitchState(BaseModel):
    name: str
    datapath: Datapath
    keying: str = Field(description="Who runs its base exchanges now: `controller` or `edge`.")
    tunnels: tuple[TunnelDetail, ...]
    ports: tuple[PortDetail, ...]
    doctor: tuple[Finding, ...] | None = Field(description="Null if it was not asked for.")


class LearnedHost(BaseModel):
    network: str
    mac: str
    ip: str | None = Field(description="Only a gateway's neighbours have one.")
    interface: str | None = Field(description="Null for a host at another site.")
    vlan: int | None
    behind: str | None = Field(description="For a host at another site: the peer, or `hubs` on a spoke.")
    age_s: int


class FlowDetail(Step):
    priority: int
    match: str
    actions: str
    packets: int
    bytes: int


class NotRekeyed(BaseModel):
    peer: str
    cause: str


class Rekeyed(BaseModel):
    switch: str
    rekeyed: tuple[str, ...] = Field(description="The peers whose tunnels have new keys.")
    failed: tuple[NotRekeyed, ...]
