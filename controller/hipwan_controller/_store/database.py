"""Opening the database, and its transactions."""

import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.orm import Session

from hipwan_controller._refusals import StartError, StoreError
from hipwan_migrations import NewerSchemaError, upgrade

_WRITES = "hipwan_writes"
_LOCK_PATIENCE = 30


class Database:
    def __init__(self, location: str | Path) -> None:
        """Open the database at a URL, or the SQLite file at a path, and bring its schema up to date."""
        self._engine = _engine(location)
        self._writer = self._engine.execution_options(**{_WRITES: True})
        try:
            self._upgrade()
        except StartError:
            self.close()
            raise

    def reading(self) -> AbstractContextManager[Session]:
        return _transaction(self._engine)

    def writing(self) -> AbstractContextManager[Session]:
        """A transaction that is on the disk when the block ends, or undone if the block raises."""
        return _transaction(self._writer)

    def close(self) -> None:
        self._engine.dispose()

    def _upgrade(self) -> None:
        name = self._engine.url.database if self._engine.name == "sqlite" else self._engine.url
        try:
            with self._writer.begin() as connection:
                upgrade(connection)
        except NewerSchemaError as error:
            raise StartError(
                f"the database {name} is from a newer release of hipwan (schema {error}); "
                "run that release, or restore a backup from before the upgrade"
            ) from error
        except DBAPIError as error:
            raise StartError(
                f"cannot open the database {name}: {_cause(error)}; check --database, or restore a backup"
            ) from error


@contextmanager
def _transaction(engine: Engine) -> Iterator[Session]:
    try:
        with Session(engine, expire_on_commit=False) as session, session.begin():
            yield session
    except DBAPIError as error:
        raise StoreError(
            f"the database failed: {_cause(error)}; check it and its disk, then retry"
        ) from error


def _cause(error: DBAPIError) -> str:
    return str(error.orig).partition("\n")[0]


def _engine(location: str | Path) -> Engine:
    try:
        url = (
            URL.create("sqlite", database=str(location)) if isinstance(location, Path) else make_url(location)
        )
        if url.get_backend_name() == "sqlite":
            return _sqlite_engine(url)
        return create_engine(url, hide_parameters=True, pool_pre_ping=True)
    except (ArgumentError, ValueError) as error:
        raise StartError("--database is not a database URL; write it as sqlite:////path/to/file") from error
    except ImportError as error:
        raise StartError(f"--database needs the Python package {error.name}; install it") from error


def _sqlite_engine(url: URL) -> Engine:
    if url.database in (None, "", ":memory:"):
        raise StartError("a database in memory would forget every switch; give --database a file")
    if not Path(url.database).exists():
        Path(url.database).touch(mode=0o600)
    engine = create_engine(url, hide_parameters=True, connect_args={"timeout": _LOCK_PATIENCE})
    event.listen(engine, "connect", _configure_sqlite)
    event.listen(engine, "begin", _begin_sqlite)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    # Left to itself, the driver begins no transaction for a SELECT or a change of schema.
    connection.isolation_level = None
    # No write-ahead log: writes are rare, and without one the database is a single file to back up.
    # EXTRA also syncs the journal's removal, which is the moment of the commit.
    connection.execute("PRAGMA synchronous = EXTRA")
    connection.execute("PRAGMA foreign_keys = ON")


def _begin_sqlite(connection: Connection) -> None:
    # A reader that later asks to write fails at once if another writes, where a declared writer waits.
    connection.exec_driver_sql(
        "BEGIN IMMEDIATE" if _WRITES in connection.get_execution_options() else "BEGIN"
    )
