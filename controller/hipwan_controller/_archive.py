"""The file that a backup is: a ZIP archive of a manifest, the keys, and a line of JSON for each row."""

import json
import lzma
import stat
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile, ZipInfo

from pydantic import BaseModel

from hipwan_controller._refusals import BackupError
from hipwan_migrations import NewerSchemaError, check_known

FORMAT = 1
_MANIFEST = "hipwan-backup.json"
_CHUNK = 1 << 16
_DAMAGE = (BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, LookupError, TypeError, ValueError)


class Manifest(BaseModel):
    format: int
    release: str
    store_schema: str
    created_at: datetime
    revision: int
    files: list[str]
    tables: dict[str, int]
    """How many rows each has."""


def write_file(archive: ZipFile, name: str, content: bytes) -> None:
    archive.writestr(_member(f"files/{name}"), content)


def write_table(archive: ZipFile, name: str, rows: Iterable[dict[str, Any]]) -> int:
    count = 0
    with archive.open(_member(f"tables/{name}.jsonl"), "w", force_zip64=True) as stream:
        for row in rows:
            stream.write(json.dumps(row).encode() + b"\n")
            count += 1
    return count


def write_manifest(archive: ZipFile, manifest: Manifest) -> None:
    archive.writestr(_member(_MANIFEST), manifest.model_dump_json(indent=1))


class Backup:
    """An archive of which every member has been checked against its checksum."""

    def __init__(self, path: Path, archive: ZipFile) -> None:
        self._archive = archive
        facts = json.loads(archive.read(_MANIFEST))
        try:
            if facts["format"] > FORMAT:
                raise NewerSchemaError
            check_known(facts["store_schema"])
        except NewerSchemaError as error:
            raise BackupError(
                f"{path} is from a newer release of hipwan ({facts.get('release')}); restore it with that one"
            ) from error
        self.manifest = Manifest.model_validate(facts)
        self.files = {name: archive.read(f"files/{name}") for name in self.manifest.files}
        for name in self.manifest.tables:
            with archive.open(f"tables/{name}.jsonl") as stream:
                while stream.read(_CHUNK):
                    pass

    def rows(self, table: str) -> Iterator[dict[str, Any]]:
        with self._archive.open(f"tables/{table}.jsonl") as stream:
            yield from map(json.loads, stream)


@contextmanager
def reading(path: Path) -> Iterator[Backup]:
    """Whatever shows within the block that the content makes no sense is reported as damage."""
    damaged = BackupError(f"{path} is damaged, or is not from `hipwan backup`; use another copy")
    if not path.is_file():
        raise BackupError(f"there is no file {path}; name one that `hipwan backup` made")
    with path.open("rb") as stream:
        try:
            try:
                backup = Backup(path, ZipFile(stream))
            except OSError as error:
                raise damaged from error
            yield backup
        except _DAMAGE as error:
            raise damaged from error


def _member(name: str) -> ZipInfo:
    """Whoever unpacks it by hand gets files that others cannot read."""
    member = ZipInfo(name, max(datetime.now(UTC).timetuple()[:6], (1980, 1, 1, 0, 0, 0)))
    member.compress_type, member.external_attr = ZIP_DEFLATED, (stat.S_IFREG | 0o600) << 16
    return member
