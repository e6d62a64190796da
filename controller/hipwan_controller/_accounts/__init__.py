"""Who may operate the controller: users, their logins and their API tokens."""

from hipwan_controller._accounts.roles import Principal, UserRole

__all__ = ["Principal", "UserRole"]
