"""The client keys of flow tokens, and the secret from which they are derived."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "client_keys",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("user_number", sa.Integer, nullable=False),
        sa.Column("user_name", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("revoked_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_client_keys"),
    )
    table = sa.table("secrets", sa.column("name", sa.Text), sa.column("value", sa.LargeBinary))
    op.bulk_insert(table, [{"name": "flow tokens", "value": secrets.token_bytes(32)}])
