"""The names at which switches find the controllers of this store, and who answers to each now."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from hipwan_controller._store import postgres
from hipwan_controller._store.tables import ControllerRow


class ControllerName(BaseModel):
    name: str = Field(description="As a controller gave it with `--advertise`.")
    state: Literal["leader", "standby", "absent"] = Field(description="Of the controller that has this name.")
    web_port: int
    channel_port: int

    @property
    def url(self) -> str:
        return url_of(self.name, self.web_port)


class Controllers(BaseModel):
    names: tuple[ControllerName, ...] = Field(description="Tokens and switches are given all of these.")
    standbys: int = Field(description="How many controllers are ready to take over.")


@dataclass(frozen=True, kw_only=True)
class Ports:
    web: int
    openflow: int
    channel: int


def url_of(host: str, port: int) -> str:
    return f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"


def load_names(session: Session) -> tuple[str, ...]:
    return tuple(session.scalars(select(ControllerRow.name).order_by(ControllerRow.id)))


def load_controllers(session: Session, *, shared: bool) -> Controllers:
    rows = session.scalars(select(ControllerRow).order_by(ControllerRow.id)).all()
    names = {row.name for row in rows}
    leader, standbys = postgres.attendance(session.connection(), names) if shared else (names, [])
    waiting = set[str]().union(*standbys)
    return Controllers(
        names=tuple(
            ControllerName(
                name=row.name,
                state="leader" if row.name in leader else "standby" if row.name in waiting else "absent",
                web_port=row.web_port,
                channel_port=row.channel_port,
            )
            for row in rows
        ),
        standbys=len(standbys),
    )


def save_names(session: Session, names: Sequence[str], ports: Ports) -> None:
    """It writes nothing if nothing is new, so that a controller starts on a full disk."""
    rows = {row.name: row for row in session.scalars(select(ControllerRow))}
    for name in dict.fromkeys(names):
        row = rows.get(name) or ControllerRow(name=name)
        row.web_port, row.channel_port = ports.web, ports.channel
        session.add(row)
    session.flush()


def remove_names(session: Session, names: Collection[str]) -> None:
    if names:
        session.execute(delete(ControllerRow).where(ControllerRow.name.in_(names)))
