"""Issuing and revoking the keys with which remote users make flow tokens."""

import logging
import secrets
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, select, true
from sqlalchemy.orm import Session

from hipwan_channel import MAX_USER_NUMBER, ClientKey, GatewayKey, KeyHolder
from hipwan_controller._accounts.roles import Principal, UserRole
from hipwan_controller._accounts.users import user_called
from hipwan_controller._core import Core
from hipwan_controller._paging import Page
from hipwan_controller._refusals import ConflictError, DeniedError, MalformedError, UnknownError
from hipwan_controller._store.client_keys import (
    change_secret,
    forget_old_keys,
    holder_of,
    load_key_book,
    revoke_keys,
)
from hipwan_controller._store.tables import ClientKeyRow
from hipwan_controller._token_plan import as_announced, gateway_secret
from hipwan_controller.intent import ProtectedService

_log = logging.getLogger(__name__)
# A quarter of the marks that a user has, so that a free one is soon drawn.
_KEYS_A_USER = 1000
_CONFIRMED_WITHIN = 5.0


class ServiceView(BaseModel):
    name: str
    gateway: str
    reach: str = Field(description="Its addresses, protocols and ports.")
    description: str
    users: list[str]
    record: str = Field(description="The text of the TXT record that announces it.")


class KeyRecord(BaseModel):
    id: str
    user: str
    created_at: datetime
    expires_at: datetime
    state: Literal["valid", "expired", "revoked"]


