"""Logging in and out of the pages."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from apiflask import APIBlueprint
from flask import Blueprint, Flask, current_app, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from flask_login import LoginManager, UserMixin, current_user, login_user, logout_user
from flask_wtf.csrf import CSRFError, CSRFProtect

from hipwan_controller.service import Controller
from hipwan_web._context import current_controller
from hipwan_web._throttle import Throttle

_log = logging.getLogger(__name__)

_THROTTLE = "hipwan.throttle"

blueprint = APIBlueprint("login", __name__, enable_openapi=False)


@dataclass
class _Operator(UserMixin):  # type: ignore[misc]
    name: str
    login: str = field(repr=False)

    def get_id(self) -> str:
        """The cookie names a login and not a user, so that logging out also ends every copy of it."""
        return self.login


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
    logins.user_loader(_operator)
    logins.unauthorized_handler(lambda: redirect(url_for("login.show_form")))
    app.extensions[_THROTTLE] = Throttle()


@blueprint.get("/login")
def show_form() -> ResponseReturnValue:
    return redirect(url_for("pages.switches")) if current_user.is_authenticated else _form()


@blueprint.post("/login")
def log_in() -> ResponseReturnValue:
    throttle: Throttle = current_app.extensions[_THROTTLE]
    address = str(request.remote_addr)
    if wait := throttle.attempt(address, time.monotonic()):
        return _form(f"Too many attempts. Try again in {wait} s."), 429, {"Retry-After": str(wait)}
    name, password = request.form.get("username", "").strip(), request.form.get("password", "").strip()
    login = current_controller().accounts.log_in(name, password, datetime.now(UTC))
    if login is None:
        # Not the name: people type passwords there.
        _log.warning("refused a login from %s", address)
        return _form("Wrong user name or password."), 403
    _log.info("%s logged in from %s", name, address)
    throttle.forgive(address)
    session.clear()
    login_user(_Operator(name, login))
    return redirect(url_for("pages.switches"), 303)


@blueprint.post("/logout")
def log_out() -> ResponseReturnValue:
    if current_user.is_authenticated:
        current_controller().accounts.log_out(current_user.login)
    logout_user()
    return redirect(url_for("login.show_form"), 303)


def _operator(login: str) -> _Operator | None:
    name = current_controller().accounts.owner_of_login(login, datetime.now(UTC))
    return _Operator(name, login) if name else None


def _stale_form(_error: Exception) -> ResponseReturnValue:
    return _form("That form had expired, or came from another site. Nothing was done."), 400


def _form(error: str | None = None) -> str:
    return render_template("login.html", error=error)
