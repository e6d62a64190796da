"""What was found of each path. Like the routes' MTUs, it outlives the agent, in the run directory."""

import logging
import shutil
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

from hipwan_channel import ChannelError, decode, encode

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Note:
    peer: IPv6Address
    mtu: int | None = None
    fragments_pass: bool | None = None


class PathNotes:
    """A file for each peer, by its number."""

    def __init__(self, run_dir: Path) -> None:
        self._folder = run_dir / "paths"
        self._routes = run_dir / "routes"

    def note_route(self, address: IPv4Address | IPv6Address, *, narrowed: bool) -> None:
        """The kernel does not say who gave a route its MTU."""
        with suppress(OSError):
            if narrowed:
                self._routes.mkdir(mode=0o700, parents=True, exist_ok=True)
                (self._routes / str(address)).touch()
            else:
                (self._routes / str(address)).unlink()

    def narrowed_routes(self) -> list[IPv4Address | IPv6Address]:
        return [ip_address(path.name) for path in self._routes.glob("*")]

    def clear(self) -> None:
        for folder in (self._folder, self._routes):
            shutil.rmtree(folder, ignore_errors=True)

    def write(self, number: int, note: Note) -> None:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self._folder / f"{number}.json").write_bytes(encode(note))
        except OSError as error:
            _log.warning("the next agent will have to find its paths' MTUs anew: %s", error)

    def read(self, number: int, peer: IPv6Address) -> Note:
        try:
            note = decode(Note, (self._folder / f"{number}.json").read_bytes())
        except (OSError, ChannelError):
            return Note(peer=peer)
        return note if note.peer == peer else Note(peer=peer)
