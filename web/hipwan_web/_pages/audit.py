"""Who did what, and when."""

from flask import Response, render_template, request
from flask.typing import ResponseReturnValue
from pydantic import ValidationError

from hipwan_controller.service import AuditFilter, UserRole
from hipwan_web._context import current_controller
from hipwan_web._pages.listing import ROWS, offset
from hipwan_web._pages.visitors import needs, pages
from hipwan_web._rest.monitoring import audit_as_csv

blueprint = pages("audit")


@blueprint.get("/audit")
@needs(UserRole.ADMIN)
def index() -> str:
    page = current_controller().audit.page(AuditFilter.model_validate(_asked()), limit=ROWS, offset=offset())
    return render_template("audit/index.html", page=page, asked=_asked(), errors={})


@blueprint.get("/audit.csv")
@needs(UserRole.ADMIN)
def download() -> Response:
    return audit_as_csv(AuditFilter.model_validate(_asked()))


@blueprint.errorhandler(ValidationError)
def _bad_times(error: ValidationError) -> ResponseReturnValue:
    errors = {fault["loc"][0]: "write a date and time, as in 2026-01-31T08:00" for fault in error.errors()}
    return render_template("audit/index.html", page=None, asked=_asked(), errors=errors), 422


def _asked() -> dict[str, str]:
    return {key: text for key in AuditFilter.model_fields if (text := request.args.get(key, "").strip())}
