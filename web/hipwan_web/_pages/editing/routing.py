"""What the routes of the editors have in common."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from apiflask import APIBlueprint
from flask import current_app, render_template, request
from flask_login import current_user

from hipwan_controller.service import UnknownError, UserRole
from hipwan_web._pages.visitors import may, needs, pages

_View = TypeVar("_View", bound=Callable[..., Any])

STEPS = ("GET", "POST")
"""The form, its plan and the save all have one address."""

# A network file of 4 MiB, both typed and uploaded, with a carriage return added to each line.
_LARGE_FORM = 16 << 20


def editor_pages(name: str, *, section: str) -> APIBlueprint:
    """`section` is the blueprint of the menu entry that these pages belong under."""
    blueprint = pages(name)
    blueprint.context_processor(lambda: {"section": section})
    # This runs before the CSRF check, which is the first to read the form.
    blueprint.url_value_preprocessor(lambda _endpoint, _values: _make_room())
    return blueprint


def editor(view: _View) -> _View:
    """For operators. If what a form was about has been removed meanwhile, this hands back what was typed."""

    @wraps(view)
    def guarded(**place: str) -> Any:
        try:
            return view(**place)
        except UnknownError as error:
            if "etag" not in request.form:
                raise
            typed = {name: text for name, text in request.form.items() if f"was.{name}" in request.form}
            return render_template("editing/gone.html", cause=str(error), typed=typed), 409

    return needs(UserRole.OPERATOR)(cast(_View, guarded))


def large(view: _View) -> _View:
    """Lets an operator send this route a form as large as a network file."""
    vars(view)["is_large"] = True
    return view


def _make_room() -> None:
    view = current_app.view_functions[str(request.endpoint)]
    if getattr(view, "is_large", False) and current_user.is_authenticated and may("operator"):
        request.max_content_length = request.max_form_memory_size = _LARGE_FORM
