"""Saving all that a controller is in one file, and making a controller of that file."""

import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from zipfile import ZipFile

from sqlalchemy import URL, Connection, delete, inspect
from sqlalchemy.exc import DBAPIError
from sqlalchemy.orm import Session

from hipwan_controller import _archive, _enrolling, _key_files
from hipwan_controller._archive import Backup, Manifest
from hipwan_controller._data_folder import DataFiles, DataFolder, using
from hipwan_controller._refusals import BackupError, StartError
from hipwan_controller._store import facts, postgres, rows
from hipwan_controller._store.engines import (
    cause_of,
    file_of,
    for_writing,
    is_shared,
    locate,
    name_of,
    open_engine,
    opening,
)
from hipwan_controller._store.revisions import latest_number
from hipwan_controller._store.tables import ProbationRow
from hipwan_migrations import schema_of, upgrade

_PURPOSE = "hipwan backup"


@dataclass(frozen=True, kw_only=True)
class BackupFacts:
    created_at: datetime
    release: str
    revision: int
    enrolled: int
    names: tuple[str, ...]
    """Those at which the switches look for their controller."""


def back_up(data: Path, database: str | None, target: Path, *, overwrite: bool = False) -> BackupFacts:
    """Save one moment of a controller, which may be running. Raises `BackupError`."""
    folder = DataFiles(data)
    with _reporting(target):
        url = _source(folder, database)
        _check_target(target, folder, url, overwrite)
        files = {file.name: file.read_bytes() for file in _kept(folder) if file.exists()}
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".hipwan-backup-") as scratch:
            draft = Path(scratch, "draft")
            with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as stream:
                with _snapshot(url, Path(scratch)) as connection, ZipFile(stream, "w") as archive:
                    _save(archive, connection, _vet(connection, url, folder, files), files)
                stream.flush()
                os.fsync(stream.fileno())
            with _archive.reading(draft) as backup:
                found = _facts(backup)
            draft.replace(target)
        _sync(target.parent)
    return found


def restore(source: Path, data: Path, database: str | None, *, keys_only: bool = False) -> BackupFacts:
    """Fill a data folder, and a database that has no tables. Raises `BackupError`."""
    with _reporting(data), _archive.reading(source) as backup:
        given = locate(database) if database else None
        _key_files.parse_authority(*(backup.files[file.name] for file in _kept(DataFiles(data))[:2]))
        with closing(DataFolder(data)) as folder, ExitStack() as on_failure:
            _check_has_no_other_ca(folder, backup)
            if keys_only:
                _put_files(folder, backup, on_failure)
            else:
                _load(
                    backup, given or locate(folder.database), lambda: _put_files(folder, backup, on_failure)
                )
            on_failure.pop_all()
            if given or not keys_only:
                folder.note_database(name_of(given) if given else None)
            _hand_over(folder)
        return _facts(backup)


def _kept(folder: DataFiles) -> tuple[Path, ...]:
    """The CA comes first."""
    return (
        folder.ca_key,
        folder.ca_certificate,
        folder.server_key_and_certificate,
        folder.cookie_key,
        folder.admin_password,
        folder.admin_environment,
    )


def _check_target(target: Path, folder: DataFiles, url: URL, overwrite: bool) -> None:
    if not target.parent.is_dir():
        raise BackupError(f"there is no folder {target.parent}; make it, or choose another place")
    is_own = target.resolve() in [
        file.resolve() for file in (*_kept(folder), folder.database, file_of(url)) if file
    ]
    if is_own or (target.exists() and not target.is_file()):
        raise BackupError(f"{target} cannot hold a backup; name a new file")
    if target.exists() and not overwrite:
        raise BackupError(f"{target} exists; choose another name, or give --overwrite")


def _source(folder: DataFiles, database: str | None) -> URL:
    if not database and (other := folder.other_database()):
        raise BackupError(f"this controller's store is {other}; give --database or HIPWAN_DATABASE")
    url = locate(database or folder.database)
    for file in (folder.ca_key, folder.ca_certificate, file_of(url)):
        if file and not file.exists():
            raise BackupError(f"there is no {file}; give the --data and --database of `hipwan serve`")
    return url


@contextmanager
def _snapshot(url: URL, scratch: Path) -> Iterator[Connection]:
    with ExitStack() as stack, opening(url):
        engine = open_engine(url, _PURPOSE)
        stack.callback(engine.dispose)
        if file_of(url):
            rows.copy_sqlite(engine, copy := scratch / "store")
            engine = open_engine(locate(copy), _PURPOSE)
            stack.callback(engine.dispose)
        with engine.begin() as connection:
            yield connection


