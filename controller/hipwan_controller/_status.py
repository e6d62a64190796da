"""The state of the whole network, as pages and REST show it."""

from collections.abc import Mapping, Set
from datetime import datetime
from ipaddress import IPv4Address, IPv6Address

from pydantic import BaseModel, Field

from hipwan_channel import Datapath, DropCounters
from hipwan_controller._state import Alarm, Desired, Observed, Sighting, TunnelStatus
from hipwan_controller.intent import Role, Switch


class SwitchStatus(BaseModel):
    name: str
    role: Role
    description: str
    hubs: tuple[str, ...] = Field(description="The hubs of a spoke, primary first.")
    active_hub: str | None = Field(
        default=None, description="The hub that a spoke says it sends to. Null while it is offline."
    )
    drained: bool
    enrolled: bool
    revoked: bool = Field(description="Its identity was revoked, and it has not enrolled with a new one.")
    hit: IPv6Address | None = Field(description="Null before enrolment.")
    online: bool = False
    held: bool = Field(
        default=False, description="It is left to run a plan that the store does not know, until released."
    )
    last_seen: datetime | None = Field(
        default=None, description="Null, like all that follows, if never seen."
    )
    address: IPv4Address | IPv6Address | None = None
    revision: int | None = Field(default=None, description="The revision that the switch last said it runs.")
    datapath: Datapath | None = None
    version: str | None = Field(default=None, description="The release of the switch's agent.")
    drops: DropCounters | None = None


class Status(BaseModel):
    revision: int
    switches: tuple[SwitchStatus, ...]
    tunnels: tuple[TunnelStatus, ...] = Field(
        description="`path_mtu` is the longest IP packet that the WAN carries between the two, `payload_mtu` "
        "the longest payload of an untagged frame that crosses in one piece, and `fragments_pass` whether "
        "longer ones can cross. Each is of the worse direction, and null while unknown."
    )
    alarms: tuple[Alarm, ...]


def summarise(
    desired: Desired, observed: Observed, remembered: Mapping[str, Sighting], revoked: Set[str]
) -> Status:
    """`remembered` stands in for the switches that have not connected since the controller started."""
    switches = tuple(
        _switch_status(
            switch, desired, observed, observed.sightings.get(name) or remembered.get(name), revoked
        )
        for name, switch in sorted(desired.intent.switches.items())
    )
    return Status(
        revision=desired.revision, switches=switches, tunnels=observed.tunnels, alarms=observed.alarms
    )


def _switch_status(
    switch: Switch, desired: Desired, observed: Observed, seen: Sighting | None, revoked: Set[str]
) -> SwitchStatus:
    enrolment = desired.enrolments.get(switch.name)
    status = SwitchStatus(
        name=switch.name,
        role=switch.role,
        description=switch.description,
        hubs=observed.hubs.get(switch.name, ()),
        drained=switch.name in desired.drained,
        enrolled=enrolment is not None,
        revoked=enrolment is None and switch.name in revoked,
        hit=enrolment.identity.hit if enrolment else None,
    )
    if seen and enrolment:
        status.online = seen.online
        status.held = seen.held
        status.active_hub = seen.active_hub if seen.online else None
        status.last_seen = seen.last_seen
        status.address = seen.address
        status.revision = seen.revision
        status.datapath = seen.datapath
        status.version = seen.software
        status.drops = seen.drops
    return status
