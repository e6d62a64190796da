"""Round trips, by ping."""

import re
import statistics

from hipwan_lab._bench.speed.route import Route

# At 10 ms or less, ping spins between its packets.
_INTERVAL = 0.02


def round_trip_ms(route: Route, seconds: float) -> float:
    count = max(1, round(seconds / _INTERVAL))
    command = ["ping", "-n", f"-i{_INTERVAL}", f"-c{count}", "-W2", str(route.receiver.address)]
    return median_ms(route.lab.run(route.sender.host, command))


def median_ms(output: str) -> float:
    return statistics.median(map(float, re.findall(r"time=([\d.]+) ms$", output, re.MULTILINE)))
