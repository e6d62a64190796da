"""Revisions, numbers, enrolments, sightings and accounts."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    _create_intent()
    _create_numbers()
    _create_switches()
    _create_accounts()


def _required(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


def _create_intent() -> None:
    revisions = op.create_table(
        "revisions",
        sa.Column("number", sa.Integer, nullable=False, autoincrement=False),
        _required("created_at", _TIME),
        _required("author", sa.Text),
        _required("intent", sa.Text),
        sa.PrimaryKeyConstraint("number", name="pk_revisions"),
    )
    documents = op.create_table(
        "documents",
        _required("id", sa.Integer),
        _required("revision", sa.Integer),
        _required("created_at", _TIME),
        _required("author", sa.Text),
        _required("filename", sa.Text),
        _required("text", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_documents"),
        sa.ForeignKeyConstraint(["revision"], ["revisions.number"], name="fk_documents_revision"),
    )
    origin = {"created_at": datetime.now(UTC), "author": ""}
    op.bulk_insert(revisions, [{"number": 0, "intent": "{}", **origin}])
    op.bulk_insert(documents, [{"revision": 0, "filename": "", "text": "switches: {}\n", **origin}])


def _create_numbers() -> None:
    op.create_table(
        "numbers",
        _required("series", sa.Text),
        _required("owner", sa.Text),
        _required("number", sa.Integer),
        sa.PrimaryKeyConstraint("series", "owner", name="pk_numbers"),
        sa.UniqueConstraint("series", "number", name="uq_numbers_series_number"),
    )
    op.create_table(
        "number_series",
        _required("name", sa.Text),
        _required("last_given", sa.Integer),
        sa.PrimaryKeyConstraint("name", name="pk_number_series"),
    )


def _create_switches() -> None:
    op.create_table(
        "enrolments",
        _required("id", sa.Integer),
        _required("switch", sa.Text),
        _required("datapath_id", sa.Text),
        _required("identity", sa.Text),
        _required("certificate", sa.Text),
        _required("created_at", _TIME),
        sa.PrimaryKeyConstraint("id", name="pk_enrolments"),
        sa.UniqueConstraint("switch", name="uq_enrolments_switch"),
        sa.UniqueConstraint("datapath_id", name="uq_enrolments_datapath_id"),
    )
    op.create_table(
        "enrolment_tokens",
        _required("id", sa.Integer),
        _required("digest", sa.Text),
        _required("switch", sa.Text),
        _required("author", sa.Text),
        _required("created_at", _TIME),
        _required("expires_at", _TIME),
        sa.Column("used_at", _TIME),
        sa.PrimaryKeyConstraint("id", name="pk_enrolment_tokens"),
        sa.UniqueConstraint("digest", name="uq_enrolment_tokens_digest"),
    )
    op.create_table(
        "sightings",
        _required("switch", sa.Text),
        _required("last_seen", _TIME),
        _required("address", sa.Text),
        sa.Column("revision", sa.Integer),
        _required("datapath", sa.Text),
        _required("software", sa.Text),
        _required("drops", sa.JSON),
        sa.PrimaryKeyConstraint("switch", name="pk_sightings"),
    )


def _create_accounts() -> None:
    op.create_table(
        "users",
        _required("id", sa.Integer),
        _required("name", sa.Text),
        _required("password_hash", sa.Text),
        _required("created_at", _TIME),
        sa.PrimaryKeyConstraint("id", name="pk_users"),
        sa.UniqueConstraint("name", name="uq_users_name"),
    )
    op.create_table(
        "api_tokens",
        _required("id", sa.Integer),
        _required("digest", sa.Text),
        _required("user_id", sa.Integer),
        _required("created_at", _TIME),
        sa.PrimaryKeyConstraint("id", name="pk_api_tokens"),
        sa.UniqueConstraint("digest", name="uq_api_tokens_digest"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_api_tokens_user_id"),
    )
    op.create_table(
        "logins",
        _required("digest", sa.Text),
        _required("user_id", sa.Integer),
        _required("expires_at", _TIME),
        sa.PrimaryKeyConstraint("digest", name="pk_logins"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_logins_user_id"),
    )
