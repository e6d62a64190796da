"""Looking into a store of either kind, past the controller."""

from contextlib import contextmanager
from datetime import UTC, datetime

from sqlalchemy import MetaData, select

from hipwan_controller._store import rows
from hipwan_controller._store.engines import for_writing, locate, open_engine
from hipwan_migrations import schema_of, upgrade


@contextmanager
def writing(location):
    engine = open_engine(locate(location), "test")
    try:
        with for_writing(engine).begin() as connection:
            yield connection
    finally:
        engine.dispose()


def contents(location):
    """Every row of every table."""

    def plain(value):
        return value.replace(tzinfo=value.tzinfo or UTC) if isinstance(value, datetime) else value

    with writing(location) as connection:
        (schema := MetaData()).reflect(connection)
        return {
            name: sorted((tuple(map(plain, row)) for row in connection.execute(select(table))), key=str)
            for name, table in schema.tables.items()
        }


def copy_store(source, target):
    """With the schema that it has."""
    with writing(source) as old, writing(target) as new:
        upgrade(new, schema_of(old))
        rows.empty(new, rows.tables_of(new))
        for before, after in zip(rows.tables_of(old), rows.tables_of(new), strict=True):
            rows.write_rows(new, after, rows.read_rows(old, before))
