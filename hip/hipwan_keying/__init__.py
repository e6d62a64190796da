"""The owner of a switch's keying. The controller runs one for each switch, and an agent runs its own."""

from hipwan_keying._keyer import Keyer

__all__ = ["Keyer"]
