"""A limit on how fast one client can guess passwords."""

import math
import threading
from ipaddress import IPv6Address, IPv6Network, ip_address

_ATTEMPTS = 5
_WINDOW = 60.0


class Throttle:
    """Counts by address and not by user, so that a stranger cannot lock the operator out."""

    def __init__(self) -> None:
        self._attempts: dict[str, list[float]] = {}
        self._lock = threading.Lock()

    def attempt(self, address: str, now: float) -> int:
        """Count an attempt and return 0, or return how many seconds the client must first wait."""
        with self._lock:
            self._attempts = {
                client: recent
                for client, times in self._attempts.items()
                if (recent := [time for time in times if time > now - _WINDOW])
            }
            times = self._attempts.setdefault(_client(address), [])
            if len(times) >= _ATTEMPTS:
                return math.ceil(times[0] + _WINDOW - now)
            times.append(now)
            return 0

    def forgive(self, address: str) -> None:
        with self._lock:
            self._attempts.pop(_client(address), None)


def _client(text: str) -> str:
    """An IPv6 host can take any address in its /64."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        return str(address.ipv4_mapped or IPv6Network((int(address), 64), strict=False))
    return str(address)
