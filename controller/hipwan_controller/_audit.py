"""The audit log: who did what, and when."""

from datetime import UTC, datetime

from sqlalchemy.orm import Session

from hipwan_controller._store.database import Database
from hipwan_controller._store.tables import AuditRow


class Audit:
    def __init__(self, database: Database) -> None:
        self._database = database

    def record(
        self, actor: str, action: str, subject: str, detail: str = "", session: Session | None = None
    ) -> None:
        """`action` is `thing.verb`, as in `switch.revoke`. With a session, the entry shares its fate."""
        if session is None:
            with self._database.writing() as own:
                return self.record(actor, action, subject, detail, own)
        now = datetime.now(UTC)
        session.add(AuditRow(at=now, actor=actor, action=action, subject=subject, detail=detail))
        return None
