"""What was changed behind the agent's back, for as long as that should be an alarm."""

import json
import logging
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from hipwan_agent._backends.interface import Deed, Tampering
from hipwan_channel import Complaint

_log = logging.getLogger(__name__)

FILE = "drift.json"
"""In the run directory, so that an alarm outlives the agent. Deleting it ends the alarms."""

_SHOWN_FOR = 600.0
_MOST_SHOWN = 16
_MOST_NAMED = 4
_OF_TUNNELS = {
    Deed.SA_REMOVED: "an SA of {} was removed",
    Deed.SA_ADDED: "an SA was added to {}",
    Deed.POLICY_CHANGED: "an IPsec policy of {} was changed",
    Deed.DEVICE_REMOVED: "the tap of {} was deleted",
}
_OF_ALL = {
    Deed.POLICY_CHANGED: "the IPsec policies that block cleartext were removed",
    Deed.DEVICE_REMOVED: "the device hipwan-lsi or its address was removed",
}


class DriftLog:
    def __init__(self, run_dir: Path) -> None:
        self._file = run_dir / FILE
        self._noted_at: dict[str, float] = {}
        with suppress(OSError, TypeError, ValueError):
            self._noted_at = {
                what: float(at) for what, at in dict(json.loads(self._file.read_text())).items()
            }
        self._is_saved = True

    def note(self, what: str) -> None:
        _log.warning("putting right: %s", what)
        others = [each for each in self._recent().items() if each[0] != what]
        self._noted_at = dict([*others, (what, time.monotonic())][-_MOST_SHOWN:])
        try:
            self._file.write_text(json.dumps(self._noted_at))
            self._is_saved = True
        except OSError:
            self._is_saved = False

    def note_tampering(self, found: Collection[Tampering], names: Mapping[int, str]) -> None:
        for deed in Deed:
            if Tampering(deed) in found:
                self.note(_OF_ALL[deed])
            numbers = (each.peer for each in found if each.deed is deed and each.peer is not None)
            if peers := sorted(names.get(number, f"switch {number}") for number in numbers):
                self.note(_OF_TUNNELS[deed].format(f"the tunnel{'s' * (len(peers) > 1)} to {listed(peers)}"))

    def complaints(self) -> list[Complaint]:
        return [
            Complaint(kind="drift", message=f"{what}, by hand or by another program; that was put right")
            for what in self._recent()
        ]

    def _recent(self) -> dict[str, float]:
        now = time.monotonic()
        if self._noted_at and self._is_saved and not self._file.exists():
            self._noted_at = {}
        self._noted_at = {what: at for what, at in self._noted_at.items() if 0 <= now - at < _SHOWN_FOR}
        return self._noted_at


def listed(names: Collection[str]) -> str:
    shown, rest = ", ".join([*names][:_MOST_NAMED]), len(names) - _MOST_NAMED
    return f"{shown} and {rest} more" if rest > 0 else shown
