"""Roles, second factors, named tokens, the audit log, past alarms, and revisions on probation."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    _extend_accounts()
    _extend_revisions()
    _create_records()


def _extend_accounts() -> None:
    # Until now there was only the admin, with the token in admin.env.
    op.add_column("users", sa.Column("role", sa.Text, nullable=False, server_default="admin"))
    op.add_column("users", sa.Column("last_login_at", _TIME))
    op.add_column("users", sa.Column("totp_secret", sa.Text))
    op.add_column("users", sa.Column("totp_step", sa.Integer))
    op.add_column("api_tokens", sa.Column("name", sa.Text, nullable=False, server_default="admin.env"))
    op.add_column("api_tokens", sa.Column("role", sa.Text, nullable=False, server_default="admin"))
    op.add_column("api_tokens", sa.Column("expires_at", _TIME))
    op.add_column("api_tokens", sa.Column("last_used_at", _TIME))


def _extend_revisions() -> None:
    op.add_column("revisions", sa.Column("message", sa.Text, nullable=False, server_default=""))
    op.create_table(
        "probations",
        sa.Column("revision", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("falls_back_to", sa.Integer, nullable=False),
        sa.Column("deadline", _TIME, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("revision", name="pk_probations"),
    )


def _create_records() -> None:
    op.create_table(
        "audit",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("at", _TIME, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("anonymous", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_audit"),
    )
    op.create_index("ix_audit_anonymous", "audit", ["anonymous", "id"])
    op.create_table(
        "alarms",
        sa.Column("id", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("severity", sa.Text, nullable=False),
        sa.Column("switch", sa.Text, nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("since", _TIME, nullable=False),
        sa.Column("cleared_at", _TIME),
        sa.PrimaryKeyConstraint("id", name="pk_alarms"),
    )
