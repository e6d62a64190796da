"""The client keys that have been issued. The keys themselves are derived, and never stored."""

import secrets
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, delete, select
from sqlalchemy.orm import Session

from hipwan_channel import KeyHolder
from hipwan_controller._state import KeyBook
from hipwan_controller._store.tables import ClientKeyRow, SecretRow, UserRow

_SECRET = "flow tokens"
# A connection outlasts its key, and revoking that must still end it. Linux forgets a silent one in 5 days.
_KEPT_AFTER_EXPIRY = timedelta(days=7)


def load_key_book(session: Session) -> KeyBook:
    revoked = session.scalars(select(ClientKeyRow).where(ClientKeyRow.revoked_at.is_not(None)))
    return KeyBook(
        secret=session.get_one(SecretRow, _SECRET).value,
        users={row.name: row.id for row in session.execute(select(UserRow.name, UserRow.id))},
        revoked=frozenset(holder_of(row).mark for row in revoked),
    )


def holder_of(row: ClientKeyRow) -> KeyHolder:
    return KeyHolder(
        user=row.user_number, expires=int(row.expires_at.timestamp()), serial=bytes.fromhex(row.id)
    )


def revoke_keys(session: Session, which: ColumnElement[bool], now: datetime) -> list[ClientKeyRow]:
    """Return those that were not revoked before."""
    rows = list(session.scalars(select(ClientKeyRow).where(which, ClientKeyRow.revoked_at.is_(None))))
    for row in rows:
        row.revoked_at = now
    return rows


def change_secret(session: Session) -> None:
    session.get_one(SecretRow, _SECRET).value = secrets.token_bytes(32)


def forget_old_keys(session: Session, now: datetime) -> None:
    session.execute(delete(ClientKeyRow).where(ClientKeyRow.expires_at < now - _KEPT_AFTER_EXPIRY))
