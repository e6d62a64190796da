"""Waiting on a condition, with a deadline."""

import time


def wait_until(condition, what, timeout=30):
    """Return the first truthy value of `condition()`, or fail naming `what` was awaited."""
    deadline = (asked := time.monotonic()) + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s in vain for {what}")
        # In an emulator, asking can be dear enough to starve what is awaited.
        time.sleep(min(max(0.05, time.monotonic() - asked), 1))
        asked = time.monotonic()
    return value
