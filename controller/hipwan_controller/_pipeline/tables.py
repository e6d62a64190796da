"""Every table and register.

ADMISSION ─┬────────────────┬─ LEARNING ── (asks LEARNED) ── FORWARDING
           └─ PRIORITY_TAG ─┘
"""

from enum import IntEnum


class Table(IntEnum):
    ADMISSION = 0
    """Finds the frame's network from its port and label, or drops it."""
    PRIORITY_TAG = 5
    """Gives a frame its priority tag back, unless a second tag was hiding behind it."""
    LEARNING = 20
    """Records which port the source is behind."""
    LEARNED = 30
    """Written by the switch alone: sets OUT_PORT for a known destination."""
    FORWARDING = 40
    """Sends to OUT_PORT, or else to the whole network."""


NETWORK = "reg0"
OUT_PORT = "reg1"
SAVED_TAG = "reg2"
