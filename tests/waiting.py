"""Waiting on a condition, with a deadline."""

import time


def wait_until(condition, what, timeout=30):
    """Return the first truthy value of `condition()`, or fail naming `what` was awaited."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s in vain for {what}")
        time.sleep(0.05)
    return value
