"""Logging in and out of the pages."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from apiflask import APIBlueprint
from flask import Blueprint, Flask, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_login import LoginManager, UserMixin, current_user, login_user, logout_user
from flask_wtf.csrf import CSRFError, CSRFProtect

from hipwan_controller.service import (
    Challenge,
    Controller,
    PreconditionError,
    Principal,
    RefusedError,
    ThrottledError,
)
from hipwan_web._context import current_controller
from hipwan_web._errors import answer
from hipwan_web._return_address import local_page, wanted_page

_CHALLENGE = "challenge"
_STALE = "That form had expired, or came from another site. Nothing was done."

blueprint = APIBlueprint("login", __name__, enable_openapi=False)


@dataclass
class _Visitor(UserMixin):  # type: ignore[misc]
    principal: Principal

    @property
    def name(self) -> str:
        return self.principal.name

    def get_id(self) -> str | None:
        """The cookie names a login and not a user, so that logging out also ends every copy of it."""
        return self.principal.login


def install(app: Flask, controller: Controller, *, without_cookies: Iterable[Blueprint]) -> None:
    app.config.update(
        SECRET_KEY=controller.cookie_key,
        # Cookies ignore ports, so each controller on a host needs a name of its own.
        SESSION_COOKIE_NAME=f"__Host-hipwan-{controller.ca_sha256[:4].hex()}",
        SESSION_COOKIE_SECURE=True,
        SESSION_COOKIE_SAMESITE="Lax",
        WTF_CSRF_TIME_LIMIT=None,
    )
    protection = CSRFProtect(app)
    for exempt in without_cookies:
        protection.exempt(exempt)
    app.register_error_handler(CSRFError, _stale_form)
    logins = LoginManager(app)
    logins.user_loader(_visitor)
    logins.unauthorized_handler(_to_login)


@blueprint.get("/login")
def show_form() -> ResponseReturnValue:
    return _onwards() if current_user.is_authenticated else _form()


@blueprint.post("/login")
def log_in() -> ResponseReturnValue:
    logins, form = current_controller().logins, request.form
    address, now = str(request.remote_addr), datetime.now(UTC)
    try:
        if "code" in form:
            outcome: Principal | Challenge = logins.answer(
                session.get(_CHALLENGE, ""), form["code"], address=address, now=now
            )
        else:
            outcome = logins.log_in(
                form.get("username", ""), form.get("password", ""), address=address, now=now
            )
    except ThrottledError as error:
        text = f"Too many attempts. Try again in {error.wait} s."
        return _form(text, asks_code="code" in form), 429, {"Retry-After": str(error.wait)}
    except RefusedError as error:
        asks_code = "code" in form and not isinstance(error, PreconditionError)
        return _form(f"{str(error).capitalize()}.", asks_code=asks_code), 403
    if isinstance(outcome, Challenge):
        session[_CHALLENGE] = outcome.secret
        return _form(asks_code=True)
    session.clear()
    login_user(_Visitor(outcome))
    return _onwards()


@blueprint.post("/logout")
def log_out() -> ResponseReturnValue:
    if current_user.is_authenticated:
        current_controller().logins.log_out(current_user.get_id())
    logout_user()
    return redirect(url_for("login.show_form"), 303)


def _visitor(login: str) -> _Visitor | None:
    principal = current_controller().logins.holder_of(login, datetime.now(UTC))
    return _Visitor(principal) if principal else None


def _stale_form(_error: Exception) -> ResponseReturnValue:
    return answer(400, _STALE) if current_user.is_authenticated else (_form(_STALE), 400)


def _to_login() -> ResponseReturnValue:
    return redirect(url_for("login.show_form", next=_destination()))


def _onwards() -> ResponseReturnValue:
    return redirect(_destination() or url_for("overview.index"), 303)


def _destination() -> str | None:
    """The page that the visitor was on the way to, unless that is the overview."""
    is_at_login = request.path == url_for("login.show_form")
    page = local_page(request.args.get("next", "")) if is_at_login else wanted_page()
    return None if page == url_for("overview.index") else page


def _form(error: str | None = None, *, asks_code: bool = False) -> str:
    return render_template("login.html", error=error, asks_code=asks_code, destination=_destination())
