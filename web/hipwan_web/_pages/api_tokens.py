"""Making and revoking the tokens that scripts show."""

import math
from datetime import UTC, datetime, timedelta

from flask import flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from hipwan_controller.service import ConflictError, MalformedError, UnknownError, UserRole
from hipwan_web._context import current_controller
from hipwan_web._pages.listing import EVERYTHING, listed
from hipwan_web._pages.visitors import chosen_role, needs, pages, visitor

blueprint = pages("api_tokens")

_LIFETIMES = {
    "In a day": timedelta(days=1),
    **{f"In {days} days": timedelta(days=days) for days in (7, 30, 90, 365)},
    "Never": None,
}
_FIELD_AT_FAULT = {MalformedError: "name", UnknownError: "owner", ConflictError: "role"}


@blueprint.get("/api-tokens")
@needs(UserRole.ADMIN)
def index() -> str:
    tokens = current_controller().api_tokens
    page = listed(
        tokens.page(by=visitor(), now=datetime.now(UTC), limit=EVERYTHING, offset=0).items,
        text=lambda token: f"{token.name} {token.id} {token.owner} {token.role}",
        orders={
            "name": lambda token: token.name.casefold(),
            "owner": lambda token: token.owner,
            "role": lambda token: token.role,
            "expiry": lambda token: token.expires_at.timestamp() if token.expires_at else math.inf,
            "use": lambda token: token.last_used_at.timestamp() if token.last_used_at else 0,
        },
    )
    return render_template("api_tokens/index.html", page=page)


@blueprint.get("/new-api-token")
@needs(UserRole.ADMIN)
def new() -> str:
    return _form({})


@blueprint.post("/new-api-token")
@needs(UserRole.ADMIN)
def create() -> ResponseReturnValue:
    form, role = request.form, chosen_role()
    if form.get("expires") not in _LIFETIMES:
        return _form({"expires": "choose when the token expires"}), 422
    try:
        token = current_controller().api_tokens.create(
            form.get("name", "").strip(),
            role,
            _LIFETIMES[form["expires"]],
            owner=form.get("owner"),
            by=visitor(),
            now=datetime.now(UTC),
        )
    except (MalformedError, UnknownError, ConflictError) as error:
        return _form({_FIELD_AT_FAULT[type(error)]: str(error)}), 422
    # No redirect, which would have to carry the secret in a cookie.
    return render_template("api_tokens/created.html", token=token)


@blueprint.post("/api-tokens/<token_id>/revoke")
@needs(UserRole.ADMIN)
def revoke(token_id: str) -> ResponseReturnValue:
    token = current_controller().api_tokens.revoke(token_id, by=visitor(), now=datetime.now(UTC))
    flash(f'Revoked the token "{token.name}" of {token.owner}.', "good")
    return redirect(url_for(".index"), 303)


def _form(errors: dict[str, str]) -> str:
    users = current_controller().users.page(by=visitor(), limit=EVERYTHING, offset=0).items
    owners = [(user.name, f"{user.name} ({user.role})") for user in users]
    return render_template("api_tokens/new.html", owners=owners, lifetimes=list(_LIFETIMES), errors=errors)
