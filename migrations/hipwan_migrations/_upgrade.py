"""Bringing a database up to the schema of this release."""

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection


class NewerSchemaError(Exception):
    """The database has a schema, named in the text, that only a later release knows."""


def upgrade(connection: Connection) -> None:
    """Run the revisions that the database lacks, inside the caller's transaction."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "hipwan_migrations:_alembic")
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if unknown := set(MigrationContext.configure(connection).get_current_heads()) - known:
        raise NewerSchemaError(", ".join(sorted(unknown)))
    command.upgrade(config, "head")
