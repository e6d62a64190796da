"""The pages that an operator sees after logging in."""

from datetime import UTC, datetime

from apiflask import APIBlueprint
from flask import render_template
from flask_login import login_required

from hipwan_web._context import current_controller

blueprint = APIBlueprint("pages", __name__, enable_openapi=False)


@blueprint.before_request
@login_required  # type: ignore[untyped-decorator]
def _only_after_login() -> None:
    return None


@blueprint.get("/")
def switches() -> str:
    return render_template("switches.html", status=current_controller().status())


@blueprint.app_template_filter("ago")
def _ago(moment: datetime) -> str:
    seconds = int((datetime.now(UTC) - moment).total_seconds())
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{seconds // length} {unit} ago"
    return f"{seconds} s ago" if seconds >= 10 else "just now"
