"""The intent, revision by revision, and the files that stated it."""

import hashlib
from dataclasses import dataclass
from datetime import datetime

from pydantic import TypeAdapter
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from hipwan_controller._store.hubs import rehome
from hipwan_controller._store.numbering import OutOfNumbersError, renumber
from hipwan_controller._store.tables import DocumentRow, RevisionRow
from hipwan_controller.intent import Document, Intent

# The model's field names are thus a stored format: a new field needs a default, a renamed one a migration.
_STORED_INTENT = TypeAdapter(Intent)


@dataclass(frozen=True, kw_only=True)
class Applied:
    revision: int
    changed: bool


@dataclass(frozen=True, kw_only=True)
class Exported:
    revision: int
    text: str

    @property
    def etag(self) -> str:
        """It changes with the wording too, or one editor could wipe out another's comments."""
        return f"{self.revision}-{hashlib.sha256(self.text.encode()).hexdigest()[:16]}"


def load_intent(session: Session) -> tuple[int, Intent]:
    """The latest revision's number and intent."""
    row = session.scalars(select(RevisionRow).order_by(RevisionRow.number.desc()).limit(1)).one()
    return row.number, intent_of(row)


def latest_number(session: Session) -> int:
    return session.scalars(select(func.max(RevisionRow.number))).one()


def intent_of(row: RevisionRow) -> Intent:
    return _STORED_INTENT.validate_json(row.intent)


def text_of(session: Session, revision: int) -> str:
    """The last wording that a revision had."""
    texts = select(DocumentRow.text).where(DocumentRow.revision == revision)
    return session.scalars(texts.order_by(DocumentRow.id.desc()).limit(1)).one()


def load_document(session: Session) -> Exported:
    row = session.scalars(select(DocumentRow).order_by(DocumentRow.id.desc()).limit(1)).one()
    return Exported(revision=row.revision, text=row.text)


def record(
    session: Session, document: Document, intent: Intent, *, author: str, now: datetime, message: str = ""
) -> Applied:
    """Make `intent` a new revision unless it is the current one, and keep the wording of `document`."""
    number, current = load_intent(session)
    if changed := intent != current:
        number += 1
        stored = _STORED_INTENT.dump_json(intent).decode()
        session.add(RevisionRow(number=number, created_at=now, author=author, message=message, intent=stored))
        try:
            renumber(session, intent)
        except OutOfNumbersError as error:
            raise document.error((error.section,), str(error)) from error
        rehome(session, intent)
    if load_document(session) != Exported(revision=number, text=document.text):
        session.add(
            DocumentRow(
                revision=number, created_at=now, author=author, filename=document.filename, text=document.text
            )
        )
    return Applied(revision=number, changed=changed)
