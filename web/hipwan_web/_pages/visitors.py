"""Who is looking at a page, and whether they may."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from apiflask import APIBlueprint
from flask import request
from flask_login import current_user, login_required

from hipwan_controller.service import MalformedError, Principal, UserRole

_View = TypeVar("_View", bound=Callable[..., Any])


def pages(name: str, role: UserRole = UserRole.VIEWER) -> APIBlueprint:
    """A blueprint whose every route needs a login with at least this role."""
    blueprint = APIBlueprint(name, __name__, enable_openapi=False)
    blueprint.before_request(login_required(lambda: visitor().require(role)))
    return blueprint


def needs(role: UserRole) -> Callable[[_View], _View]:
    """Goes right under the route of a page that a viewer may not use."""

    def guard(view: _View) -> _View:
        @wraps(view)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            visitor().require(role)
            return view(*args, **kwargs)

        return cast(_View, guarded)

    return guard


def visitor() -> Principal:
    return cast(Principal, current_user.principal)


def may(role: str) -> bool:
    """For templates, which offer only what the visitor may do."""
    return visitor().role >= UserRole(role)


def chosen_role() -> UserRole:
    """The one that a form gives to a user or a token."""
    try:
        return UserRole(request.form.get("role"))
    except ValueError:
        raise MalformedError("the form names no role; choose remote, viewer, operator or admin") from None
