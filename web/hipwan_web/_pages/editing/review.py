"""Showing the plan of a change, and saving it once the operator has seen that."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Protocol

from flask import flash, redirect, render_template, request
from flask.typing import ResponseReturnValue

from hipwan_controller.intent import IntentError, KeyPath, Problem
from hipwan_controller.service import (
    MAX_MESSAGE,
    ConflictError,
    MalformedError,
    Outcome,
    RevisionEntry,
    Terms,
)
from hipwan_web._context import current_controller
from hipwan_web._pages.visitors import visitor

Trail = Sequence[tuple[str, str]]
"""The label and address of each page above this one. Cancelling leads to the last."""

_PROBATIONS = {"2m": 2, "10m": 10, "30m": 30, "1h": 60}
_RIVALS_SHOWN = 5
# They travel in the cookie.
_WARNINGS_FLASHED = 3


class Version(Protocol):
    """Of the file that a page was made from."""

    @property
    def revision(self) -> int: ...

    @property
    def etag(self) -> str: ...


@dataclass(frozen=True, kw_only=True)
class Proposal:
    make: Callable[[Terms], Outcome]
    then: str
    """Where to go after saving."""
    posts_on: bool = False
    """`then` takes a POST."""
    focus: KeyPath = ()
    """Where in the file the form's entry will stand."""
    remarks: Sequence[str] = ()
    """Warnings beside those of the plan."""
    ends_probation: bool = False


def setting(path: KeyPath, value: object) -> Callable[[Terms], Outcome]:
    """The change that puts `value` at `path`, or with None removes what is there."""
    return lambda terms: current_controller().changes.edit(path, value, author=visitor().name, terms=terms)


def offer(title: str, trail: Trail, version: Version, proposal: Proposal) -> ResponseReturnValue:
    """All the steps of a change that needs no form."""
    try:
        return review(title, trail, version, proposal, {})
    except IntentError as error:
        faults = [placed(problem) for problem in error.problems]
        return render_template("editing/refused.html", title=title, trail=trail, faults=faults), 422


def review(
    title: str, trail: Trail, version: Version, proposal: Proposal, carried: Mapping[str, str]
) -> ResponseReturnValue:
    """Save if that is asked for, and else show the plan. `carried` are the fields of the form behind it."""
    rivals = rivals_of(version)
    message_error, status = None, 200 if rivals is None else 409
    if request.form.get("step") == "save" and rivals is None:
        try:
            return _saved(proposal, proposal.make(_terms(version)))
        except MalformedError as error:
            message_error, status = str(error), 422
        except ConflictError:
            status = 409  # A revision is on probation, as the plan will say.
    plan = proposal.make(Terms(if_match=[version.etag], dry_run=True)).plan
    assert plan
    if not plan.changed and not plan.diff:
        return unchanged(trail)
    probation = current_controller().changes.probation()
    ends_probation = probation is not None and proposal.ends_probation and plan.changed
    return render_template(
        "editing/plan.html",
        title=title,
        trail=trail,
        version=version,
        carried=carried,
        rivals=rivals,
        plan=plan,
        warnings=[*proposal.remarks, *(text for text in plan.warnings if text != str(probation))],
        blocked_by=None if ends_probation else probation,
        # A change that has to wait is saved from this very page, so it must not lose its time to confirm.
        probations=_PROBATIONS if plan.changed and not ends_probation else {},
        message_error=message_error,
        max_message=MAX_MESSAGE,
    ), status


def rivals_of(version: Version) -> list[RevisionEntry] | None:
    """The latest revisions since the posted page was made. None if the file is still the same."""
    if request.method != "POST" or request.form.get("etag") == version.etag:
        return None
    seen = request.form.get("revision", version.revision, type=int)
    latest = current_controller().changes.history(limit=_RIVALS_SHOWN).items
    return [entry for entry in latest if entry.number > seen]


def unchanged(trail: Trail) -> ResponseReturnValue:
    flash("Nothing to save: that is how it already is.", "")
    return redirect(trail[-1][1], 303)


def placed(problem: Problem) -> str:
    """A fault that lies outside of the form, with where it does."""
    steps = [str(step + 1) if isinstance(step, int) else step for step in problem.path]
    return f"At {' / '.join(steps)}: {problem.message}" if steps else problem.message


def _terms(version: Version) -> Terms:
    within = request.form.get("confirm_within", "")
    if within and within not in _PROBATIONS:
        raise MalformedError("choose one of the times to confirm within")
    return Terms(
        message=" ".join(request.form.get("message", "").split()),
        if_match=[version.etag],
        confirm_within=timedelta(minutes=_PROBATIONS[within]) if within else None,
    )


def _saved(proposal: Proposal, outcome: Outcome) -> ResponseReturnValue:
    if outcome.changed:
        flash(f"Saved as revision {outcome.revision}.", "good")
    else:
        flash("Saved. Only the wording of the file changed, so there is no new revision.", "good")
    for warning in outcome.warnings[:_WARNINGS_FLASHED]:
        flash(warning, "warn")
    return redirect(proposal.then, 307 if proposal.posts_on else 303)
