"""What must stay put about hubs: whose spokes are whose, which are drained, and which cannot meet."""

from collections.abc import Set
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session

from hipwan_controller._homes import Homes, assign_homes
from hipwan_controller._store.tables import BrokenPathRow, DrainRow, HomeRow
from hipwan_controller.intent import Intent, Role


def load_homes(session: Session) -> Homes:
    return {row.spoke: tuple(row.hubs) for row in session.scalars(select(HomeRow))}


def rehome(session: Session, intent: Intent) -> None:
    """Give every spoke of `intent` its hubs, and forget the drain of what is no longer a hub."""
    rows = {row.spoke: row for row in session.scalars(select(HomeRow))}
    for spoke, hubs in assign_homes(intent, load_homes(session)).items():
        row = rows.pop(spoke, None) or HomeRow(spoke=spoke)
        row.hubs = list(hubs)
        session.add(row)
    for row in rows.values():
        session.delete(row)
    for drain in session.scalars(select(DrainRow)).all():
        if drain.hub not in intent.switches or intent.switches[drain.hub].role is not Role.HUB:
            session.delete(drain)


def load_drained(session: Session) -> frozenset[str]:
    return frozenset(session.scalars(select(DrainRow.hub)))


def add_drain(session: Session, hub: str, *, author: str, now: datetime) -> None:
    session.add(DrainRow(hub=hub, author=author, created_at=now))


def remove_drain(session: Session, hub: str) -> None:
    session.delete(session.get_one(DrainRow, hub))


def load_broken_paths(session: Session) -> frozenset[frozenset[str]]:
    return frozenset(frozenset((row.a, row.b)) for row in session.scalars(select(BrokenPathRow)))


def save_broken_paths(session: Session, paths: Set[frozenset[str]]) -> None:
    rows = {frozenset((row.a, row.b)): row for row in session.scalars(select(BrokenPathRow))}
    for healed in rows.keys() - paths:
        session.delete(rows[healed])
    session.add_all(BrokenPathRow(a=min(path), b=max(path)) for path in paths - rows.keys())
