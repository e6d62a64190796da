"""How an agent spares a controller that serves a whole fleet."""

import random

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 5.0
_LONGEST_METERED_PAUSE = 60.0
_MOST_DOUBLINGS = 10
_TUNNELS_REPORTED_A_SECOND = 250


def pause_before_call(failures: int, *, metered: bool = False) -> float:
    """In seconds. The jitter keeps a whole fleet from returning at the same instant."""
    longest = _LONGEST_METERED_PAUSE if metered else _LONGEST_PAUSE
    return min(_FIRST_PAUSE * (1 << min(failures, _MOST_DOUBLINGS)), longest) * random.uniform(0.5, 1.0)


def pause_after_report(tunnels: int) -> float:
    """In seconds. A report lists every tunnel, and a hub's may change hundreds of times in a second."""
    return min(tunnels / _TUNNELS_REPORTED_A_SECOND, 2.0)
