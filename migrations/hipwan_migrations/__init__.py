"""The history of the controller's database schema, as Alembic revisions."""

from hipwan_migrations._upgrade import NewerSchemaError, check_known, schema_of, upgrade

__all__ = ["NewerSchemaError", "check_known", "schema_of", "upgrade"]
