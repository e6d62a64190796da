"""The audit log: who did what, and when."""

import csv
import io
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Select, delete, event, func, or_, select
from sqlalchemy.orm import Session

from hipwan_controller._paging import Moment, Page, page_of_rows
from hipwan_controller._refusals import StoreError
from hipwan_controller._store.database import Database
from hipwan_controller._store.tables import AuditRow

_log = logging.getLogger(__name__)

# No user can have these names.
CONTROLLER = "(controller)"
_STRANGER = "(stranger)"

_KEPT = 500_000
_KEPT_OF_STRANGERS = 10_000
_STRANGERS_A_MINUTE = 30
_PRUNE_EVERY = 100
_LONGEST_TEXT = 1000
_CSV_BATCH = 1000
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


class AuditEntry(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    id: int
    at: datetime
    actor: str
    action: str
    subject: str
    detail: str


class AuditFilter(BaseModel):
    actor: str | None = None
    action: str | None = Field(
        default=None, description="Whole, as in `user.add`, or a family, as in `user`."
    )
    subject: str | None = None
    since: Moment | None = None
    until: Moment | None = None


class Audit:
    def __init__(self, database: Database, forward: Callable[[AuditEntry], None] | None = None) -> None:
        """`forward` gets each entry once it is stored, and must not block."""
        self._database = database
        self._forward = forward
        self._lock = threading.Lock()
        self._written = Counter[bool]()
        self._recent_strangers = deque[float](maxlen=_STRANGERS_A_MINUTE)
        self._left_out = 0

    def record(
        self, actor: str, action: str, subject: str, detail: str = "", session: Session | None = None
    ) -> None:
        """`action` is `thing.verb`, as in `switch.revoke`. With a session, the entry shares its fate."""
        if session is not None:
            self._add(session, actor, action, subject, detail)
            return
        with self._database.writing() as own:
            self._add(own, actor, action, subject, detail)

    def record_stranger(self, action: str, subject: str, detail: str) -> None:
        """For a refusal that anyone can cause. These are rationed, and never push out other entries."""
        with self._lock:
            recent, now = self._recent_strangers, time.monotonic()
            if len(recent) == recent.maxlen and now - recent[0] < 60:
                self._left_out += 1
                return
            recent.append(now)
            left_out, self._left_out = self._left_out, 0
        if left_out:
            detail = f"(after {left_out} unrecorded refusals) {detail}"
        try:
            with self._database.writing() as session:
                self._add(session, _STRANGER, action, subject, detail)
        except StoreError as error:
            _log.warning("could not record a refusal: %s", error)

    def page(self, wanted: AuditFilter, *, limit: int, offset: int) -> Page[AuditEntry]:
        """Newest first."""
        with self._database.reading() as session:
            query = _matching(wanted).order_by(AuditRow.id.desc())
            return page_of_rows(Page[AuditEntry], session, query, limit=limit, offset=offset)

    def as_csv(self, wanted: AuditFilter) -> Iterator[str]:
        """Oldest first, and in pieces, so that a slow reader holds no lock."""
        yield _csv([AuditEntry.model_fields])
        last = 0
        while True:
            with self._database.reading() as session:
                query = _matching(wanted).where(AuditRow.id > last).order_by(AuditRow.id).limit(_CSV_BATCH)
                entries = [AuditEntry.model_validate(row) for row in session.scalars(query)]
            if not entries:
                return
            yield _csv(entry.model_dump(mode="json").values() for entry in entries)
            last = entries[-1].id

    def _add(self, session: Session, actor: str, action: str, subject: str, detail: str) -> None:
        row = AuditRow(
            at=datetime.now(UTC),
            actor=_plain(actor),
            action=action,
            subject=_plain(subject),
            detail=_plain(detail),
            anonymous=actor == _STRANGER,
        )
        session.add(row)
        session.flush()
        if self._written[row.anonymous] % _PRUNE_EVERY == 0:
            _prune(session, row.anonymous)
        self._written[row.anonymous] += 1
        if forward := self._forward:
            entry = AuditEntry.model_validate(row)
            event.listen(session, "after_commit", lambda _: forward(entry))


def _prune(session: Session, anonymous: bool) -> None:
    kept = _KEPT_OF_STRANGERS if anonymous else _KEPT
    ids = select(AuditRow.id).filter_by(anonymous=anonymous).order_by(AuditRow.id.desc())
    if surplus := session.scalar(ids.offset(kept).limit(1)):
        session.execute(delete(AuditRow).filter_by(anonymous=anonymous).where(AuditRow.id <= surplus))


def _matching(wanted: AuditFilter) -> Select[Any]:
    query = select(AuditRow)
    if wanted.actor:
        query = query.filter_by(actor=_plain(wanted.actor))
    if wanted.subject:
        query = query.filter_by(subject=_plain(wanted.subject))
    if action := _plain(wanted.action or ""):
        family = func.substr(AuditRow.action, 1, len(action) + 1) == f"{action}."
        query = query.where(or_(AuditRow.action == action, family))
    if wanted.since:
        query = query.where(AuditRow.at >= wanted.since)
    if wanted.until:
        query = query.where(AuditRow.at < wanted.until)
    return query


def _plain(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text[:_LONGEST_TEXT])


def _csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows([_inert(str(cell)) for cell in row] for row in rows)
    return text.getvalue()


def _inert(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula. Set to semicolons, it starts a cell at each."""
    parts = cell.split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_FORMULA_STARTS) else part for part in parts)
