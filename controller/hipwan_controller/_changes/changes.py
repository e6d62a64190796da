"""Changing the intent."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Literal

from sqlalchemy.orm import Session

from hipwan_controller._changes.history import History, RevisionDetail, RevisionEntry, find_revision
from hipwan_controller._changes.plans import ChangePlan, make_plan
from hipwan_controller._changes.probation import Probation, Watch, load_probation, save_probation
from hipwan_controller._changes.unkeyable import unkeyable
from hipwan_controller._changes.wording import file_difference
from hipwan_controller._core import Core
from hipwan_controller._paging import Page
from hipwan_controller._refusals import ConflictError, MalformedError, PreconditionError, UnknownError
from hipwan_controller._state import Desired
from hipwan_controller._store import hubs
from hipwan_controller._store.numbering import load_numbering
from hipwan_controller._store.revisions import Exported, intent_of, load_document, record, text_of
from hipwan_controller._token_plan import missing_users
from hipwan_controller._topology import Link
from hipwan_controller.intent import Document, Intent, IntentError, parse_intent, read_document
from hipwan_controller.intent._editing import ABSENT, edited, relative_to, value_at
from hipwan_controller.intent._problems import KeyPath, quote, suggest
from hipwan_controller.intent._tree import Value

_log = logging.getLogger(__name__)

MAX_MESSAGE = 500
_LONGEST_PROBATION = timedelta(hours=24)
_CONTROLLER = "(controller)"
_NAMED = {"switches": "switch", "networks": "network"}

_Proposal = Callable[[Exported], tuple[Document, Intent]]


@dataclass(frozen=True, kw_only=True)
class Terms:
    """How a change is to be made."""

    message: str = ""
    if_revision: int | None = None
    if_match: Collection[str] | None = None
    """ETags, one of which the file must still have."""
    confirm_within: timedelta | None = None
    dry_run: bool = False

    def __post_init__(self) -> None:
        if len(self.message) > MAX_MESSAGE or not self.message.isprintable():
            raise MalformedError(
                f"a message is one line of up to {MAX_MESSAGE} printable characters; reword it"
            )
        if self.confirm_within is not None and not timedelta(0) < self.confirm_within <= _LONGEST_PROBATION:
            raise MalformedError("the time to confirm within is out of range; choose from 1s to 24h")


_PLAINLY = Terms()


@dataclass(frozen=True, kw_only=True)
class Outcome:
    revision: int
    changed: bool
    warnings: tuple[str, ...]
    """What the intent asks for and no topology or exchange of keys can give."""
    etag: str
    probation: Probation | None = None
    plan: ChangePlan | None = None
    """Only of a dry run."""


@dataclass(frozen=True, kw_only=True)
class Part:
    value: Value
    """As the file has it: every single value is text, and defaults are not filled in. None if absent."""
    revision: int
    etag: str


@dataclass(frozen=True, kw_only=True)
class Confirmed:
    revision: int
    changed: bool


class Changes:
    """A method that is refused raises `IntentError` or a `RefusedError`, and changes nothing."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._history = History()
        with core.database.reading() as session:
            self._probation = load_probation(session)
        watch = Watch(self._watch_probation)
        core.on_start.append(watch.start)
        core.on_stop.append(watch.stop)

    def export(self) -> Exported:
        with self._core.database.reading() as session:
            return load_document(session)

    def read(self, path: KeyPath) -> Part:
        current = self.export()
        document = _stored(current.text)
        _check_is_defined(document, path)
        value = value_at(document, path)
        return Part(value=None if value is ABSENT else value, revision=current.revision, etag=current.etag)

    def apply(self, data: bytes, filename: str, *, author: str, terms: Terms = _PLAINLY) -> Outcome:
        """Replace the intent with what a network file states."""
        document = read_document(data, filename)
        intent = parse_intent(document)

        def propose(current: Exported) -> tuple[Document, Intent]:
            if intent == self._core.desired.intent and _is_export_of(current, document):
                return Document.unread(filename, current.text), intent
            return document, intent

        return self._change(propose, "apply", filename, author, terms)

    def edit(self, path: KeyPath, value: object, *, author: str, terms: Terms = _PLAINLY) -> Outcome:
        """Put `value` at `path`, or with None remove what is there. An index just past a list appends."""

        def propose(current: Exported) -> tuple[Document, Intent]:
            document = _stored(current.text)
            _check_is_defined(document, path if value is None else path[:-1])
            document = edited(document, path, ABSENT if value is None else value)
            return document, parse_intent(document)

        source = "/".join(map(str, path)) or "the network file"
        try:
            return self._change(propose, "edit", source, author, terms)
        except IntentError as error:
            raise relative_to(path, error) from None

    def rollback(self, number: int, *, author: str, terms: Terms = _PLAINLY) -> Outcome:
        """Make a new revision with the intent and the file of an old one."""
        terms = replace(terms, message=terms.message or f"Roll back to revision {number}")
        return self._change(self._revision(number), "rollback", f"revision {number}", author, terms)

    def probation(self) -> Probation | None:
        """The revision that awaits confirmation, if one does."""
        return self._probation

    def confirm(self, *, author: str, revision: int | None = None) -> Confirmed:
        """Keep the revision on probation. To repeat this is harmless; too late, it is refused."""
        with self._core.changing:
            self._revert_if_due()
            current, probation = self._core.desired.revision, self._probation
            with self._core.database.writing() as session:
                latest = find_revision(session, current)
                if latest.author == _CONTROLLER and revision != current:
                    raise ConflictError(f"too late: {latest.message}; apply the change again")
                _check_revision(revision, current)
                if probation:
                    save_probation(session, None)
                    self._core.audit.record(author, "intent.confirm", f"revision {current}", session=session)
            self._probation = None
        return Confirmed(revision=current, changed=probation is not None)

    def history(self, *, limit: int, offset: int = 0) -> Page[RevisionEntry]:
        """The newest first."""
        with self._core.database.reading() as session:
            return self._history.page(session, limit=limit, offset=offset)

    def revision(self, number: int) -> RevisionDetail:
        with self._core.database.reading() as session:
            return self._history.detail(session, number)

    def _revision(self, number: int) -> _Proposal:
        def propose(_current: Exported) -> tuple[Document, Intent]:
            with self._core.database.reading() as session:
                intent = intent_of(find_revision(session, number))
                return Document.unread(f"revision {number}", text_of(session, number)), intent

        return propose

    def _change(
        self,
        propose: _Proposal,
        verb: Literal["apply", "edit", "rollback"],
        source: str,
        author: str,
        terms: Terms,
    ) -> Outcome:
        with self._core.changing:
            self._revert_if_due()
            before, current, probation = self._core.desired, self.export(), self._probation
            _check_revision(terms.if_revision, current.revision)
            if terms.if_match is not None and current.etag not in terms.if_match:
                raise PreconditionError(
                    f"the network file has changed since it was read, and is at revision {current.revision}; "
                    "read it again, and redo the change"
                )
            document, intent = propose(current)
            # A second probation would fall back to a revision that nobody confirmed.
            undoes = verb == "rollback" and intent != before.intent and not terms.confirm_within
            differs = intent != before.intent or document.text != current.text
            blocked = probation is not None and differs and not undoes
            if not terms.dry_run:
                if blocked:
                    raise ConflictError(str(probation))
                return self._commit(document, intent, verb, source, author, terms)
            with self._core.database.writing() as session:
                after = self._record(session, document, intent, author, terms)
                session.rollback()
        # Planning a large fleet takes seconds, for which no other change should have to wait.
        diff = file_difference(current.text, document.text, (f"revision {current.revision}", source))
        plan = make_plan(before, after, self._core.runtime.observe(), etag=current.etag, diff=diff)
        if blocked:
            plan = replace(plan, warnings=(str(probation), *plan.warnings))
        return Outcome(
            revision=plan.revision, changed=plan.changed, warnings=plan.warnings, etag=plan.etag, plan=plan
        )

    def _commit(
        self, document: Document, intent: Intent, verb: str, source: str, author: str, terms: Terms
    ) -> Outcome:
        before, probation = self._core.desired, self._probation
        with self._core.database.writing() as session:
            was = load_document(session)
            after = self._record(session, document, intent, author, terms)
            now = load_document(session)
            notes = [source, terms.message]
            if changed := after.revision != before.revision:
                probation = None
                if terms.confirm_within:
                    deadline = datetime.now(UTC) + terms.confirm_within
                    probation = Probation(
                        revision=after.revision,
                        falls_back_to=before.revision,
                        deadline=deadline,
                        author=author,
                    )
                    notes.append(f"to be confirmed by {deadline:%Y-%m-%d %H:%M:%S} UTC")
                save_probation(session, probation)
            if now != was:
                action, detail = f"intent.{verb if changed else 'reword'}", "; ".join(filter(None, notes))
                self._core.audit.record(author, action, f"revision {after.revision}", detail, session)
        self._probation = probation
        if changed:
            _log.info("%s applied %s as revision %d", author, source, after.revision)
        self._core.publish(after)
        observed = self._core.runtime.observe()
        warnings = (
            *(alarm.message for alarm in observed.alarms if alarm.kind == "unreachable"),
            *missing_users(after),
            *unkeyable(after, (Link(initiator=t.b, responder=t.a) for t in observed.tunnels)),
        )
        return Outcome(
            revision=after.revision, changed=changed, warnings=warnings, etag=now.etag, probation=probation
        )

    def _record(
        self, session: Session, document: Document, intent: Intent, author: str, terms: Terms
    ) -> Desired:
        applied = record(
            session, document, intent, author=author, now=datetime.now(UTC), message=terms.message
        )
        if not applied.changed:
            return self._core.desired
        return replace(
            self._core.desired,
            revision=applied.revision,
            intent=intent,
            numbering=load_numbering(session),
            homes=hubs.load_homes(session),
            drained=hubs.load_drained(session),
        )

    def _watch_probation(self) -> None:
        if self._probation:
            with self._core.changing:
                self._revert_if_due()

    def _revert_if_due(self) -> None:
        if (probation := self._probation) and datetime.now(UTC) >= probation.deadline:
            number = probation.falls_back_to
            message = f"revision {probation.revision} was not confirmed, so revision {number} was restored"
            document, intent = self._revision(number)(self.export())
            self._commit(
                document, intent, "revert", f"revision {number}", _CONTROLLER, Terms(message=message)
            )
            _log.warning("%s", message)


@lru_cache(maxsize=1)
def _stored(text: str) -> Document:
    """Remembered, since a page reads many parts and a large file takes a second."""
    return read_document(text.encode(), "intent")


def _is_export_of(current: Exported, document: Document) -> bool:
    """The JSON form has no comments, and handing it back should not cost the file its own."""
    try:
        return document.text.lstrip().startswith("{") and document.plain() == _stored(current.text).plain()
    except IntentError:
        return False


def _check_revision(expected: int | None, current: int) -> None:
    if expected not in (None, current):
        raise PreconditionError(
            f"the intent is at revision {current}, not {expected}; see what changed with `hipwan history`"
        )


def _check_is_defined(document: Document, path: KeyPath) -> None:
    if len(path) > 1 and path[0] in _NAMED and value_at(document, path[:2]) is ABSENT:
        defined, name = value_at(document, path[:1]), str(path[1])
        remedy = suggest(
            name,
            defined if isinstance(defined, dict) else (),
            otherwise="`hipwan export` shows those that are",
        )
        raise UnknownError(f"{_NAMED[str(path[0])]} {quote(name)} is not defined; {remedy}")
