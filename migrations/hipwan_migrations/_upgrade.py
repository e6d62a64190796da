"""Bringing a database up to the schema of this release."""

from functools import cache

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection


class NewerSchemaError(Exception):
    """The database has a schema, named in the text, that only a later release knows."""


def upgrade(connection: Connection, schema: str = "head") -> None:
    """Run the revisions that the database lacks, inside the caller's transaction."""
    schema_of(connection)
    command.upgrade(_config(connection), schema)


def schema_of(connection: Connection) -> str | None:
    """None for a database that no controller has used. Raises `NewerSchemaError`."""
    schema = ", ".join(sorted(MigrationContext.configure(connection).get_current_heads()))
    if schema:
        check_known(schema)
    return schema or None


def check_known(schema: str) -> None:
    if schema not in _known():
        raise NewerSchemaError(schema)


@cache
def _known() -> frozenset[str]:
    return frozenset(script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions())


def _config(connection: Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "hipwan_migrations:_alembic")
    return config
