"""What each kind of user may do, and who is asking."""

from dataclasses import dataclass, field
from enum import Enum
from functools import total_ordering
from typing import Self

from hipwan_controller._refusals import DeniedError


@total_ordering
class UserRole(Enum):
    """Each role may do all that those before it may."""

    REMOTE = "remote"
    """May get client keys, and sees nothing of the network."""
    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"

    def __lt__(self, other: Self) -> bool:
        ranks = list(UserRole)
        return ranks.index(self) < ranks.index(other)

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True, kw_only=True)
class Principal:
    """A user who has shown a login or an API token."""

    name: str
    role: UserRole
    """With a token, the lower of its role and its owner's."""
    login: str | None = field(default=None, repr=False)
    """The login's secret. None with a token."""

    def require(self, role: UserRole) -> None:
        if self.role < role:
            raise DeniedError(f"this needs the role {role}, and you have only {self.role}; ask an admin")
