"""A limit on how fast a secret can be guessed."""

import math
import threading
from datetime import datetime, timedelta
from ipaddress import IPv6Address, IPv6Network

from hipwan_controller._addresses import plain_address
from hipwan_controller._refusals import ThrottledError

_ATTEMPTS = 5


class Throttle:
    def __init__(self, window: timedelta) -> None:
        self._window = window
        self._attempts: dict[str, list[datetime]] = {}
        self._lock = threading.Lock()

    def attempt(self, guesser: str, now: datetime) -> None:
        """Count an attempt before it is judged, so that many at once gain nothing."""
        with self._lock:
            self._attempts = {
                who: recent
                for who, times in self._attempts.items()
                if (recent := [time for time in times if time > now - self._window])
            }
            times = self._attempts.setdefault(guesser, [])
            if len(times) >= _ATTEMPTS:
                raise ThrottledError(math.ceil((times[0] + self._window - now).total_seconds()))
            times.append(now)

    def forgive(self, guesser: str) -> None:
        """Only one attempt, or a user could log in as themselves between guesses at another's password."""
        with self._lock:
            del self._attempts.get(guesser, [])[-1:]


def client_at(text: str) -> str:
    """An IPv6 host can take any address in its /64."""
    address = plain_address(text)
    if isinstance(address, IPv6Address):
        return str(IPv6Network((int(address), 64), strict=False))
    return str(address)
