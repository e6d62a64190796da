"""A wrong clock for one agent, by libfaketime. The machine's own is never set."""

import time
from pathlib import Path

from hipwan_lab import _power
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab

# The library leaves files in /dev/shm when its process is killed.
_OWN_SHM = ("unshare", "--mount", "sh", "-ec", 'mount -t tmpfs tmpfs /dev/shm; exec "$@"', "sh")
_FLAGS = ("FAKETIME_CACHE_DURATION=1", "FAKETIME_DONT_FAKE_MONOTONIC=1", "NO_FAKE_STAT=1")


def library() -> Path:
    if found := next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None):
        return found
    raise LabError("a wrong clock needs libfaketime; apt install faketime")


def start_agent_in_1970(lab: Lab, switch: str) -> None:
    _set_offset(lab, switch, 60 - int(time.time()))
    settings = (f"LD_PRELOAD={library()}", f"FAKETIME_TIMESTAMP_FILE={_file(lab, switch)}", *_FLAGS)
    _power.start_agent(lab, switch, [*_OWN_SHM, "env", *settings])


def jump_to_today(lab: Lab, switch: str) -> None:
    _set_offset(lab, switch, 0)


def _set_offset(lab: Lab, switch: str, seconds: int) -> None:
    draft = _file(lab, switch).with_suffix(".new")
    draft.write_text(f"{seconds:+d}")
    draft.replace(_file(lab, switch))


def _file(lab: Lab, switch: str) -> Path:
    return lab.disk(switch) / "clock"
