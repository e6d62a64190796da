"""Asking the switches what they see."""

from hipwan_controller._core import Core


class Diagnosis:
    def __init__(self, core: Core) -> None:
        self._core = core
