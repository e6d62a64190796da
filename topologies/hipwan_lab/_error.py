"""The lab's own error."""


class LabError(Exception):
    """The message names the cause and the remedy."""
