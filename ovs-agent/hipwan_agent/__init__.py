"""What runs on a switch. Its interface is the `hipwan-agent` command."""

from hipwan_agent._cli import main

__all__ = ["main"]
