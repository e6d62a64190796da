"""Who changed the intent, when, why and how."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import Session, defer

from hipwan_controller._changes.wording import describe, file_difference
from hipwan_controller._paging import Page
from hipwan_controller._refusals import UnknownError
from hipwan_controller._store.revisions import intent_of, latest_number, text_of
from hipwan_controller._store.tables import ProbationRow, RevisionRow

_SENTENCES_IN_A_SUMMARY = 2


@dataclass(frozen=True, kw_only=True)
class RevisionEntry:
    number: int
    created_at: datetime
    author: str
    message: str
    summary: str
    confirm_by: datetime | None
    """While it awaits confirmation, when it will be undone."""


@dataclass(frozen=True, kw_only=True)
class RevisionDetail(RevisionEntry):
    changes: tuple[str, ...]
    diff: str
    text: str


def find_revision(session: Session, number: int) -> RevisionRow:
    if not 0 <= number <= (latest := latest_number(session)):
        raise UnknownError(f"there is no revision {number}; the latest is {latest}")
    return session.get_one(RevisionRow, number)


class History:
    def __init__(self) -> None:
        # A revision never changes, and a summary costs the reading of two whole intents.
        self._summaries: dict[int, str] = {}

    def page(self, session: Session, *, limit: int, offset: int) -> Page[RevisionEntry]:
        newest_first = (
            select(RevisionRow).options(defer(RevisionRow.intent)).order_by(RevisionRow.number.desc())
        )
        rows = session.scalars(newest_first.limit(limit).offset(offset)).all()
        items = [self._entry(session, row) for row in rows]
        return Page(items=items, total=latest_number(session) + 1, limit=limit, offset=offset)

    def detail(self, session: Session, number: int) -> RevisionDetail:
        row, previous = find_revision(session, number), max(number - 1, 0)
        text, names = text_of(session, number), (f"revision {previous}", f"revision {number}")
        return RevisionDetail(
            **vars(self._entry(session, row)),
            changes=tuple(_changes(session, row)),
            diff=file_difference(text_of(session, previous), text, names),
            text=text,
        )

    def _entry(self, session: Session, row: RevisionRow) -> RevisionEntry:
        if row.number not in self._summaries:
            sentences = _changes(session, row) or ["The empty intent of a new controller."]
            if rest := sentences[_SENTENCES_IN_A_SUMMARY:]:
                sentences[_SENTENCES_IN_A_SUMMARY:] = [f"And {len(rest):,} more."]
            self._summaries[row.number] = " ".join(sentences)
        probation = session.get(ProbationRow, row.number)
        return RevisionEntry(
            number=row.number,
            created_at=row.created_at,
            author=row.author,
            message=row.message,
            summary=self._summaries[row.number],
            confirm_by=probation.deadline if probation else None,
        )


def _changes(session: Session, row: RevisionRow) -> list[str]:
    return describe(intent_of(session.get_one(RevisionRow, max(row.number - 1, 0))), intent_of(row))
