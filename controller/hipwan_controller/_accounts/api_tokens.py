"""API tokens: what scripts and the `hipwan` command show in place of a password."""

import logging
from datetime import datetime, timedelta

from pydantic import BaseModel, Field
from sqlalchemy import select, update
from sqlalchemy.orm import Session

from hipwan_controller._accounts.roles import Principal, UserRole
from hipwan_controller._accounts.users import user_called
from hipwan_controller._audit import Audit
from hipwan_controller._paging import Page
from hipwan_controller._refusals import ConflictError, MalformedError, StoreError, UnknownError
from hipwan_controller._secrets import digest, new_secret
from hipwan_controller._store.database import Database
from hipwan_controller._store.tables import ApiTokenRow

_log = logging.getLogger(__name__)

_LONGEST_NAME = 64
# Noting every use would make each request wait for the disk.
_USE_PRECISION = timedelta(minutes=1)


class ApiToken(BaseModel):
    id: str
    name: str
    owner: str
    role: UserRole = Field(description="What it may do now: never more than its owner.")
    created_at: datetime
    expires_at: datetime | None
    expired: bool
    last_used_at: datetime | None = Field(description="To the minute.")


class NewApiToken(ApiToken):
    token: str = Field(description="The secret. It is shown only now.", repr=False)


class ApiTokens:
    """An admin manages all tokens. Others manage their own, and only by a login: no token breeds another."""

    def __init__(self, database: Database, audit: Audit) -> None:
        self._database = database
        self._audit = audit

    def bearer_of(self, token: str, now: datetime) -> Principal | None:
        with self._database.reading() as session:
            row = session.scalar(select(ApiTokenRow).filter_by(digest=digest(token)))
            known = _describe(row, now) if row else None
        if known is None or known.expired:
            return None
        if known.last_used_at is None or abs(now - known.last_used_at) >= _USE_PRECISION:
            self._note_use(token, now)
        return Principal(name=known.owner, role=known.role)

    def page(self, *, by: Principal, now: datetime, limit: int, offset: int) -> Page[ApiToken]:
        with self._database.reading() as session:
            tokens = [_describe(row, now) for row in _managed_by(session, by)]
        return Page[ApiToken].cut(tokens, limit=limit, offset=offset)

    def create(
        self,
        name: str,
        role: UserRole,
        lifetime: timedelta | None,
        *,
        owner: str | None = None,
        by: Principal,
        now: datetime,
    ) -> NewApiToken:
        owner = by.name if owner is None else owner
        if by.login is None or owner != by.name:
            by.require(UserRole.ADMIN)
        if not (name.strip() and name.isprintable() and len(name) <= _LONGEST_NAME):
            raise MalformedError(
                f"a token's name has 1 to {_LONGEST_NAME} printable characters; choose another"
            )
        secret = new_api_token()
        with self._database.writing() as session:
            user = user_called(session, owner)
            if role > UserRole(user.role):
                raise ConflictError(
                    f'a token cannot have a higher role than its owner, and "{owner}" has {user.role}; '
                    "choose a lower one"
                )
            row = ApiTokenRow(digest=digest(secret), user=user, name=name, role=role.value, created_at=now)
            row.expires_at = None if lifetime is None else now + lifetime
            session.add(row)
            until = f"until {row.expires_at:%Y-%m-%d %H:%M} UTC" if row.expires_at else "with no expiry"
            detail = f'"{name}" of {owner}, as {role}, {until}'
            self._audit.record(by.name, "api-token.create", _id(row), detail, session)
            return NewApiToken(**dict(_describe(row, now)), token=secret)

    def revoke(self, token_id: str, *, by: Principal, now: datetime) -> ApiToken:
        with self._database.writing() as session:
            row = next((row for row in _managed_by(session, by) if _id(row) == token_id), None)
            if row is None:
                raise UnknownError("no API token has that id; `hipwan api-token list` shows the ids")
            gone = _describe(row, now)
            session.delete(row)
            self._audit.record(
                by.name, "api-token.revoke", gone.id, f'"{gone.name}" of {gone.owner}', session
            )
        return gone

    def _note_use(self, token: str, now: datetime) -> None:
        try:
            with self._database.writing() as session:
                session.execute(update(ApiTokenRow).filter_by(digest=digest(token)).values(last_used_at=now))
        except StoreError as error:
            # A full disk must not hide the status.
            _log.warning("could not note the use of an API token: %s", error)


def new_api_token() -> str:
    """The prefix lets a scanner for leaked secrets know one."""
    return f"hipwan_{new_secret()}"


def _managed_by(session: Session, by: Principal) -> list[ApiTokenRow]:
    if by.login is None:
        by.require(UserRole.ADMIN)
    rows = session.scalars(select(ApiTokenRow).order_by(ApiTokenRow.id))
    return [row for row in rows if by.role is UserRole.ADMIN or row.user.name == by.name]


def _id(row: ApiTokenRow) -> str:
    """SQLite gives a deleted row's number to the next, so a repeated revocation would hit another token."""
    return row.digest[:12]


def _describe(row: ApiTokenRow, now: datetime) -> ApiToken:
    return ApiToken(
        id=_id(row),
        name=row.name,
        owner=row.user.name,
        role=min(UserRole(row.role), UserRole(row.user.role)),
        created_at=row.created_at,
        expires_at=row.expires_at,
        expired=row.expires_at is not None and row.expires_at <= now,
        last_used_at=row.last_used_at,
    )
