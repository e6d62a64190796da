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

_INBOUND_REMEMBERED = 32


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
    """Files for each peer, by its number. No key is in them."""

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

    def add_inbound(self, peer: int, spi: int) -> None:
        file, spis = self._folder / f"{peer}.inbound", [*self.inbound(peer), spi][-_INBOUND_REMEMBERED:]
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # No list at all is better than one that lacks the newest.
            file.unlink(missing_ok=True)
            file.with_suffix(".new").write_text(" ".join(map(str, dict.fromkeys(spis))))
            file.with_suffix(".new").replace(file)

    def inbound(self, peer: int) -> list[int]:
        """The SPIs of the latest inbound SAs, oldest first. No back end knows their order."""
        try:
            return [int(word) for word in (self._folder / f"{peer}.inbound").read_text().split()]
        except (OSError, ValueError):
            return []

    def forget(self, peer: int) -> None:
        for kind in ("json", "inbound"):
            with suppress(OSError):
                (self._folder / f"{peer}.{kind}").unlink()

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
