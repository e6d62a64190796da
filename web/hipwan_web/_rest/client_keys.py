"""Protected services, and the client keys with which remote users reach them."""

import json
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from apiflask import APIBlueprint
from flask import request
from pydantic import BaseModel, ConfigDict, Field, PlainValidator

from hipwan_channel import encode
from hipwan_controller.service import Challenge, KeyRecord, ServiceView, UserRole
from hipwan_web._api import PREFIX
from hipwan_web._auth import principal, requires
from hipwan_web._context import current_controller
from hipwan_web._paging import Page, PageQuery
from hipwan_web._schemas import parse_lifetime

blueprint = APIBlueprint("client_keys", __name__, tag="Flow tokens", url_prefix=PREFIX)


class SignIn(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str
    password: str = Field(repr=False, json_schema_extra={"format": "password"})
    code: str | None = Field(default=None, description="From the user's authenticator app.")
    expires: Annotated[timedelta | None, PlainValidator(parse_lifetime, json_schema_input_type=str)] = Field(
        default_factory=lambda: None,
        description="A number and s, m, h or d. The default, and the most, is the intent's `key_lifetime`.",
    )


class SignedIn(BaseModel):
    code_needed: bool = Field(default=False, description="If so, there is no key: ask again with `code`.")
    key: dict[str, Any] | None = Field(
        default=None,
        description="The file for `hipwan-agent tokens install`. Put the names of services in its `chosen`.",
    )
    id: str | None = None
    expires_at: datetime | None = None


class KeyQuery(PageQuery):
    user: str | None = None


class RevokedKeys(BaseModel):
    keys: list[KeyRecord]
    warnings: list[str] = Field(description="The gateways that have not confirmed it within 5 s.")


@blueprint.get("/services")
@requires(UserRole.VIEWER)
@blueprint.input(PageQuery, location="query", arg_name="query")
@blueprint.output(Page[ServiceView])
def list_services(query: PageQuery) -> Page[ServiceView]:
    """List the protected services, with their DNS records"""
    services = current_controller().client_keys.services(by=principal())
    return Page[ServiceView].cut(services, limit=query.limit, offset=query.offset)


@blueprint.post("/login")
@blueprint.input(SignIn, arg_name="body")
@blueprint.output(SignedIn)
def sign_in(body: SignIn) -> SignedIn:
    """Exchange a user's password for a client key

    This is what `hipwan login` calls. It needs no API token, and gives none.
    """
    controller, address, now = current_controller(), str(request.remote_addr), _now()
    user = controller.logins.log_in(body.name, body.password, address=address, now=now)
    if isinstance(user, Challenge):
        if body.code is None:
            return SignedIn(code_needed=True)
        user = controller.logins.answer(user.secret, body.code, address=address, now=now)
    try:
        key = controller.client_keys.issue((), body.expires, by=user, now=now)
    finally:
        controller.logins.log_out(str(user.login))
    expires_at = datetime.fromtimestamp(key.holder.expires, UTC)
    return SignedIn(key=json.loads(encode(key)), id=key.holder.serial.hex(), expires_at=expires_at)


@blueprint.get("/client-keys")
@requires(UserRole.REMOTE)
@blueprint.input(KeyQuery, location="query", arg_name="query")
@blueprint.output(Page[KeyRecord])
def list_client_keys(query: KeyQuery) -> Page[KeyRecord]:
    """List your client keys, or as an admin everyone's"""
    keys = current_controller().client_keys
    return keys.page(query.user, by=principal(), now=_now(), limit=query.limit, offset=query.offset)


@blueprint.delete("/client-keys/<key_id>")
@requires(UserRole.REMOTE)
@blueprint.output(RevokedKeys)
def revoke_client_key(key_id: str) -> RevokedKeys:
    """Revoke a client key of yours, or as an admin anyone's, and end its connections"""
    keys = current_controller().client_keys
    return RevokedKeys(
        keys=[keys.revoke(key_id, by=principal(), now=_now())], warnings=keys.unreached(by=principal())
    )


@blueprint.post("/revoke-client-keys")
@requires(UserRole.ADMIN)
@blueprint.output(RevokedKeys)
def revoke_every_client_key() -> RevokedKeys:
    """Revoke every user's client keys, and change the secret from which they are derived"""
    keys = current_controller().client_keys
    revoked = keys.start_afresh(by=principal(), now=_now())
    return RevokedKeys(keys=revoked, warnings=keys.unreached(by=principal()))


@blueprint.delete("/users/<name>/client-keys")
@requires(UserRole.ADMIN)
@blueprint.output(RevokedKeys)
def revoke_client_keys(name: str) -> RevokedKeys:
    """Revoke all of a user's client keys, and end their connections"""
    keys = current_controller().client_keys
    return RevokedKeys(
        keys=keys.revoke_all(name, by=principal(), now=_now()), warnings=keys.unreached(by=principal())
    )


def _now() -> datetime:
    return datetime.now(UTC)
