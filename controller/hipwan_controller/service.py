"""The service layer: all that pages and REST may ask of a controller."""

from hipwan_controller._accounts import Principal, UserRole
from hipwan_controller._accounts.api_tokens import ApiToken, NewApiToken
from hipwan_controller._accounts.logins import Challenge
from hipwan_controller._accounts.totp import TotpOffer
from hipwan_controller._accounts.users import User
from hipwan_controller._acl_report import AclReport
from hipwan_controller._audit import AuditEntry, AuditFilter
from hipwan_controller._controller import Controller, Settings
from hipwan_controller._monitoring.alarm_history import AlarmFilter, AlarmRecord
from hipwan_controller._monitoring.health import Health
from hipwan_controller._paging import Page
from hipwan_controller._refusals import (
    ConflictError,
    DeniedError,
    MalformedError,
    PreconditionError,
    RefusedError,
    StartError,
    StoreError,
    ThrottledError,
    UnknownError,
)
from hipwan_controller._status import Status

__all__ = [
    "AclReport",
    "AlarmFilter",
    "AlarmRecord",
    "ApiToken",
    "AuditEntry",
    "AuditFilter",
    "Challenge",
    "ConflictError",
    "Controller",
    "DeniedError",
    "Health",
    "MalformedError",
    "NewApiToken",
    "Page",
    "PreconditionError",
    "Principal",
    "RefusedError",
    "Settings",
    "StartError",
    "Status",
    "StoreError",
    "ThrottledError",
    "TotpOffer",
    "UnknownError",
    "User",
    "UserRole",
]
