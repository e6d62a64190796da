"""The hubs of each spoke, drained hubs, broken paths, the probe secret and revocations."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    _create_topology()
    _create_secrets()
    _create_revocations()


def _create_topology() -> None:
    op.create_table(
        "homes",
        sa.Column("spoke", sa.Text, nullable=False),
        sa.Column("hubs", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("spoke", name="pk_homes"),
    )
    op.create_table(
        "drains",
        sa.Column("hub", sa.Text, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("created_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("hub", name="pk_drains"),
    )
    op.create_table(
        "broken_paths",
        sa.Column("a", sa.Text, nullable=False),
        sa.Column("b", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("a", "b", name="pk_broken_paths"),
    )


def _create_secrets() -> None:
    table = op.create_table(
        "secrets",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_secrets"),
    )
    op.bulk_insert(table, [{"name": "probes", "value": secrets.token_bytes(32)}])


def _create_revocations() -> None:
    op.create_table(
        "revocations",
        sa.Column("hit", sa.Text, nullable=False),
        sa.Column("switch", sa.Text, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("created_at", _TIME, nullable=False),
        sa.PrimaryKeyConstraint("hit", name="pk_revocations"),
    )
    op.add_column("enrolment_tokens", sa.Column("voided_at", _TIME))
