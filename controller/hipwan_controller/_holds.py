"""Switches that run a plan which this store does not know."""

from hipwan_controller._core import Core


class Holds:
    def __init__(self, core: Core) -> None:
        self._core = core
