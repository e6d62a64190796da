"""Who is calling a REST route, and whether they may."""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import wraps
from inspect import cleandoc
from typing import Any, TypeVar, cast

from apiflask import HTTPTokenAuth
from apiflask.scaffold import APIScaffold
from flask import g

from hipwan_controller.service import Principal, UserRole
from hipwan_web._context import current_controller
from hipwan_web._options import refuse_unheeded

_View = TypeVar("_View", bound=Callable[..., Any])

_bearer = HTTPTokenAuth(description="An API token, such as the value of HIPWAN_TOKEN.")


@_bearer.verify_token  # type: ignore[untyped-decorator]
def _owner(token: str) -> str | None:
    g.principal = current_controller().api_tokens.bearer_of(token, datetime.now(UTC)) if token else None
    return caller() if g.principal else None


def requires(role: UserRole) -> Callable[[_View], _View]:
    """Goes right under the route, so that a caller is turned away before the request is read."""

    def guard(view: _View) -> _View:
        @wraps(view)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            principal().require(role)
            refuse_unheeded(view)
            return view(*args, **kwargs)

        vars(guarded)["required_role"] = role
        guarded.__doc__ = f"{cleandoc(view.__doc__ or '')}\n\nNeeds the role {role}."
        return cast(_View, APIScaffold().auth_required(_bearer)(guarded))

    return guard


def principal() -> Principal:
    return cast(Principal, g.principal)


def caller() -> str:
    """The name that goes into the history and the audit log."""
    return principal().name
