"""What a controller is started with."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Settings:
    data: Path
    database: str | None = field(repr=False)
    """A URL. None is SQLite in the data folder."""
    advertised: tuple[str, ...]
    """The names and addresses at which switches reach this controller."""
    local_host: str
    """Where a command on this machine finds the web listener."""
    switch_host: str
    openflow_port: int
    channel_port: int
    reset_admin: bool
    syslog: str | None = None
    """Where the audit log also goes: a socket's path, or a host and perhaps a port."""
    webhook: str | None = field(default=None, repr=False)
    webhook_secret: Path | None = None
