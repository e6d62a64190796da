"""Every row of a store as plain JSON, out of one kind of database and into either.

It goes by the schema that the database has, so that making a backup never migrates.
"""

import sqlite3
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import (
    Column,
    Connection,
    DateTime,
    Engine,
    LargeBinary,
    MetaData,
    Table,
    Text,
    delete,
    select,
)

from hipwan_controller._store import postgres
from hipwan_controller._store.tables import Row, without_nul

_BATCH = 200


def copy_sqlite(engine: Engine, file: Path) -> None:
    """Writers wait for a reader of SQLite, and copying pages is far quicker than reading rows."""
    with engine.begin() as connection, closing(sqlite3.connect(file)) as copy:
        connection.exec_driver_sql("SELECT count(*) FROM sqlite_master")
        source: Any = connection.connection.driver_connection
        source.backup(copy)


def tables_of(connection: Connection) -> list[Table]:
    """Ours, each after those that it refers to. A table that a migration drops must still count here."""
    found = MetaData()
    found.reflect(connection, only=lambda name, _: name in Row.metadata.tables)
    return found.sorted_tables


def read_rows(connection: Connection, table: Table) -> Iterator[dict[str, Any]]:
    query = select(table).order_by(*table.primary_key).execution_options(yield_per=_BATCH)
    columns = list(table.columns)
    with connection.execute(query) as rows:
        for row in rows:
            yield {column.name: _plain(value) for column, value in zip(columns, row, strict=True)}


def empty(connection: Connection, tables: list[Table]) -> None:
    """Migrations put in some first rows."""
    for table in reversed(tables):
        connection.execute(delete(table))


def write_rows(connection: Connection, table: Table, rows: Iterable[dict[str, Any]]) -> int:
    """Return how many there were. One that does not fit raises KeyError, TypeError or ValueError."""
    count, columns = 0, list(table.columns)
    typed = ({column.name: _typed(column, row[column.name]) for column in columns} for row in rows)
    while batch := list(islice(typed, _BATCH)):
        connection.execute(table.insert(), batch)
        count += len(batch)
    if connection.dialect.name == "postgresql" and table.autoincrement_column is not None:
        postgres.continue_sequence(connection, table.name, table.autoincrement_column.name)
    return count


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC).isoformat()
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return value


def _typed(column: Column[Any], value: Any) -> object:
    if value is None:
        return None
    if isinstance(column.type, DateTime):
        return datetime.fromisoformat(value).astimezone(UTC)
    if isinstance(column.type, LargeBinary):
        return b64decode(value, validate=True)
    return without_nul(str(value)) if isinstance(column.type, Text) else value
