"""Every failure as an answer: RFC 9457 JSON for REST, a page for a browser."""

import logging
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from apiflask import APIFlask, HTTPError
from flask import Response, current_app, render_template, request
from flask_login import current_user

from hipwan_controller.intent import IntentError
from hipwan_controller.service import (
    ConflictError,
    DeniedError,
    PreconditionError,
    RefusedError,
    StoreError,
    ThrottledError,
    UnknownError,
)
from hipwan_web._return_address import previous_page
from hipwan_web._schemas import FileProblem, ProblemDetails

_log = logging.getLogger(__name__)

PROBLEM_JSON = "application/problem+json"
FOR_PROGRAMS = ("/api/", "/metrics", "/healthz")
_REFUSALS = {
    DeniedError: 403,
    UnknownError: 404,
    ConflictError: 409,
    PreconditionError: 412,
    ThrottledError: 429,
}
_DETAILS = {
    401: 'the API token is missing, wrong or expired; send "Authorization: Bearer $HIPWAN_TOKEN"',
    404: "there is nothing at this address",
    413: "the request is too large",
    500: "the controller failed; its log has the cause",
}


def install(app: APIFlask) -> None:
    app.error_processor(_http_error)
    app.register_error_handler(IntentError, _bad_file)
    app.register_error_handler(RefusedError, _refusal)
    app.register_error_handler(StoreError, _store_failure)


def describe_errors(spec: dict[str, Any]) -> None:
    """Put what this module really answers in place of APIFlask's own shape of error."""
    schemas = spec["components"]["schemas"]
    schemas.pop("HTTPError", None)
    schemas.pop("ValidationError", None)
    problem = ProblemDetails.model_json_schema(ref_template="#/components/schemas/{model}")
    schemas.update(problem.pop("$defs"), ProblemDetails=problem)
    content = {PROBLEM_JSON: {"schema": {"$ref": "#/components/schemas/ProblemDetails"}}}
    for operations in spec["paths"].values():
        for operation in operations.values():
            successes = {code: shape for code, shape in operation["responses"].items() if code < "400"}
            operation["responses"] = successes | {"default": {"description": "Refused", "content": content}}


def _http_error(error: HTTPError) -> Response:
    detail = _DETAILS.get(error.status_code) or _invalid_fields(error.detail) or str(error.message)
    response = answer(error.status_code, detail)
    response.headers.update(error.headers)
    if error.status_code == HTTPStatus.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _invalid_fields(by_location: Mapping[str, Mapping[str, list[str]]]) -> str:
    return "; ".join(
        f"{field}: {message.removeprefix('Value error, ')}"
        for fields in by_location.values()
        for field, messages in fields.items()
        for message in messages
    )


def _bad_file(error: IntentError) -> Response:
    return answer(422, str(error), [FileProblem.model_validate(problem) for problem in error.problems])


def _refusal(error: RefusedError) -> Response:
    status = next((status for kind, status in _REFUSALS.items() if isinstance(error, kind)), 400)
    response = answer(status, str(error))
    if isinstance(error, ThrottledError):
        response.headers["Retry-After"] = str(error.wait)
    return response


def _store_failure(error: StoreError) -> Response:
    _log.error("%s", error)
    return answer(503, str(error))


def answer(status: int, detail: str, problems: list[FileProblem] | None = None) -> Response:
    problem = ProblemDetails(title=HTTPStatus(status).phrase, status=status, detail=detail, problems=problems)
    if request.path.startswith(FOR_PROGRAMS):
        return Response(problem.model_dump_json(exclude_none=True), status, content_type=PROBLEM_JSON)
    return Response(_page(problem), status)


def _page(problem: ProblemDetails) -> str:
    if problem.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        # Not by `render_template`, which looks the visitor up in a store that may be what failed.
        return current_app.jinja_env.get_template("error.html").render(problem=problem)
    is_framed = current_user.is_authenticated
    return render_template("error.html", problem=problem, is_framed=is_framed, previous=previous_page())