class ClientKeys:
    """Each method checks that `by` may do what it asks."""

    def __init__(self, core: Core) -> None:
        self._core = core

    def services(self, *, by: Principal) -> list[ServiceView]:
        by.require(UserRole.VIEWER)
        return [_view(service) for _, service in sorted(self._core.desired.intent.tokens.services.items())]

    def offered_to(self, user: Principal) -> list[ServiceView]:
        return [_view(replace(service, users=(user.name,))) for service in self._open_to(user)]

    def issue(
        self, chosen: Collection[str], lifetime: timedelta | None, *, by: Principal, now: datetime
    ) -> ClientKey:
        """Only to a login, which has shown the password and any code. None asks for the longest lifetime."""
        if by.login is None:
            raise DeniedError("an API token cannot get a client key; use `hipwan login`")
        desired = self._core.desired
        if not (offered := self._open_to(by)):
            raise DeniedError(f'no protected service is open to "{by.name}"; ask an operator to list you')
        if waiting := {s.gateway for s in offered} - desired.enrolments.keys():
            offered = [service for service in offered if service.gateway not in waiting]
            if not offered:
                raise ConflictError(f'gateway "{min(waiting)}" has not enrolled; try again once it has')
        if not {service.name for service in offered}.issuperset(chosen):
            names = ", ".join(service.name for service in offered)
            raise MalformedError(f"a service that you chose is not open to you now; choose among {names}")
        longest = timedelta(seconds=desired.intent.tokens.key_lifetime_s)
        expires_at = (now + min(lifetime or longest, longest)).replace(microsecond=0)
        with self._core.database.writing() as session:
            holder = self._add(session, by.name, now, expires_at)
        keys = (
            GatewayKey(gateway=gateway, key=holder.key(gateway_secret(desired, gateway)))
            for gateway in sorted({service.gateway for service in offered})
        )
        return ClientKey(
            user=by.name,
            holder=holder,
            keys=tuple(keys),
            services=tuple(map(as_announced, offered)),
            chosen=tuple(sorted(set(chosen))) or None,
        )

    def page(
        self, user: str | None, *, by: Principal, now: datetime, limit: int, offset: int
    ) -> Page[KeyRecord]:
        """The newest first. An admin sees everyone's, and anyone else their own."""
        with self._core.database.reading() as session:
            query = select(ClientKeyRow).order_by(ClientKeyRow.created_at.desc(), ClientKeyRow.id)
            rows = session.scalars(query.where(*_held_by(session, user, by))).all()
            if user is not None and not rows:
                user_called(session, user)
            return Page[KeyRecord].cut([_record(row, now) for row in rows], limit=limit, offset=offset)

    def revoke(self, key_id: str, *, by: Principal, now: datetime) -> KeyRecord:
        with self._core.database.writing() as session:
            this = ClientKeyRow.id == key_id.lower()
            row = session.scalar(select(ClientKeyRow).where(this, *_held_by(session, None, by)))
            if row is None:
                raise UnknownError("there is no such client key; `hipwan client-key list` shows them")
            is_news = self._revoke(session, this, by, now)
        if is_news:
            self.follow()
        return _record(row, now)

    def revoke_all(self, user: str, *, by: Principal, now: datetime) -> list[KeyRecord]:
        by.require(UserRole.ADMIN)
        with self._core.database.writing() as session:
            rows = self._revoke(session, ClientKeyRow.user_number == user_called(session, user).id, by, now)
        self.follow()
        return [_record(row, now) for row in rows]

    def start_afresh(self, *, by: Principal, now: datetime) -> list[KeyRecord]:
        """Revoke every key, also those that the store does not list, by changing the secret behind them."""
        by.require(UserRole.ADMIN)
        with self._core.database.writing() as session:
            change_secret(session)
            rows = revoke_keys(session, true(), now)
            self._core.audit.record(by.name, "key.revoke", "", "every key, and their secret", session)
        self.follow()
        return [_record(row, now) for row in rows]

    def unreached(self, *, by: Principal) -> list[str]:
        """Wait briefly for the gateways to confirm a revocation. A warning for each that has not."""
        lacking = self._core.runtime.ask(lambda fleet: fleet.lacking_key_book(_CONFIRMED_WITHIN))
        own = {service.gateway for service in self._open_to(by)}
        return [
            f"gateway {name} has not confirmed this, and may honour revoked keys until it hears of it"
            for name in sorted(lacking if by.role >= UserRole.VIEWER else lacking & own)
        ]

    def follow(self) -> None:
        """Bring the gateways up to date, after users have come or gone or keys were revoked."""
        core = self._core
        with core.changing:
            with core.database.reading() as session:
                desired = replace(core.desired, key_book=load_key_book(session))
            if desired.intent.tokens.gateways:
                core.publish(desired)
            else:
                core.desired = desired

    def _open_to(self, user: Principal) -> list[ProtectedService]:
        services = sorted(self._core.desired.intent.tokens.services.items())
        return [service for _, service in services if user.name in service.users]

    def _add(self, session: Session, name: str, now: datetime, expires_at: datetime) -> KeyHolder:
        number = user_called(session, name).id
        if number > MAX_USER_NUMBER:
            raise ConflictError(
                f"only the first {MAX_USER_NUMBER:,} users of a controller can have client keys"
            )
        forget_old_keys(session, now)
        theirs = session.scalars(select(ClientKeyRow).filter_by(user_number=number))
        if len(taken := {holder_of(row).mark for row in theirs}) >= _KEYS_A_USER:
            raise ConflictError(
                f"you have {_KEYS_A_USER:,} keys, each of which counts until a week after its expiry; "
                "keep using one of them"
            )
        # A gateway may still take a forgotten key for revoked.
        taken |= self._core.desired.key_book.revoked
        row = ClientKeyRow(user_number=number, user_name=name, created_at=now, expires_at=expires_at)
        while not row.id or holder_of(row).mark in taken:
            row.id = secrets.token_hex(8)
        session.add(row)
        detail = f"{row.id}, until {expires_at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
        self._core.audit.record(name, "key.issue", name, detail, session)
        return holder_of(row)

    def _revoke(
        self, session: Session, which: ColumnElement[bool], by: Principal, now: datetime
    ) -> list[ClientKeyRow]:
        if rows := revoke_keys(session, which, now):
            detail = rows[0].id if len(rows) == 1 else f"{len(rows)} keys"
            self._core.audit.record(by.name, "key.revoke", rows[0].user_name, detail, session)
            _log.info("%s revoked %s of %s", by.name, detail, rows[0].user_name)
        return rows


def _held_by(session: Session, user: str | None, by: Principal) -> list[ColumnElement[bool]]:
    if user not in (None, by.name):
        by.require(UserRole.ADMIN)
    if by.role < UserRole.ADMIN:
        # By number too, so that a new user does not see the keys of a former one of the same name.
        return [
            ClientKeyRow.user_name == by.name,
            ClientKeyRow.user_number == user_called(session, by.name).id,
        ]
    return [] if user is None else [ClientKeyRow.user_name == user]


def _view(service: ProtectedService) -> ServiceView:
    announced = as_announced(service)
    return ServiceView(
        name=service.name,
        gateway=service.gateway,
        reach=announced.reach,
        description=service.description,
        users=list(service.users),
        record=announced.record,
    )


def _record(row: ClientKeyRow, now: datetime) -> KeyRecord:
    return KeyRecord(
        id=row.id,
        user=row.user_name,
        created_at=row.created_at,
        expires_at=row.expires_at,
        state="revoked" if row.revoked_at else "valid" if now < row.expires_at else "expired",
    )
