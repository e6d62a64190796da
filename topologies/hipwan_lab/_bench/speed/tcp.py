"""TCP streams by iperf3, and what they cost."""

import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from hipwan_lab import _iperf, _power
from hipwan_lab._bench.speed.route import Route
from hipwan_lab._error import LabError

_WARM_UP = 0.5
# What iperf3 may take to connect, or be early in ending.
_SLACK = 0.1
_PATIENCE = 15

_Seen = TypeVar("_Seen")


def stream(route: Route, seconds: int, count: int, watch: Callable[[float], _Seen]) -> tuple[float, _Seen]:
    """Return the Mbit/s that arrived, and what `watch` saw in the seconds that it was given."""
    lab = route.lab
    _iperf.serve_once(lab, route.sender.host)

    # The receiver calls, since only the caller's report has the intervals.
    options = ["--reverse", f"--time={seconds}", f"--parallel={count}", f"--interval={_WARM_UP}"]
    pool = ThreadPoolExecutor(1)
    try:
        report = pool.submit(_iperf.call, lab, route.receiver.host, route.sender.address, options)
        time.sleep(_WARM_UP + _SLACK)
        seen = watch(seconds - _WARM_UP - 2 * _SLACK)
        return steady_mbit_s(report.result(_PATIENCE)["intervals"]), seen
    except TimeoutError:
        raise LabError("the TCP stream stalled") from None
    finally:
        pool.shutdown(wait=False)
        for end in (route.sender, route.receiver):
            _power.end_program(lab, end.host, "iperf3", signal.SIGKILL)


def steady_mbit_s(intervals: Sequence[dict[str, Any]]) -> float:
    """The first of iperf3's intervals is the warm-up."""
    steady = [interval["sum"] for interval in intervals[1:]]
    if not steady:
        raise LabError("iperf3 ended before its stream had warmed up")
    return float(8 * sum(each["bytes"] for each in steady) / sum(each["seconds"] for each in steady) / 1e6)