def _vet(connection: Connection, url: URL, folder: DataFiles, files: dict[str, bytes]) -> str:
    """Return the schema. A backup whose halves do not belong together would fail when it is needed."""
    remedy = "give the --data and --database of `hipwan serve`"
    if not (schema := schema_of(connection)):
        raise BackupError(f"no controller has used the database {name_of(url)}; {remedy}")
    try:
        authority = _key_files.parse_authority(files[folder.ca_key.name], files[folder.ca_certificate.name])
    except ValueError as error:
        raise BackupError(f"the CA in {folder.path} is damaged; restore it from an earlier backup") from error
    with Session(connection) as session:
        if not _key_files.belongs(
            authority, facts.load_authority(session), _enrolling.any_certificate(session)
        ):
            raise BackupError(f"the CA in {folder.path} is not that of {name_of(url)}; {remedy}")
    return schema


def _save(archive: ZipFile, connection: Connection, schema: str, files: dict[str, bytes]) -> None:
    now = datetime.now(UTC)
    for name, content in files.items():
        _archive.write_file(archive, name, content)
    counts = {
        table.name: _archive.write_table(archive, table.name, rows.read_rows(connection, table))
        for table in rows.tables_of(connection)
    }
    with Session(connection) as session:
        revision = latest_number(session)
    manifest = Manifest(
        format=_archive.FORMAT,
        release=version("hipwan"),
        store_schema=schema,
        created_at=now,
        revision=revision,
        files=list(files),
        tables=counts,
    )
    _archive.write_manifest(archive, manifest)


def _check_has_no_other_ca(folder: DataFolder, backup: Backup) -> None:
    for file in (folder.ca_key, folder.ca_certificate):
        if file.exists() and file.read_bytes() != backup.files[file.name]:
            raise BackupError(
                f"{folder.path} holds another controller's CA; move the folder away, or change --data"
            )


def _load(backup: Backup, url: URL, before_commit: Callable[[], None]) -> None:
    engine = open_engine(url, _PURPOSE)
    with ExitStack() as stack:
        stack.callback(engine.dispose)
        with opening(url):
            connection = stack.enter_context(for_writing(engine).begin())
            _check_is_empty(connection, url)
        upgrade(connection, backup.manifest.store_schema)
        tables = rows.tables_of(connection)
        rows.empty(connection, tables)
        counts = {table.name: rows.write_rows(connection, table, backup.rows(table.name)) for table in tables}
        if counts != backup.manifest.tables:
            raise ValueError("rows are missing")
        upgrade(connection)
        # It may have been confirmed since. If it was undone, the switches run a later revision and are held.
        connection.execute(delete(ProbationRow))
        before_commit()


def _check_is_empty(connection: Connection, url: URL) -> None:
    if is_shared(url) and not postgres.keep_leaders_out(connection):
        raise BackupError(
            f"a controller is running on {name_of(url)}; give --keys-only to make a standby for it, "
            "or restore into an empty database"
        )
    if inspect(connection).get_table_names():
        remedy = (
            "move it away" if file_of(url) else "restore into a new one, or give --keys-only for a standby"
        )
        raise BackupError(f"the database {name_of(url)} is not empty, and would be overwritten; {remedy}")


def _put_files(folder: DataFolder, backup: Backup, on_failure: ExitStack) -> None:
    for file in _kept(folder):
        if file.name in backup.files and not file.exists():
            on_failure.callback(file.unlink, missing_ok=True)
            folder.write(
                file, backup.files[file.name], mode=0o644 if file == folder.ca_certificate else 0o600
            )


def _hand_over(folder: DataFolder) -> None:
    """Root may be restoring for a service that runs as the folder's owner."""
    owner = folder.path.stat()
    if os.geteuid() == 0 and owner.st_uid != 0:
        for file in (*_kept(folder), folder.database, folder.database_note):
            if file.exists():
                os.chown(file, owner.st_uid, owner.st_gid, follow_symlinks=False)


def _facts(backup: Backup) -> BackupFacts:
    manifest = backup.manifest
    names = backup.rows("controllers") if "controllers" in manifest.tables else ()
    return BackupFacts(
        created_at=manifest.created_at,
        release=manifest.release,
        revision=manifest.revision,
        enrolled=manifest.tables["enrolments"],
        names=tuple(row["name"] for row in names),
    )


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _reporting(place: Path) -> Iterator[None]:
    try:
        with using(place):
            yield
    except StartError as error:
        raise BackupError(str(error)) from error
    except (DBAPIError, sqlite3.Error) as error:
        cause = cause_of(error) if isinstance(error, DBAPIError) else error
        raise BackupError(f"the database failed: {cause}; check it, and the disk of {place}") from error
