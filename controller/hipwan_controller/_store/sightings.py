"""When and where each switch was last heard from, kept across restarts."""

from collections.abc import Mapping
from dataclasses import asdict
from ipaddress import ip_address

from pydantic import TypeAdapter
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from hipwan_channel import Datapath, DropCounters
from hipwan_controller._state import Sighting
from hipwan_controller._store.tables import SightingRow

_DROPS = TypeAdapter(DropCounters)
_SQL_INTEGERS = range(2**31)


def load_sightings(session: Session) -> dict[str, Sighting]:
    """Every switch that was ever seen, as offline."""
    return {
        row.switch: Sighting(
            online=False,
            last_seen=row.last_seen,
            address=ip_address(row.address),
            revision=row.revision,
            datapath=Datapath(row.datapath),
            software=row.software,
            drops=_DROPS.validate_python(row.drops),
        )
        for row in session.scalars(select(SightingRow))
    }


def save_sightings(session: Session, sightings: Mapping[str, Sighting]) -> None:
    rows = {row.switch: row for row in session.scalars(select(SightingRow))}
    for switch, sighting in sightings.items():
        row = rows.get(switch) or SightingRow(switch=switch)
        row.last_seen = sighting.last_seen
        row.address = str(sighting.address)
        # Revision and software are the switch's own word, and one bad switch must not fail the rest.
        row.revision = sighting.revision if (sighting.revision or 0) in _SQL_INTEGERS else None
        row.software = "".join(filter(str.isprintable, sighting.software[:100]))
        row.datapath = sighting.datapath.value
        row.drops = asdict(sighting.drops)
        session.add(row)


def forget_sighting(session: Session, switch: str) -> None:
    session.execute(delete(SightingRow).filter_by(switch=switch))
