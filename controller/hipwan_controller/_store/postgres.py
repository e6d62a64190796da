"""What is particular to PostgreSQL: its drivers, its sessions and its advisory locks."""

import os
import secrets
import socket
import threading
import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from importlib import import_module
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, text

from hipwan_controller._refusals import StartError

LEADER = "hipwan leader"
"""The `application_name` of the sessions in which a leader reads and writes."""

_OLDEST = 14
_DRIVERS = ("psycopg", "psycopg2")
# The first half of a lock's key says what the second is.
_ROLES, _TERMS, _NAMES = range(0x68697000, 0x68697003)
_LEAD, _WRITE = 1, 2
_HELD = (
    "FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 2 "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
)
# Either end notices within seconds that the other has vanished. The URL may say otherwise for ours.
_CLIENT = {
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "1",
    "tcp_user_timeout": "10000",
    "client_encoding": "utf8",
    # A replica grants advisory locks of its own.
    "target_session_attrs": "read-write",
}
_SERVER = {
    "tcp_keepalives_idle": "5",
    "tcp_keepalives_interval": "1",
    "tcp_user_timeout": "10s",
    "lock_timeout": "30s",
    "idle_in_transaction_session_timeout": "60s",
    "TimeZone": "UTC",
}


def engine_for(url: URL, purpose: str, settings: Mapping[str, str] = {}, **options: Any) -> Engine:
    defaults = {name: value for name, value in _CLIENT.items() if name not in url.query}
    engine = create_engine(
        url.set(drivername=f"postgresql+{_driver(url)}"),
        hide_parameters=True,
        connect_args=defaults | {"application_name": purpose},
        **options,
    )
    event.listen(engine, "connect", lambda connection, _: _configure(connection, _SERVER | dict(settings)))
    return engine


class Wires:
    """An engine's sockets. A driver waits for a silent server without end, unless these are cut."""

    def __init__(self, engine: Engine) -> None:
        self._sockets: dict[int, socket.socket] = {}
        self._lock = threading.Lock()
        event.listen(engine, "connect", self._add, insert=True)
        event.listen(engine, "close", self._remove)

    def cut(self) -> None:
        with self._lock:
            while self._sockets:
                with self._sockets.popitem()[1] as wire, suppress(OSError):
                    wire.shutdown(socket.SHUT_RDWR)

    def _add(self, connection: Any, _record: object) -> None:
        with self._lock:
            self._sockets[id(connection)] = socket.socket(fileno=os.dup(connection.fileno()))

    def _remove(self, connection: Any, _record: object) -> None:
        with self._lock:
            if wire := self._sockets.pop(id(connection), None):
                wire.close()


def begin(connection: Connection, *, writes: bool) -> None:
    """As in SQLite, a reader sees one moment, and writers take turns."""
    if writes:
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_ROLES}, {_WRITE})")
    else:
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")


def try_to_lead(connection: Connection) -> tuple[int, int] | None:
    """Return the session's process ID and a key that only it holds, since process IDs are used again."""
    if not connection.scalar(text(f"SELECT pg_try_advisory_lock({_ROLES}, {_LEAD})")):
        return None
    term = secrets.randbits(31)
    pid = connection.scalar(text(f"SELECT pg_backend_pid(), pg_advisory_lock({_TERMS}, {term})"))
    return int(pid), term


def leads(connection: Connection, holder: tuple[int, int]) -> bool:
    pid, term = holder
    ours = f"pid = {pid} AND (classid, objid) IN (({_ROLES}, {_LEAD}), ({_TERMS}, {term}))"
    return bool(connection.scalar(text(f"SELECT count(*) = 2 {_HELD} AND {ours}")))


def keep_leaders_out(connection: Connection) -> bool:
    """Until the transaction ends. False if there is one."""
    return bool(connection.scalar(text(f"SELECT pg_try_advisory_xact_lock({_ROLES}, {_LEAD})")))


def end_former_leaders(connection: Connection) -> None:
    """One that froze or vanished in a transaction would hold up the next."""
    theirs = f"datname = current_database() AND usename = current_user AND application_name = '{LEADER}'"
    connection.execute(text(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {theirs}"))


def answer_to(connection: Connection, names: Collection[str]) -> None:
    """Show, for as long as the session lasts, that a controller with these names is running."""
    for name in names:
        connection.execute(text(f"SELECT pg_advisory_lock_shared({_NAMES}, {_key(name)})"))


def attendance(connection: Connection, names: Collection[str]) -> tuple[set[str], list[set[str]]]:
    """Which of these names the leader answers to, and which each standby does."""
    rows = connection.execute(text(f"SELECT pid, classid::bigint, objid::bigint {_HELD}")).all()
    by_key = {_key(name): name for name in names}
    by_session: dict[int, set[str]] = {}
    for pid, kind, key in rows:
        if kind == _NAMES and key in by_key:
            by_session.setdefault(pid, set()).add(by_key[key])
    leader = next((pid for pid, kind, key in rows if (kind, key) == (_ROLES, _LEAD)), 0)
    return by_session.pop(leader, set()), list(by_session.values())


def continue_sequence(connection: Connection, table: str, column: str) -> None:
    """After rows were put in with their ids. It does nothing where the column has no sequence."""
    query = f'SELECT setval(pg_get_serial_sequence(:table, :column), max("{column}")) FROM "{table}"'
    connection.execute(text(query), {"table": table, "column": column})


def _key(name: str) -> int:
    return zlib.crc32(name.encode()) >> 1


def _driver(url: URL) -> str:
    named = url.drivername.partition("+")[2]
    if named and named not in _DRIVERS:
        raise StartError("--database names a driver that hipwan cannot use; write it as postgresql://...")
    for driver in [named] if named else _DRIVERS:
        with suppress(ImportError):
            import_module(driver)
            return driver
    raise StartError(
        f"PostgreSQL needs the Python package {named or 'psycopg'}; install Debian's "
        f"python3-{named or 'psycopg'}, or in a checkout of hipwan run: pip install '.[postgres]'"
    )


def _configure(connection: Any, settings: dict[str, str]) -> None:
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT current_setting('server_version_num')::int / 10000, "
            "current_setting('server_encoding'), current_setting('synchronous_commit')"
        )
        version, encoding, durability = cursor.fetchone()
        if version < _OLDEST:
            raise StartError(f"the database is PostgreSQL {version}; upgrade it to {_OLDEST} or later")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise StartError(f"the database is in {encoding}; make one with `createdb -E UTF8 -T template0`")
        if durability == "off":
            settings["synchronous_commit"] = "on"
        cursor.execute("; ".join(f"SET {name} = '{value}'" for name, value in settings.items()))
    connection.commit()
