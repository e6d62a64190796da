"""The folder that holds a controller's keys, credentials and, by default, its database."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hipwan_controller._refusals import StartError


class DataFiles:
    """For reading, which may be done while a controller runs."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.database = self.path / "hipwan.db"
        self.database_note = self.path / "database"
        self.ca_certificate = self.path / "ca.pem"
        self.ca_key = self.path / "ca.key"
        self.server_key_and_certificate = self.path / "server.pem"
        self.cookie_key = self.path / "cookie.key"
        self.admin_password = self.path / "admin-password"
        self.admin_environment = self.path / "admin.env"

    def other_database(self) -> str | None:
        """The one that was last used instead of the folder's own, without its password."""
        try:
            return self.database_note.read_text(errors="surrogateescape").strip()
        except FileNotFoundError:
            return None


class DataFolder(DataFiles):
    def __init__(self, path: Path) -> None:
        """Make the folder if need be, and keep other controllers out of it until `close`."""
        super().__init__(path)
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._descriptor = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise StartError(
                f"another controller is running on {self.path}; stop it, or give this one another --data"
            ) from None

    def write(self, file: Path, content: bytes, *, mode: int = 0o600) -> None:
        """Replace a file so that a power cut leaves the old content or the new."""
        draft = file.with_name(f".{file.name}.new")
        draft.unlink(missing_ok=True)
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
        os.fsync(self._descriptor)

    def note_database(self, name: str | None) -> None:
        """So that a forgotten --database does not start, or back up, an empty or a stale store."""
        if name is None:
            self.database_note.unlink(missing_ok=True)
        elif name != self.other_database():
            self.write(self.database_note, f"{name}\n".encode(errors="surrogateescape"))

    def close(self) -> None:
        os.close(self._descriptor)


@contextmanager
def using(data: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StartError(
            f"cannot use {error.filename or data}: {error.strerror}; "
            "check its owner and its disk, or choose another place"
        ) from error
