"""The history of the controller's database schema, as Alembic revisions."""

from hipwan_migrations._upgrade import NewerSchemaError, upgrade

__all__ = ["NewerSchemaError", "upgrade"]
