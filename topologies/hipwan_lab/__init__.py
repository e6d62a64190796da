"""A whole hipwan network on one machine. Its interface is the `hipwan-lab` command."""

from hipwan_lab._cli import main

__all__ = ["main"]
