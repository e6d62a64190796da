"""The `hipwan` command."""

from hipwan_cli._main import main

__all__ = ["main"]
