"""The one error type."""


class HipError(Exception):
    """A packet, a key or a request was refused. The message says why, and holds no secret."""
