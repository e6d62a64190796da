"""The schema. A change here needs a revision in `hipwan_migrations`."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    MetaData,
    Text,
    TypeDecorator,
    UniqueConstraint,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, registry, relationship


class _UtcTime(TypeDecorator[datetime]):
    """SQLite forgets the zone, so all times go in as UTC."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


class _Text(TypeDecorator[str]):
    """PostgreSQL refuses NUL, even in a search, and what SQLite holds must be able to move there."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and without_nul(value)


def without_nul(text: str) -> str:
    return text.replace("\0", "\N{REPLACEMENT CHARACTER}")


class Row(DeclarativeBase):
    # SQLite can alter only a constraint that has a name.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
        }
    )
    registry = registry(metadata=metadata, type_annotation_map={str: _Text, datetime: _UtcTime})


class RevisionRow(Row):
    """Never changed once written. Number 0 is the empty intent of a new controller."""

    __tablename__ = "revisions"

    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    created_at: Mapped[datetime]
    author: Mapped[str]
    intent: Mapped[str]
    """The checked intent as JSON, so that a stricter parser in a later release cannot lock it away."""
    message: Mapped[str] = mapped_column(default="")


class ProbationRow(Row):
    """A revision that is undone at its deadline unless someone confirms it."""

    __tablename__ = "probations"

    revision: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    falls_back_to: Mapped[int]
    deadline: Mapped[datetime]
    author: Mapped[str]


class DocumentRow(Row):
    """A network file as the operator wrote it. Files that differ only in wording share a revision."""

    __tablename__ = "documents"

    id: Mapped[int] = mapped_column(primary_key=True)
    revision: Mapped[int] = mapped_column(ForeignKey("revisions.number"))
    created_at: Mapped[datetime]
    author: Mapped[str]
    filename: Mapped[str]
    text: Mapped[str]


class NumberRow(Row):
    __tablename__ = "numbers"
    __table_args__ = (UniqueConstraint("series", "number"),)

    series: Mapped[str] = mapped_column(primary_key=True)
    owner: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int]


class SeriesRow(Row):
    __tablename__ = "number_series"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_given: Mapped[int]


class HomeRow(Row):
    __tablename__ = "homes"

    spoke: Mapped[str] = mapped_column(primary_key=True)
    hubs: Mapped[list[str]] = mapped_column(JSON)
    """Primary first."""


class DrainRow(Row):
    __tablename__ = "drains"

    hub: Mapped[str] = mapped_column(primary_key=True)
    author: Mapped[str]
    created_at: Mapped[datetime]


class BrokenPathRow(Row):
    __tablename__ = "broken_paths"

    a: Mapped[str] = mapped_column(primary_key=True)
    b: Mapped[str] = mapped_column(primary_key=True)


class SecretRow(Row):
    __tablename__ = "secrets"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[bytes]


class FactRow(Row):
    __tablename__ = "facts"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


class ControllerRow(Row):
    """One name or address that a controller advertises."""

    __tablename__ = "controllers"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    web_port: Mapped[int]
    channel_port: Mapped[int]


class EnrolmentRow(Row):
    __tablename__ = "enrolments"

    id: Mapped[int] = mapped_column(primary_key=True)
    switch: Mapped[str] = mapped_column(unique=True)
    datapath_id: Mapped[str] = mapped_column(unique=True)
    """In hexadecimal, since SQL has no unsigned 64-bit integer."""
    identity: Mapped[str]
    certificate: Mapped[str]
    created_at: Mapped[datetime]


class EnrolmentTokenRow(Row):
    __tablename__ = "enrolment_tokens"

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    switch: Mapped[str]
    author: Mapped[str]
    created_at: Mapped[datetime]
    expires_at: Mapped[datetime]
    used_at: Mapped[datetime | None]
    voided_at: Mapped[datetime | None]


class RevocationRow(Row):
    """An identity that may never enrol again. Never changed or removed."""

    __tablename__ = "revocations"

    hit: Mapped[str] = mapped_column(primary_key=True)
    switch: Mapped[str]
    author: Mapped[str]
    created_at: Mapped[datetime]


class SightingRow(Row):
    __tablename__ = "sightings"

    switch: Mapped[str] = mapped_column(primary_key=True)
    last_seen: Mapped[datetime]
    address: Mapped[str]
    revision: Mapped[int | None]
    datapath: Mapped[str]
    software: Mapped[str]
    drops: Mapped[dict[str, int]] = mapped_column(JSON)


class UserRow(Row):
    __tablename__ = "users"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column(unique=True)
    password_hash: Mapped[str]
    created_at: Mapped[datetime]
    role: Mapped[str]
    last_login_at: Mapped[datetime | None]
    totp_secret: Mapped[str | None]
    totp_step: Mapped[int | None]
    """The time step of the last code that was accepted. None until a code has confirmed the secret."""


class ApiTokenRow(Row):
    __tablename__ = "api_tokens"

    id: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    created_at: Mapped[datetime]
    name: Mapped[str]
    role: Mapped[str]
    expires_at: Mapped[datetime | None]
    last_used_at: Mapped[datetime | None]

    user: Mapped[UserRow] = relationship()


class LoginRow(Row):
    """A browser that has logged in."""

    __tablename__ = "logins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[int] = mapped_column(ForeignKey("users.id"))
    expires_at: Mapped[datetime]

    user: Mapped[UserRow] = relationship()


class ClientKeyRow(Row):
    """It outlasts its user, whose number SQLite may give to the next."""

    __tablename__ = "client_keys"

    id: Mapped[str] = mapped_column(primary_key=True)
    """The random part of the nonce, in hexadecimal."""
    user_number: Mapped[int]
    user_name: Mapped[str]
    created_at: Mapped[datetime]
    expires_at: Mapped[datetime]
    revoked_at: Mapped[datetime | None]


class AuditRow(Row):
    __tablename__ = "audit"
    __table_args__ = (Index("ix_audit_anonymous", "anonymous", "id"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    at: Mapped[datetime]
    actor: Mapped[str]
    action: Mapped[str]
    subject: Mapped[str]
    detail: Mapped[str]
    anonymous: Mapped[bool] = mapped_column(default=False)
    """Caused by someone who proved nothing. Such entries push out only each other."""


class AlarmRow(Row):
    __tablename__ = "alarms"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    kind: Mapped[str]
    severity: Mapped[str]
    switch: Mapped[str]
    message: Mapped[str]
    since: Mapped[datetime]
    cleared_at: Mapped[datetime | None]
