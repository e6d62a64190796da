"""API tokens."""

from datetime import datetime

from sqlalchemy import select

from hipwan_controller._accounts.roles import Principal, UserRole
from hipwan_controller._secrets import digest
from hipwan_controller._store.database import Database
from hipwan_controller._store.tables import ApiTokenRow


class ApiTokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    def bearer_of(self, token: str, now: datetime) -> Principal | None:
        with self._database.reading() as session:
            row = session.scalar(select(ApiTokenRow).filter_by(digest=digest(token)))
            if row is None or (row.expires_at and row.expires_at <= now):
                return None
            return Principal(name=row.user.name, role=min(UserRole(row.role), UserRole(row.user.role)))
