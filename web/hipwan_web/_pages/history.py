"""The revisions of the intent, and the ways back to an earlier one."""

from flask import flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from hipwan_controller.service import ConflictError, PreconditionError, Terms, UserRole
from hipwan_web._context import current_controller
from hipwan_web._pages.editing.review import Proposal, offer
from hipwan_web._pages.editing.routing import STEPS
from hipwan_web._pages.listing import ROWS, offset
from hipwan_web._pages.visitors import needs, pages, visitor

blueprint = pages("history")


@blueprint.get("/history")
def index() -> str:
    page = current_controller().changes.history(limit=ROWS, offset=offset())
    return render_template("history/index.html", page=page)


@blueprint.get("/history/<int:number>")
def show(number: int) -> str:
    changes = current_controller().changes
    revision = changes.revision(number)
    return render_template("history/show.html", revision=revision, latest=changes.export().revision)


@blueprint.route("/history/<int:number>/rollback", methods=STEPS)
@needs(UserRole.OPERATOR)
def roll_back(number: int) -> ResponseReturnValue:
    changes = current_controller().changes
    proposal = Proposal(
        make=lambda terms: changes.rollback(number, author=visitor().name, terms=terms),
        then=url_for(".index"),
        ends_probation=True,
    )
    trail = [("History", url_for(".index")), (f"Revision {number}", url_for(".show", number=number))]
    return offer(f"Roll back to revision {number}", trail, changes.export(), proposal)


@blueprint.post("/history/confirm")
@needs(UserRole.OPERATOR)
def confirm() -> ResponseReturnValue:
    revision = request.form.get("revision", -1, type=int)
    try:
        current_controller().changes.confirm(author=visitor().name, revision=revision)
        flash(f"Revision {revision} is confirmed, and stays.", "good")
    except (ConflictError, PreconditionError):
        flash("Nothing was confirmed: that revision has been undone or replaced.", "bad")
    return redirect(url_for(".index"), 303)


@blueprint.post("/history/undo")
@needs(UserRole.OPERATOR)
def undo() -> ResponseReturnValue:
    """Do now what the end of the probation would. There is no plan first, since the plant may be down."""
    if number := _undone(request.form.get("revision", type=int)):
        flash(f"Rolled back, as revision {number}.", "good")
    else:
        flash("Nothing was rolled back: that revision no longer awaits confirmation.", "bad")
    return redirect(url_for(".index"), 303)


def _undone(revision: int | None) -> int | None:
    changes = current_controller().changes
    probation = changes.probation()
    if probation is None or probation.revision != revision:
        return None
    try:
        terms = Terms(if_revision=revision)
        return changes.rollback(probation.falls_back_to, author=visitor().name, terms=terms).revision
    except PreconditionError:
        return None
