"""What the controllers of one store tell each other."""

from sqlalchemy import delete, inspect
from sqlalchemy.orm import Session

from hipwan_controller._store.tables import FactRow

_AUTHORITY = "ca_sha256"
_LED = "led"


def load_authority(session: Session) -> bytes | None:
    """The digest of the CA's certificate. A standby or a backup may meet a schema without the table."""
    if not inspect(session.connection()).has_table(FactRow.__tablename__):
        return None
    row = session.get(FactRow, _AUTHORITY)
    return bytes.fromhex(row.value) if row else None


def save_authority(session: Session, digest: bytes) -> None:
    session.merge(FactRow(name=_AUTHORITY, value=digest.hex()))


def mark_led(session: Session) -> bool:
    """Return whether the last leader left without saying that it had let go of the switches."""
    was_led = session.get(FactRow, _LED) is not None
    session.merge(FactRow(name=_LED, value=""))
    return was_led


def mark_vacant(session: Session) -> None:
    session.execute(delete(FactRow).filter_by(name=_LED))
