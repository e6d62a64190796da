"""The ways in which the controller says no. Each text names the cause and the remedy."""


class StartError(Exception):
    """The controller cannot start."""


class StoreError(Exception):
    """The database failed, and nothing was changed."""


class RefusedError(Exception):
    """A request was not carried out, and nothing was changed."""


class MalformedError(RefusedError):
    """The request makes no sense."""


class DeniedError(RefusedError):
    """The request lacks the right proof."""


class UnknownError(RefusedError):
    """The request is about something that does not exist."""


class ConflictError(RefusedError):
    """The request contradicts what is stored."""
