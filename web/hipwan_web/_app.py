"""The Flask application: REST and pages over one controller."""

from importlib.metadata import version
from typing import Any

from apiflask import APIFlask
from flask import Response, request
from flask.json.provider import DefaultJSONProvider
from pydantic_core import from_json

from hipwan_controller.service import Controller, UserRole
from hipwan_web import _api, _auth, _context, _errors, _login, _pages
from hipwan_web._options import refuse_repeated_keys
from hipwan_web._rest import accounts, changes, client_keys, diagnosis, monitoring

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _StrictJson(DefaultJSONProvider):
    sort_keys = False

    def loads(self, s: str | bytes, **kwargs: Any) -> Any:
        """The standard parser overflows the stack on deep nesting, and lets half a character through."""
        value = from_json(s, allow_inf_nan=False)
        refuse_repeated_keys(s)
        return value


def create_app(controller: Controller) -> APIFlask:
    # APIFlask's own page of documentation loads its scripts from the internet.
    app = APIFlask(
        __package__,
        title="hipwan",
        version=version("hipwan"),
        spec_path=f"{_api.PREFIX}/openapi.json",
        docs_path=None,
    )
    app.config["MAX_CONTENT_LENGTH"] = 64 << 10
    app.config["SPEC_DECORATORS"] = [_auth.requires(UserRole.VIEWER)]
    app.json = _StrictJson(app)
    _context.attach(app, controller)
    _errors.install(app)
    rest = [part.blueprint for part in (_api, accounts, monitoring, changes, diagnosis, client_keys)]
    _login.install(app, controller, without_cookies=rest)
    for blueprint in (*rest, _login.blueprint):
        app.register_blueprint(blueprint)
    _pages.install(app)
    app.after_request(_add_headers)
    app.spec_processor(_complete_spec)
    return app


def _complete_spec(spec: Any) -> Any:
    _api.describe_bodies(spec)
    changes.describe_bodies(spec)
    _api.describe_texts(spec)
    _errors.describe_errors(spec)
    return spec


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    if request.endpoint != "static":
        response.headers["Cache-Control"] = "no-store"
    return response
