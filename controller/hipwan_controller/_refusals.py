"""The ways in which the controller says no. Each text names the cause and the remedy."""


class StartError(Exception):
    """The controller cannot start."""


class StoreError(Exception):
    """The database failed, or this controller has lost it. Unless the text says so, nothing was changed."""


class BackupError(Exception):
    """A backup could not be made or restored, and nothing was changed."""


class RefusedError(Exception):
    """A request was not carried out, and nothing was changed."""


class MalformedError(RefusedError):
    """The request makes no sense."""


class WeakPasswordError(MalformedError):
    """A new password is not good enough."""


class DeniedError(RefusedError):
    """The request lacks the right proof."""


class UnknownError(RefusedError):
    """The request is about something that does not exist."""


class ConflictError(RefusedError):
    """The request contradicts what is stored."""


class PreconditionError(RefusedError):
    """The request was made for a state that has since changed."""


class ThrottledError(RefusedError):
    """There were too many wrong guesses."""

    def __init__(self, wait: int) -> None:
        super().__init__(f"too many attempts; try again in {wait} s")
        self.wait = wait
