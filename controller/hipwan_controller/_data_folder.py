"""The folder that holds a controller's keys, credentials and, by default, its database."""

import fcntl
import os
from pathlib import Path

from hipwan_controller._refusals import StartError


class DataFolder:
    def __init__(self, path: Path) -> None:
        """Make the folder if need be, and keep other controllers out of it until `close`."""
        self.path = path.absolute()
        self.database = self.path / "hipwan.db"
        self.ca_certificate = self.path / "ca.pem"
        self.ca_key = self.path / "ca.key"
        self.server_key_and_certificate = self.path / "server.pem"
        self.cookie_key = self.path / "cookie.key"
        self.admin_password = self.path / "admin-password"
        self.admin_environment = self.path / "admin.env"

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

    def close(self) -> None:
        os.close(self._descriptor)
