"""Reading the WAN as tcpdump captures it. Only the packets that break a rule are kept."""

import os
import struct
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from hipwan_lab import _power, _tcpdump
from hipwan_lab._chaos.ledger import time_of_day
from hipwan_lab._chaos.rules import Violation
from hipwan_lab._chaos.wire import Wire
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab
from hipwan_lab._layout import CONTROLLER, WAN

EVIDENCE = "violations.pcap"

_FILE_HEADER = 24
_RECORD = struct.Struct("=IIII")
_COOKED_HEADER = 20
_MOST_KEPT = 100


class Tap:
    def __init__(self, lab: Lab) -> None:
        controller = IPv4Address(lab.layout.node(CONTROLLER).addresses[0])
        self.wire = Wire(IPv4Network(f"{controller}/24", strict=False), controller)
        self._lab = lab
        self._read_until = 0.0
        self._lock = threading.Lock()
        self._counts: Counter[Violation] = Counter()
        self._firsts: dict[Violation, float] = {}

    def take(self) -> list[Violation]:
        """What has been found since the last time, in all that has crossed until now."""
        now = time.time()

        def behind() -> str | None:
            _power.check_running(self._lab, WAN, "tcpdump", "tcpdump.log")
            return "the capture of the WAN has stopped" if self._read_until < now else None

        _power.wait_for(behind)
        with self._lock:
            counts, firsts, self._counts, self._firsts = self._counts, self._firsts, Counter(), {}
        return [
            Violation(each.rule, f"{each.account}: {count} packets, the first at {time_of_day(firsts[each])}")
            for each, count in counts.items()
        ]

    def read(self, pipe: Path) -> None:
        with pipe.open("rb") as capture, (self._lab.disk(WAN) / EVIDENCE).open("wb", buffering=0) as evidence:
            evidence.write(capture.read(_FILE_HEADER))
            while len(record := capture.read(_RECORD.size)) == _RECORD.size:
                seconds, microseconds, length, _ = _RECORD.unpack(record)
                if len(frame := capture.read(length)) < length:
                    break
                when = seconds + microseconds / 1e6
                if violation := self.wire.judge(int.from_bytes(frame[:2]), frame[_COOKED_HEADER:]):
                    with self._lock:
                        self._counts[violation] += 1
                        self._firsts.setdefault(violation, when)
                        if self._counts[violation] <= _MOST_KEPT:
                            evidence.write(record + frame)
                self._read_until = when


@contextmanager
def tapped(lab: Lab) -> Iterator[Tap]:
    """Raises LabError at the end if a packet went unseen, since then nothing is proven."""
    tap, pipe = Tap(lab), lab.disk(WAN) / "chaos.fifo"
    os.mkfifo(pipe)
    threading.Thread(target=tap.read, args=(pipe,), daemon=True).start()
    _tcpdump.start(lab, pipe, "--packet-buffered", "--linktype=LINUX_SLL2")
    yield tap
    if (missed := _tcpdump.stop(lab, pipe)) != 0:
        raise LabError(f"the capture of the WAN missed {missed or 'some'} packets; try on a quieter machine")
