"""Taking the controller away, and knowing when it is really back."""

import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from hipwan_lab import _power, _rest
from hipwan_lab._building import unfinished
from hipwan_lab._cuts import cut, heal
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab
from hipwan_lab._layout import CONTROLLER


@contextmanager
def controller(lab: Lab, state: str) -> Iterator[None]:
    """`off` kills its process, which the agents learn at once. `cut` is silent, and `on` does nothing."""
    if state == "off":
        _power.end_program(lab, CONTROLLER, "hipwan serve", signal.SIGKILL)
    elif state == "cut":
        cut(lab, CONTROLLER)
    yield
    if state == "off":
        _power.start_controller(lab)
        _power.await_controller(lab)
    elif state == "cut":
        heal(lab, CONTROLLER)


def await_keying(lab: Lab, keying: Mapping[str, str]) -> None:
    """Wait until each of these switches answers the controller, and is keyed as its intent says."""

    def awaited() -> str | None:
        for switch, mode in keying.items():
            # Both ends may still trust a connection that a move has killed.
            try:
                _rest.call(lab, "GET", f"switches/{switch}/state")
            except LabError:
                return f"{switch} does not answer the controller"
            if lab.agent_status(switch).get("keying") != mode:
                return f"{switch} is not back to keying: {mode}"
        return unfinished(lab)

    _power.wait_for(awaited)
