"""Users: their roles, passwords and second factors."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel, Field
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from hipwan_controller._accounts import totp
from hipwan_controller._accounts.passwords import check_strength, hash_password, is_password
from hipwan_controller._accounts.roles import Principal, UserRole
from hipwan_controller._accounts.throttle import Throttle
from hipwan_controller._audit import CONTROLLER, Audit
from hipwan_controller._paging import Page
from hipwan_controller._refusals import ConflictError, DeniedError, MalformedError, UnknownError
from hipwan_controller._secrets import digest
from hipwan_controller._store.client_keys import revoke_keys
from hipwan_controller._store.database import Database
from hipwan_controller._store.tables import ApiTokenRow, ClientKeyRow, LoginRow, UserRow
from hipwan_controller.intent._values import USER_NAME

_ADMIN = UserRole.ADMIN.value


class User(BaseModel):
    name: str
    role: UserRole
    totp: bool = Field(description="Whether logging in needs a code.")
    created_at: datetime
    last_login_at: datetime | None


class Users:
    """Each method checks that `by` may do what it asks."""

    def __init__(self, database: Database, audit: Audit) -> None:
        self._database = database
        self._audit = audit
        self._guesses = Throttle(timedelta(minutes=15))
        self.on_change: Callable[[], None] = lambda: None
        """Told when a user has come or gone."""

    def any_exist(self) -> bool:
        with self._database.reading() as session:
            return session.scalar(select(UserRow.id).limit(1)) is not None

    def page(self, *, by: Principal, limit: int, offset: int) -> Page[User]:
        by.require(UserRole.ADMIN)
        with self._database.reading() as session:
            # Sorted here, since each database has its own idea of where punctuation goes.
            users = sorted(map(_describe, session.scalars(select(UserRow))), key=lambda user: user.name)
        return Page[User].cut(users, limit=limit, offset=offset)

    def own(self, by: Principal) -> User:
        with self._database.reading() as session:
            return _describe(user_called(session, by.name))

    def named(self, name: str, *, by: Principal) -> User:
        by.require(UserRole.ADMIN)
        with self._database.reading() as session:
            return _describe(user_called(session, name))

    def add(self, name: str, role: UserRole, password: str, *, by: Principal, now: datetime) -> User:
        by.require(UserRole.ADMIN)
        if not USER_NAME.fullmatch(name):
            raise MalformedError(
                "a user's name has up to 64 small letters, digits and . _ @ + -, and starts with a letter "
                "or a digit; choose another"
            )
        check_strength(password, name)
        row = UserRow(name=name, role=role.value, password_hash=hash_password(password), created_at=now)
        with self._database.writing() as session:
            if find_user(session, name):
                raise ConflictError(f'user "{name}" already exists; choose another name')
            session.add(row)
            self._audit.record(by.name, "user.add", name, f"as {role}", session)
        self.on_change()
        return _describe(row)

    def set_role(self, name: str, role: UserRole, *, by: Principal) -> User:
        by.require(UserRole.ADMIN)
        with self._database.writing() as session:
            row = user_called(session, name)
            if row.role != role.value:
                _check_can_be_spared(session, row)
                self._audit.record(by.name, "user.role", name, f"from {row.role} to {role}", session)
                row.role = role.value
        return _describe(row)

    def remove(self, name: str, *, by: Principal) -> User:
        """Their logins, API tokens and client keys go with them."""
        by.require(UserRole.ADMIN)
        with self._database.writing() as session:
            row = user_called(session, name)
            _check_can_be_spared(session, row)
            _end_logins(session, row)
            session.execute(delete(ApiTokenRow).filter_by(user_id=row.id))
            if keys := revoke_keys(session, ClientKeyRow.user_number == row.id, datetime.now(UTC)):
                self._audit.record(by.name, "key.revoke", name, f"all {len(keys)}, with their user", session)
            session.delete(row)
            self._audit.record(by.name, "user.remove", name, session=session)
        self.on_change()
        return _describe(row)

    def set_password(self, name: str, password: str, *, by: Principal) -> User:
        by.require(UserRole.ADMIN)
        return self._store_password(name, password, by)

    def change_own_password(self, current: str, password: str, *, by: Principal, now: datetime) -> User:
        self._check_own_password(current, by, now)
        return self._store_password(by.name, password, by)

    def offer_totp(self, password: str, *, by: Principal, now: datetime) -> totp.TotpOffer:
        """Nothing changes at the login until `confirm_totp` shows that the user's app has the secret."""
        self._check_own_password(password, by, now)
        with self._database.writing() as session:
            row = user_called(session, by.name)
            if totp.is_required(row):
                raise ConflictError("you already use codes; first turn them off on your account page")
            return totp.offer(row)

    def confirm_totp(self, code: str, *, by: Principal, now: datetime) -> User:
        with self._database.writing() as session:
            row = user_called(session, by.name)
            if row.totp_secret is None or totp.is_required(row):
                raise ConflictError(
                    "no secret awaits confirmation; start on your account page, "
                    "or with `hipwan user totp enroll`"
                )
            self._guesses.attempt(by.name, now)
            if not totp.spend(row, code, now):
                raise DeniedError("the code is wrong; check the clocks of the app and the controller")
            self._guesses.forgive(by.name)
            _end_logins(session, row, but=by.login)
            self._audit.record(by.name, "user.totp-enroll", by.name, session=session)
        return _describe(row)

    def reset_totp(self, name: str, *, by: Principal) -> User:
        by.require(UserRole.ADMIN)
        return self._forget_totp(name, by)

    def drop_own_totp(self, password: str, *, by: Principal, now: datetime) -> User:
        """Only by a login, which has shown a code. A token has not."""
        if by.login is None:
            raise DeniedError("an API token cannot turn codes off; log in to the pages")
        self._check_own_password(password, by, now)
        return self._forget_totp(by.name, by)

    def reset_admin(self, name: str, *, password: str, api_token: str, now: datetime) -> None:
        """Make these the only credentials of an admin, who is added if new."""
        password_hash = hash_password(password)
        with self._database.writing() as session:
            row = find_user(session, name) or UserRow(name=name, created_at=now)
            action = "user.reset" if row in session else "user.add"
            row.password_hash, row.role = password_hash, _ADMIN
            totp.forget(row)
            session.add(row)
            session.flush()
            _end_logins(session, row)
            session.execute(delete(ApiTokenRow).filter_by(user_id=row.id))
            session.add(
                ApiTokenRow(digest=digest(api_token), user=row, created_at=now, name="admin.env", role=_ADMIN)
            )
            self._audit.record(CONTROLLER, action, name, "as admin, with the token admin.env", session)
        self.on_change()

    def _forget_totp(self, name: str, by: Principal) -> User:
        with self._database.writing() as session:
            row = user_called(session, name)
            if totp.is_required(row):
                # The usual reason is a lost phone, which may be logged in.
                _end_logins(session, row, but=by.login)
                self._audit.record(by.name, "user.totp-reset", name, session=session)
            totp.forget(row)
        return _describe(row)

    def _store_password(self, name: str, password: str, by: Principal) -> User:
        check_strength(password, name)
        password_hash = hash_password(password)
        with self._database.writing() as session:
            row = user_called(session, name)
            row.password_hash = password_hash
            _end_logins(session, row, but=by.login)
            self._audit.record(by.name, "user.password", name, session=session)
        return _describe(row)

    def _check_own_password(self, password: str, by: Principal, now: datetime) -> None:
        """A token or an unlocked browser must not be enough to take the account over."""
        self._guesses.attempt(by.name, now)
        with self._database.reading() as session:
            stored = user_called(session, by.name).password_hash
        if not is_password(password, stored):
            self._audit.record_stranger("user.refuse", by.name, "wrong present password")
            raise DeniedError("your present password is wrong; if it is lost, have an admin set a new one")
        self._guesses.forgive(by.name)


def find_user(session: Session, name: str) -> UserRow | None:
    return session.scalar(select(UserRow).filter_by(name=name)) if USER_NAME.fullmatch(name) else None


def user_called(session: Session, name: str) -> UserRow:
    if row := find_user(session, name):
        return row
    raise UnknownError(f'there is no user "{ascii(name[:64])[1:-1]}"; `hipwan user list` shows them')


def _check_can_be_spared(session: Session, row: UserRow) -> None:
    admins = session.scalars(select(UserRow.id).filter_by(role=_ADMIN).with_for_update()).all()
    if admins == [row.id]:
        raise ConflictError(f'"{row.name}" is the last admin; first make another user an admin')


def _end_logins(session: Session, row: UserRow, *, but: str | None = None) -> None:
    kept = digest(but) if but else ""
    session.execute(delete(LoginRow).where(LoginRow.user_id == row.id, LoginRow.digest != kept))


def _describe(row: UserRow) -> User:
    return User(
        name=row.name,
        role=UserRole(row.role),
        totp=totp.is_required(row),
        created_at=row.created_at,
        last_login_at=row.last_login_at,
    )
