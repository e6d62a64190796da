"""From `--database` to an engine whose transactions mean the same in SQLite and in PostgreSQL."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from hipwan_controller._refusals import StartError
from hipwan_controller._store import postgres
from hipwan_migrations import NewerSchemaError

_WRITES = "hipwan_writes"
_LOCK_PATIENCE = 30
# The text may hold a password, so no message repeats it.
_NOT_A_URL = (
    "--database is not a database URL; write it as postgresql://USER@HOST/NAME or sqlite:////path/to/file"
)


def locate(location: str | Path | URL) -> URL:
    """A path is that of an SQLite file."""
    if isinstance(location, Path):
        return URL.create("sqlite", database=str(location))
    try:
        url = make_url(location)
    except (ArgumentError, ValueError):
        raise StartError(_NOT_A_URL) from None
    if url.drivername == "postgres":
        url = url.set(drivername="postgresql")
    if file_of(url) is None and isinstance(location, str) and _may_spill_password(location, url):
        raise StartError('--database has an "@" that is not the one before the host; write that as %40')
    return url


def is_shared(url: URL) -> bool:
    """Whether several controllers can use it."""
    return url.get_backend_name() == "postgresql"


def file_of(url: URL) -> Path | None:
    if url.get_backend_name() != "sqlite":
        return None
    if url.database in (None, "", ":memory:"):
        raise StartError("a database in memory would forget every switch; give --database a file")
    return Path(url.database)


def name_of(url: URL) -> str:
    """Fit for a log: a password may stand before the host, or in the query."""
    if file := file_of(url):
        return str(file.absolute())
    places = {key: value for key, value in url.query.items() if key in ("host", "port", "dbname", "service")}
    bare = URL.create(url.drivername, url.username, None, url.host, url.port, url.database, places)
    return bare.render_as_string().replace("%2F", "/")


def open_engine(url: URL, purpose: str) -> Engine:
    """Its transactions only read, unless it goes through `for_writing`."""
    try:
        if file := file_of(url):
            return _sqlite_engine(url, file)
        if not is_shared(url):
            return create_engine(url, hide_parameters=True, pool_pre_ping=True)
        engine = postgres.engine_for(url, purpose, pool_pre_ping=True)
    except (ArgumentError, ValueError):
        raise StartError(_NOT_A_URL) from None
    except ImportError as error:
        raise StartError(f"--database needs the Python package {error.name}; install it") from error
    event.listen(engine, "begin", lambda connection: postgres.begin(connection, writes=_writes(connection)))
    return engine


def for_writing(engine: Engine) -> Engine:
    return engine.execution_options(**{_WRITES: True})


@contextmanager
def opening(url: URL) -> Iterator[None]:
    """Turn what can go wrong with a database at first sight into a `StartError`."""
    try:
        yield
    except NewerSchemaError as error:
        raise StartError(
            f"the database {name_of(url)} is from a newer release of hipwan (schema {error}); "
            "run that release, or restore a backup from before the upgrade"
        ) from error
    except DBAPIError as error:
        remedy = (
            "check --database and the server" if is_shared(url) else "check --database, or restore a backup"
        )
        raise StartError(f"cannot open the database {name_of(url)}: {cause_of(error)}; {remedy}") from error
    except ArgumentError:
        raise StartError(_NOT_A_URL) from None


def cause_of(error: DBAPIError) -> str:
    return str(error.orig).partition("\n")[0]


def _may_spill_password(text: str, url: URL) -> bool:
    """What follows an "@" in a password would be taken for the host's name, and shown as that."""
    return text.count("@") > 1 or "password=" in f"{url.username}{url.password}"


def _writes(connection: Connection) -> bool:
    return _WRITES in connection.get_execution_options()


def _sqlite_engine(url: URL, file: Path) -> Engine:
    if not file.exists():
        file.touch(mode=0o600)
    engine = create_engine(url, hide_parameters=True, connect_args={"timeout": _LOCK_PATIENCE})
    event.listen(engine, "connect", _configure_sqlite)
    event.listen(engine, "begin", _begin_sqlite)
    return engine


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    # Left to itself, the driver begins no transaction for a SELECT or a change of schema.
    connection.isolation_level = None
    # No write-ahead log: writes are rare, and without one the database can be read on a full disk.
    # EXTRA also syncs the journal's removal, which is the moment of the commit.
    connection.execute("PRAGMA synchronous = EXTRA")
    connection.execute("PRAGMA foreign_keys = ON")


def _begin_sqlite(connection: Connection) -> None:
    # A reader that later asks to write fails at once if another writes, where a declared writer waits.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if _writes(connection) else "BEGIN")
