"""Whether this machine is the switch that its keys say it is, or a clone of that.

What it knows is kept in the run directory: it outlives the agent, wears no flash, and is in no copy of the
data folder.
"""

import asyncio
import hashlib
import logging
import os
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from hipwan_channel import CLONE, CONTESTED, SETTLED_MS, ChannelError, Claim, decode, encode

_log = logging.getLogger(__name__)

# How long the first dial after a boot waits for a controller that says nothing.
_PATIENCE = 3.0
# Longer than the pause between two calls.
_CONTESTED_FOR = 10.0


@dataclass(frozen=True, kw_only=True)
class _Record:
    machine: str
    barred: bool = False
    doubted: bool = False
    welcomed_ms: int | None = None
    """On the machine's monotonic clock."""


class Standing:
    def __init__(self, run_dir: Path) -> None:
        self.machine = _machine(run_dir)
        self.wants_verdict = asyncio.Event()
        """Asks for the controller to be called at once."""
        self.awaits_route = False
        """A dial was put off, and is due again when the routes change."""
        self._file = run_dir / "standing.json"
        self._record = _Record(machine=self.machine)
        with suppress(OSError, ChannelError):
            if (record := decode(_Record, self._file.read_bytes())).machine == self.machine:
                self._record = record
        self._answered = asyncio.Event()
        self._patient_until: float | None = None
        self._contested_until = float("-inf")

    @property
    def is_barred(self) -> bool:
        return self._record.barred

    def claim(self) -> Claim:
        record = self._record
        served = 0 if record.welcomed_ms is None else max(1, _now_ms() - record.welcomed_ms)
        return Claim(served_ms=served, barred=record.barred, doubted=record.doubted and served < SETTLED_MS)

    def note_welcome(self) -> None:
        if self._record.welcomed_ms is None:
            self._keep(replace(self._record, barred=False, welcomed_ms=_now_ms()))
        self._contested_until, self.awaits_route = float("-inf"), False
        self._answered.set()

    def note_refusal(self, verdict: str | None) -> None:
        if verdict == CLONE:
            self._keep(_Record(machine=self.machine, barred=True, doubted=True))
        elif verdict == CONTESTED:
            self._contested_until = time.monotonic() + _CONTESTED_FOR
        else:
            return
        self._answered.set()

    def note_no_controller(self) -> None:
        if not self.wants_verdict.is_set():
            self._answered.set()

    async def permits_dialling(self, *, has_route: bool) -> bool:
        """A peer turns to whoever last keyed with it, so after a boot the controller is asked first.

        That waits for a route to the peer: before the WAN is up, its silence means nothing.
        """
        if self._record.welcomed_ms is None:
            if self._patient_until is None:
                self.awaits_route = not has_route
                if self.awaits_route:
                    return False
                self._patient_until = time.monotonic() + _PATIENCE
                self._answered.clear()
                self.wants_verdict.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._patient_until - time.monotonic()):
                    await self._answered.wait()
        return not self.is_barred and time.monotonic() >= self._contested_until

    def _keep(self, record: _Record) -> None:
        if record == self._record:
            return
        self._record = record
        try:
            draft = self._file.with_suffix(".new")
            draft.write_bytes(encode(record))
            draft.replace(self._file)
        except OSError as error:
            _log.warning("the next agent will not know whether this machine is a clone: %s", error)


def _machine(run_dir: Path) -> str:
    """The same until the next boot. Containers share a boot, but not a network namespace."""
    marks = [os.fsencode(run_dir)]
    try:
        marks.append(Path("/proc/sys/kernel/random/boot_id").read_bytes())
    except OSError:
        marks.append(os.urandom(16))
    with suppress(OSError):
        marks.append(os.fsencode(Path("/proc/self/ns/net").readlink()))
    return hashlib.sha256(b"\0".join(marks)).hexdigest()[:24]


def _now_ms() -> int:
    return int(1000 * time.monotonic())
