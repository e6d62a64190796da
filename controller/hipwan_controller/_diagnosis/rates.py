"""A short history of each tunnel's traffic. It grows only when somebody reads a switch's state."""

import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from hipwan_channel import Traffic
from hipwan_controller._diagnosis.reports import Rate

_KEPT = 120
_SHORTEST, _LONGEST, _FORGOTTEN = timedelta(seconds=1), timedelta(minutes=1), timedelta(minutes=15)


@dataclass
class _History:
    at: datetime
    traffic: Mapping[str, Traffic]
    rates: dict[str, deque[Rate]] = field(default_factory=dict)


class Rates:
    def __init__(self) -> None:
        self._switches: dict[str, _History] = {}
        self._lock = threading.Lock()

    def note(self, switch: str, traffic: Mapping[str, Traffic], now: datetime) -> dict[str, tuple[Rate, ...]]:
        """Take the counters of a switch's tunnels, by peer, and return the rates of each."""
        with self._lock:
            self._switches = {name: h for name, h in self._switches.items() if abs(now - h.at) < _FORGOTTEN}
            history = self._switches.setdefault(switch, _History(now, traffic))
            if (span := now - history.at) >= _SHORTEST:
                history.rates = {peer: history.rates.get(peer, deque(maxlen=_KEPT)) for peer in traffic}
                for peer in traffic.keys() & history.traffic.keys() if span <= _LONGEST else ():
                    new, old = traffic[peer], history.traffic[peer]
                    moved = (new.rx_bytes - old.rx_bytes, new.tx_bytes - old.tx_bytes)
                    # Counters start again when the switch does.
                    if min(moved) >= 0:
                        rx, tx = (round(8 * size / span.total_seconds()) for size in moved)
                        history.rates[peer].append(Rate(at=now, rx_bits_per_s=rx, tx_bits_per_s=tx))
                history.at, history.traffic = now, traffic
            return {peer: tuple(history.rates.get(peer, ())) for peer in traffic}
