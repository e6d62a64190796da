"""Who may operate the controller: users, their API tokens and their logins."""

import threading
from datetime import datetime, timedelta

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import delete, select

from hipwan_controller._secrets import digest, new_secret
from hipwan_controller._store.database import Database
from hipwan_controller._store.tables import ApiTokenRow, LoginRow, UserRow

_LOGIN_LIFETIME = timedelta(hours=12)


class Accounts:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._hasher = PasswordHasher()
        # Each hash takes 64 MiB, and strangers can ask for one.
        self._one_hash_at_a_time = threading.Lock()

    def exists(self, name: str) -> bool:
        return self._user(name) is not None

    def reset(self, name: str, *, password: str, api_token: str, now: datetime) -> None:
        """Make these the only credentials of a user, who is added if new, and end that user's logins."""
        password_hash = self._hasher.hash(password)
        with self._database.writing() as session:
            user = session.scalar(select(UserRow).filter_by(name=name)) or UserRow(name=name, created_at=now)
            user.password_hash, user.role = password_hash, "admin"
            session.add(user)
            session.flush()
            session.execute(delete(ApiTokenRow).filter_by(user_id=user.id))
            session.execute(delete(LoginRow).filter_by(user_id=user.id))
            session.add(
                ApiTokenRow(
                    digest=digest(api_token), user=user, created_at=now, name="admin.env", role="admin"
                )
            )

    def owner_of_api_token(self, token: str) -> str | None:
        with self._database.reading() as session:
            row = session.scalar(select(ApiTokenRow).filter_by(digest=digest(token)))
            return row.user.name if row else None

    def log_in(self, name: str, password: str, now: datetime) -> str | None:
        """The secret of a new login, or None if the name or the password is wrong."""
        user = self._user(name)
        if not self._is_password_of(user, password) or user is None:
            return None
        secret = new_secret()
        with self._database.writing() as session:
            session.execute(delete(LoginRow).where(LoginRow.expires_at <= now))
            session.add(LoginRow(digest=digest(secret), user_id=user.id, expires_at=now + _LOGIN_LIFETIME))
        return secret

    def owner_of_login(self, secret: str, now: datetime) -> str | None:
        with self._database.reading() as session:
            row = session.get(LoginRow, digest(secret))
            return row.user.name if row and now < row.expires_at else None

    def log_out(self, secret: str) -> None:
        with self._database.writing() as session:
            session.execute(delete(LoginRow).filter_by(digest=digest(secret)))

    def _user(self, name: str) -> UserRow | None:
        if not name.isprintable():
            return None
        with self._database.reading() as session:
            return session.scalar(select(UserRow).filter_by(name=name))

    def _is_password_of(self, user: UserRow | None, password: str) -> bool:
        with self._one_hash_at_a_time:
            if user is None:
                # Take as long as for a real user, so that the delay does not tell which names exist.
                self._hasher.hash(password)
                return False
            try:
                return self._hasher.verify(user.password_hash, password)
            except VerificationError:
                return False
