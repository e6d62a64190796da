"""How a controller tells a switch from its clone, and a plan of its own from one that its store has lost."""

from dataclasses import dataclass

BRIDGE_LABEL = "hipwan machine "
"""With `Hello.machine` after it, the description that an agent gives its bridge."""

SETTLED_MS = 3_600_000
"""A machine that has been the switch for this long gives way to no other."""

CLONE = "clone"
"""A `Refusal.verdict`: another machine is this switch, so the caller must hold no keys."""
CONTESTED = "contested"
"""A `Refusal.verdict`: another machine may still be this switch, so the caller must not dial yet."""


@dataclass(frozen=True, kw_only=True)
class Basis:
    """The state of the store from which a plan was made. The times only name things, and are never aged.

    A store that was restored and changed again repeats the numbers of the lost revisions, but not the times.
    """

    revision: int
    revised_us: int
    changed_us: int
    """Of the last change of any kind that plans depend on: also an enrolment, a revocation or a drain."""


@dataclass(frozen=True, kw_only=True)
class Claim:
    """What speaks for a machine, should another call with the same keys. A reboot starts it afresh."""

    served_ms: int = 0
    """Since a controller first welcomed it."""
    barred: bool = False
    """It was refused as a clone, and has not been welcomed since."""
    doubted: bool = False
    """It was once refused as a clone, and has not settled since."""
    has_keys: bool = False
    """It holds keys for some tunnel."""
