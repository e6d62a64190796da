"""What may be told of each outbound SA. Like the SA, it outlives the agent, in the run directory."""

import logging
import shutil
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

from hipwan_channel import ChannelError, decode, encode
from hipwan_hip import Endpoint, EspCipher

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class RunningKeys:
    spi: int
    cipher: EspCipher
    dh_group: str | None
    identity: str | None
    post_quantum: bool
    awaits_post_quantum: bool
    local: IPv4Address | IPv6Address | None
    remote: Endpoint
    installed_ms: int
    """On the machine's monotonic clock."""

    @property
    def installed_at(self) -> float:
        return self.installed_ms / 1000


class KeyNotes:
    """A file for each peer, by its number. No key is in it."""

    def __init__(self, run_dir: Path) -> None:
        self._folder = run_dir / "tunnels"

    def write(self, peer: int, keys: RunningKeys) -> None:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._folder / f"{peer}.json").write_bytes(encode(keys))
        except OSError as error:
            _log.warning("the next agent will not know what its keys are: %s", error)

    def read(self, peer: int, spi: int) -> RunningKeys | None:
        return keys if (keys := self.last(peer)) and keys.spi == spi else None

    def last(self, peer: int) -> RunningKeys | None:
        """Whether or not the SA is still there."""
        try:
            return decode(RunningKeys, (self._folder / f"{peer}.json").read_bytes())
        except (OSError, ChannelError):
            return None

    def forget(self, peer: int) -> None:
        with suppress(OSError):
            (self._folder / f"{peer}.json").unlink()

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
