"""The one error type."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._actions import Send


class HipError(Exception):
    """A packet, a key or a request was refused. The message says why, and holds no secret."""

    reply: "Send | None" = None
    """A NOTIFY that tells the sender of a refused packet why. Sending it is a courtesy."""
