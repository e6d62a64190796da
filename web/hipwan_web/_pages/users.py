"""Managing who may log in."""

from datetime import UTC, datetime

from flask import flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from hipwan_controller.service import ConflictError, MalformedError, UserRole, WeakPasswordError
from hipwan_web._context import current_controller
from hipwan_web._pages.listing import EVERYTHING, listed
from hipwan_web._pages.visitors import chosen_role, needs, pages, visitor

blueprint = pages("users")


@blueprint.get("/users")
@needs(UserRole.ADMIN)
def index() -> str:
    page = listed(
        current_controller().users.page(by=visitor(), limit=EVERYTHING, offset=0).items,
        text=lambda user: f"{user.name} {user.role}",
        orders={
            "name": lambda user: user.name,
            "role": lambda user: user.role,
            "login": lambda user: user.last_login_at.timestamp() if user.last_login_at else 0,
        },
    )
    return render_template("users/index.html", page=page)


@blueprint.get("/new-user")
@needs(UserRole.ADMIN)
def new() -> str:
    return render_template("users/new.html", errors={})


@blueprint.post("/new-user")
@needs(UserRole.ADMIN)
def add() -> ResponseReturnValue:
    # The login takes a name in either case.
    name, role = request.form.get("name", "").strip().lower(), chosen_role()
    password = request.form.get("password", "")
    try:
        current_controller().users.add(name, role, password, by=visitor(), now=datetime.now(UTC))
    except (MalformedError, ConflictError) as error:
        field = "password" if isinstance(error, WeakPasswordError) else "name"
        return render_template("users/new.html", errors={field: str(error)}), 422
    flash(
        f"Added {name} as {role}. Give them the password; they can change it on their account page.", "good"
    )
    return redirect(url_for(".index"), 303)


@blueprint.get("/users/<name>")
@needs(UserRole.ADMIN)
def show(name: str) -> str:
    return _user_page(name)


@blueprint.post("/users/<name>/role")
@needs(UserRole.ADMIN)
def set_role(name: str) -> ResponseReturnValue:
    try:
        user = current_controller().users.set_role(name, chosen_role(), by=visitor())
    except ConflictError as error:
        return _user_page(name, role=str(error)), 409
    flash(f"{name} has the role {user.role}.", "good")
    has_stepped_down = name == visitor().name and user.role < UserRole.ADMIN
    return redirect(url_for("account.index") if has_stepped_down else url_for(".show", name=name), 303)


@blueprint.post("/users/<name>/password")
@needs(UserRole.ADMIN)
def set_password(name: str) -> ResponseReturnValue:
    try:
        current_controller().users.set_password(name, request.form.get("password", ""), by=visitor())
    except WeakPasswordError as error:
        return _user_page(name, password=str(error)), 422
    flash(f"{name} has a new password, and must log in again.", "good")
    return redirect(url_for(".show", name=name), 303)


@blueprint.post("/users/<name>/reset-codes")
@needs(UserRole.ADMIN)
def reset_totp(name: str) -> ResponseReturnValue:
    current_controller().users.reset_totp(name, by=visitor())
    flash(f"{name} now logs in without a code.", "good")
    return redirect(url_for(".show", name=name), 303)


@blueprint.post("/users/<name>/remove")
@needs(UserRole.ADMIN)
def remove(name: str) -> ResponseReturnValue:
    current_controller().users.remove(name, by=visitor())
    if name == visitor().name:
        return redirect(url_for("login.show_form"), 303)
    flash(f"Removed {name}, with their logins and API tokens.", "good")
    return redirect(url_for(".index"), 303)


def _user_page(name: str, **errors: str) -> str:
    controller = current_controller()
    user = controller.users.named(name, by=visitor())
    tokens = controller.api_tokens.page(by=visitor(), now=datetime.now(UTC), limit=EVERYTHING, offset=0)
    owned = [token.name for token in tokens.items if token.owner == name]
    return render_template("users/show.html", user=user, tokens=owned, errors=errors)
