"""What a fault has to work with."""

from collections.abc import Callable
from dataclasses import dataclass

from hipwan_lab._chaos.rules import Violation
from hipwan_lab._chaos.writes import Writes
from hipwan_lab._lab import Lab


@dataclass(frozen=True)
class Scene:
    lab: Lab
    writes: Writes
    complain: Callable[[Violation], None]
    patience: float
    """Seconds to wait for anything that must happen."""
