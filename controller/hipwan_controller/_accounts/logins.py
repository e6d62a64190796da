"""Logging in: a password, then perhaps a code."""

import logging
import threading
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from hipwan_controller._accounts import totp
from hipwan_controller._accounts.passwords import is_password
from hipwan_controller._accounts.roles import Principal, UserRole
from hipwan_controller._accounts.throttle import Throttle, client_at
from hipwan_controller._accounts.users import find_user
from hipwan_controller._audit import Audit
from hipwan_controller._refusals import DeniedError, PreconditionError
from hipwan_controller._secrets import digest, new_secret
from hipwan_controller._store.database import Database
from hipwan_controller._store.tables import LoginRow, UserRow

_log = logging.getLogger(__name__)

_LOGIN_LIFETIME = timedelta(hours=12)
_CHALLENGE_LIFETIME = timedelta(minutes=5)


@dataclass(frozen=True, kw_only=True)
class Challenge:
    """The password was right, and a code must follow."""

    secret: str = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class _HalfWay:
    name: str
    password_hash: str
    expires_at: datetime


class Logins:
    def __init__(self, database: Database, audit: Audit) -> None:
        self._database = database
        self._audit = audit
        # By address, so that a stranger cannot lock a user out.
        self._password_guesses = Throttle(timedelta(minutes=1))
        # By user, since six digits would soon fall to many addresses. Only the password leads here.
        self._code_guesses = Throttle(timedelta(minutes=15))
        self._half_way: dict[str, _HalfWay] = {}
        self._lock = threading.Lock()

    def log_in(self, name: str, password: str, *, address: str, now: datetime) -> Principal | Challenge:
        """Raises `DeniedError` or `ThrottledError`."""
        self._password_guesses.attempt(client_at(address), now)
        with self._database.reading() as session:
            user = find_user(session, name.strip().lower())
        if not is_password(password, user.password_hash if user else None) or user is None:
            # Not a name that is nobody's: people type passwords there.
            raise self._refuse(user.name if user else "", address, "wrong user name or password")
        self._password_guesses.forgive(client_at(address))
        proof = _HalfWay(
            name=user.name, password_hash=user.password_hash, expires_at=now + _CHALLENGE_LIFETIME
        )
        with self._database.writing() as session:
            user = _still_proven(session, proof, now)
            if not totp.is_required(user):
                return self._admit(session, user, address, now)
        secret = new_secret()
        with self._lock:
            self._half_way = {key: held for key, held in self._half_way.items() if held.name != user.name}
            self._half_way[digest(secret)] = proof
        return Challenge(secret=secret)

    def answer(self, challenge: str, code: str, *, address: str, now: datetime) -> Principal:
        """Raises `DeniedError`, `ThrottledError`, or `PreconditionError` if the password is needed again."""
        with self._lock:
            proof = self._half_way.get(digest(challenge))
        if proof is None:
            raise _lapsed()
        self._code_guesses.attempt(proof.name, now)
        with self._database.writing() as session:
            user = _still_proven(session, proof, now)
            if totp.spend(user, code, now):
                self._code_guesses.forgive(user.name)
                with self._lock:
                    self._half_way.pop(digest(challenge), None)
                return self._admit(session, user, address, now)
        raise self._refuse(user.name, address, "wrong code, or one that was already used")

    def holder_of(self, login: str, now: datetime) -> Principal | None:
        with self._database.reading() as session:
            row = session.get(LoginRow, digest(login))
            return _principal(row.user, login) if row and now < row.expires_at else None

    def log_out(self, login: str) -> None:
        with self._database.writing() as session:
            if row := session.get(LoginRow, digest(login)):
                self._audit.record(row.user.name, "login.end", row.user.name, session=session)
                session.delete(row)

    def _admit(self, session: Session, user: UserRow, address: str, now: datetime) -> Principal:
        secret = new_secret()
        user.last_login_at = now
        session.execute(delete(LoginRow).where(LoginRow.expires_at <= now))
        session.add(LoginRow(digest=digest(secret), user_id=user.id, expires_at=now + _LOGIN_LIFETIME))
        self._audit.record(user.name, "login.begin", user.name, f"from {address}", session)
        _log.info("%s logged in from %s", user.name, address)
        return _principal(user, secret)

    def _refuse(self, name: str, address: str, cause: str) -> DeniedError:
        _log.warning("refused a login from %s", address)
        self._audit.record_stranger("login.refuse", name, f"from {address}: {cause}")
        return DeniedError(cause)


def _still_proven(session: Session, proof: _HalfWay, now: datetime) -> UserRow:
    """The password may have been changed since it was shown."""
    user = session.scalar(
        select(UserRow).filter_by(name=proof.name, password_hash=proof.password_hash).with_for_update()
    )
    if user is None or proof.expires_at <= now:
        raise _lapsed()
    return user


def _lapsed() -> PreconditionError:
    return PreconditionError("that login has lapsed; give your password again")


def _principal(user: UserRow, login: str) -> Principal:
    return Principal(name=user.name, role=UserRole(user.role), login=login)
