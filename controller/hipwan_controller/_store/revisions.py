"""The intent, revision by revision, and the files that stated it."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import TypeAdapter
from sqlalchemy import select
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


def load_intent(session: Session) -> tuple[int, Intent]:
    """The latest revision's number and intent."""
    row = session.scalars(select(RevisionRow).order_by(RevisionRow.number.desc()).limit(1)).one()
    return row.number, _STORED_INTENT.validate_json(row.intent)


def load_document(session: Session) -> Exported:
    row = session.scalars(select(DocumentRow).order_by(DocumentRow.id.desc()).limit(1)).one()
    return Exported(revision=row.revision, text=row.text)


def record(session: Session, document: Document, intent: Intent, *, author: str, now: datetime) -> Applied:
    """Make `intent` a new revision unless it is the current one, and keep the wording of `document`."""
    number, current = load_intent(session)
    if changed := intent != current:
        number += 1
        stored = _STORED_INTENT.dump_json(intent).decode()
        session.add(RevisionRow(number=number, created_at=now, author=author, intent=stored))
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
