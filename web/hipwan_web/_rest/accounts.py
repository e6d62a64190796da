"""Users, one's own account, and API tokens."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

from apiflask import APIBlueprint
from pydantic import BaseModel, ConfigDict, Field, PlainValidator

from hipwan_controller.service import ApiToken, NewApiToken, TotpOffer, User, UserRole
from hipwan_web._api import PREFIX
from hipwan_web._auth import principal, requires
from hipwan_web._context import current_controller
from hipwan_web._paging import Page, PageQuery
from hipwan_web._schemas import parse_lifetime

blueprint = APIBlueprint("accounts", __name__, tag="Accounts", url_prefix=PREFIX)

_Password = Annotated[str, Field(repr=False, json_schema_extra={"format": "password"})]


def _lifetime(text: object) -> timedelta | None:
    return None if text == "never" else parse_lifetime(text)


class _Input(BaseModel):
    model_config = ConfigDict(extra="forbid")


class RoleChange(_Input):
    role: UserRole


class Password(_Input):
    password: _Password


class NewUser(_Input):
    name: str
    role: UserRole
    password: _Password


class PasswordChange(_Input):
    current_password: _Password
    password: _Password


class TotpCode(_Input):
    code: str


class ApiTokenOrder(_Input):
    name: str = Field(description="What it is for.")
    role: UserRole
    owner: str | None = Field(default=None, description="The default is the caller.")
    expires: Annotated[timedelta | None, PlainValidator(_lifetime, json_schema_input_type=str)] = Field(
        default_factory=lambda: timedelta(days=90),
        description="A number and s, m, h or d, up to 365d, or `never`. The default is 90d.",
        examples=["90d"],
    )


class Caller(User):
    acting_as: UserRole = Field(description="The role of the token that was shown.")


@blueprint.get("/me")
@requires(UserRole.VIEWER)
@blueprint.output(Caller)
def read_caller() -> Caller:
    """Read whose token this is, and what it may do"""
    return Caller(**dict(current_controller().users.own(principal())), acting_as=principal().role)


@blueprint.put("/me/password")
@requires(UserRole.VIEWER)
@blueprint.input(PasswordChange, arg_name="body")
@blueprint.output(User)
def change_own_password(body: PasswordChange) -> User:
    """Change your password, and end your logins"""
    users = current_controller().users
    return users.change_own_password(body.current_password, body.password, by=principal(), now=_now())


@blueprint.post("/me/totp")
@requires(UserRole.VIEWER)
@blueprint.input(Password, arg_name="body")
@blueprint.output(TotpOffer)
def offer_totp(body: Password) -> TotpOffer:
    """Get a secret for an authenticator app

    Logins need a code only once the secret is confirmed.
    """
    return current_controller().users.offer_totp(body.password, by=principal(), now=_now())


@blueprint.put("/me/totp")
@requires(UserRole.VIEWER)
@blueprint.input(TotpCode, arg_name="body")
@blueprint.output(User)
def confirm_totp(body: TotpCode) -> User:
    """Confirm the secret with a code from the app"""
    return current_controller().users.confirm_totp(body.code, by=principal(), now=_now())


@blueprint.get("/users")
@requires(UserRole.ADMIN)
@blueprint.input(PageQuery, location="query", arg_name="query")
@blueprint.output(Page[User])
def list_users(query: PageQuery) -> Page[User]:
    """List the users"""
    return current_controller().users.page(by=principal(), limit=query.limit, offset=query.offset)


@blueprint.post("/users")
@requires(UserRole.ADMIN)
@blueprint.input(NewUser, arg_name="body")
@blueprint.output(User, status_code=201)
def add_user(body: NewUser) -> User:
    """Add a user"""
    return current_controller().users.add(body.name, body.role, body.password, by=principal(), now=_now())


@blueprint.patch("/users/<name>")
@requires(UserRole.ADMIN)
@blueprint.input(RoleChange, arg_name="body")
@blueprint.output(User)
def set_role(name: str, body: RoleChange) -> User:
    """Change a user's role

    It holds at once, for their logins and tokens too. The last admin stays one.
    """
    return current_controller().users.set_role(name, body.role, by=principal())


@blueprint.delete("/users/<name>")
@requires(UserRole.ADMIN)
@blueprint.output(User)
def remove_user(name: str) -> User:
    """Remove a user, with their logins and API tokens"""
    return current_controller().users.remove(name, by=principal())


@blueprint.put("/users/<name>/password")
@requires(UserRole.ADMIN)
@blueprint.input(Password, arg_name="body")
@blueprint.output(User)
def set_password(name: str, body: Password) -> User:
    """Set a user's password, and end their logins"""
    return current_controller().users.set_password(name, body.password, by=principal())


@blueprint.delete("/users/<name>/totp")
@requires(UserRole.ADMIN)
@blueprint.output(User)
def reset_totp(name: str) -> User:
    """Let a user log in without a code again"""
    return current_controller().users.reset_totp(name, by=principal())


@blueprint.get("/api-tokens")
@requires(UserRole.ADMIN)
@blueprint.input(PageQuery, location="query", arg_name="query")
@blueprint.output(Page[ApiToken])
def list_api_tokens(query: PageQuery) -> Page[ApiToken]:
    """List the API tokens, without their secrets"""
    tokens = current_controller().api_tokens
    return tokens.page(by=principal(), now=_now(), limit=query.limit, offset=query.offset)


@blueprint.post("/api-tokens")
@requires(UserRole.ADMIN)
@blueprint.input(ApiTokenOrder, arg_name="body")
@blueprint.output(NewApiToken, status_code=201)
def create_api_token(body: ApiTokenOrder) -> NewApiToken:
    """Make an API token"""
    tokens = current_controller().api_tokens
    return tokens.create(body.name, body.role, body.expires, owner=body.owner, by=principal(), now=_now())


@blueprint.delete("/api-tokens/<token_id>")
@requires(UserRole.ADMIN)
@blueprint.output(ApiToken)
def revoke_api_token(token_id: str) -> ApiToken:
    """Revoke an API token"""
    return current_controller().api_tokens.revoke(token_id, by=principal(), now=_now())


def _now() -> datetime:
    return datetime.now(UTC)
