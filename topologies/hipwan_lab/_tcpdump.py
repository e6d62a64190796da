"""Capturing each packet that enters the WAN, once."""

import re
import signal
from pathlib import Path

from hipwan_lab import _power
from hipwan_lab._lab import Lab
from hipwan_lab._layout import DELAY_LINE, NARROW_EXIT, WAN

_LOG = "tcpdump.log"


def start(lab: Lab, path: Path, *options: str) -> None:
    command = ["tcpdump", "-i", "any", "-Q", "in", "-Z", "root", "-B", "65536", *options, "-w", str(path)]
    # A packet comes in once more out of the delay line, and out of a narrow link.
    loops = [DELAY_LINE] * bool(lab.layout.delay_us) + [NARROW_EXIT] * bool(lab.layout.narrows)
    if indices := [lab.run(WAN, ["ip", "-o", "link", "show", loop]).partition(":")[0] for loop in loops]:
        command.append(" and ".join(f"not ifindex {index}" for index in indices))
    log = lab.spawn(WAN, command, _LOG)

    def starting() -> str | None:
        _power.check_running(lab, WAN, "tcpdump", _LOG)
        return None if "listening" in log.read_text() else "tcpdump has not started"

    _power.wait_for(starting)


def stop(lab: Lab, path: Path) -> int | None:
    """Return how many packets it missed, or None if it did not live to say."""
    _power.end_program(lab, WAN, str(path), signal.SIGTERM)
    found = re.search(r"(\d+) packets? dropped by kernel", (lab.disk(WAN) / _LOG).read_text())
    return int(found[1]) if found else None
