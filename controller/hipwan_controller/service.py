"""The service layer: all that pages and REST may ask of a controller."""

from hipwan_controller._accounts import Principal, UserRole
from hipwan_controller._accounts.api_tokens import ApiToken, NewApiToken
from hipwan_controller._accounts.logins import Challenge
from hipwan_controller._accounts.throttle import client_at
from hipwan_controller._accounts.totp import TotpOffer
from hipwan_controller._accounts.users import User
from hipwan_controller._acl_report import AclReport
from hipwan_controller._addresses import SAFE_MSS, plain_address
from hipwan_controller._audit import AuditEntry, AuditFilter
from hipwan_controller._backup import BackupFacts, back_up, restore
from hipwan_controller._changes.changes import MAX_MESSAGE, Confirmed, Outcome, Terms
from hipwan_controller._changes.history import RevisionDetail, RevisionEntry
from hipwan_controller._changes.plans import ChangePlan
from hipwan_controller._changes.probation import Probation
from hipwan_controller._client_keys import KeyRecord, ServiceView
from hipwan_controller._controller import Controller
from hipwan_controller._diagnosis.queries import TraceQuery, parse_address, parse_mac
from hipwan_controller._diagnosis.reports import LearnedHost, Rate, SwitchState, TunnelDetail
from hipwan_controller._diagnosis.switches import TABLE_NAMES
from hipwan_controller._monitoring.alarm_history import AlarmFilter, AlarmRecord
from hipwan_controller._monitoring.health import Health
from hipwan_controller._paging import Page
from hipwan_controller._refusals import (
    BackupError,
    ConflictError,
    DeniedError,
    MalformedError,
    PreconditionError,
    RefusedError,
    StartError,
    StoreError,
    ThrottledError,
    UnknownError,
    WeakPasswordError,
)
from hipwan_controller._seat import Seat
from hipwan_controller._settings import Settings
from hipwan_controller._state import TunnelState
from hipwan_controller._status import Status, SwitchStatus
from hipwan_controller._store.controllers import Controllers

__all__ = [
    "MAX_MESSAGE",
    "SAFE_MSS",
    "TABLE_NAMES",
    "AclReport",
    "AlarmFilter",
    "AlarmRecord",
    "ApiToken",
    "AuditEntry",
    "AuditFilter",
    "BackupError",
    "BackupFacts",
    "Challenge",
    "ChangePlan",
    "Confirmed",
    "ConflictError",
    "Controller",
    "Controllers",
    "DeniedError",
    "Health",
    "KeyRecord",
    "LearnedHost",
    "MalformedError",
    "NewApiToken",
    "Outcome",
    "Page",
    "PreconditionError",
    "Principal",
    "Probation",
    "Rate",
    "RefusedError",
    "RevisionDetail",
    "RevisionEntry",
    "Seat",
    "ServiceView",
    "Settings",
    "StartError",
    "Status",
    "StoreError",
    "SwitchState",
    "SwitchStatus",
    "Terms",
    "ThrottledError",
    "TotpOffer",
    "TraceQuery",
    "TunnelDetail",
    "TunnelState",
    "UnknownError",
    "User",
    "UserRole",
    "WeakPasswordError",
    "back_up",
    "client_at",
    "parse_address",
    "parse_mac",
    "plain_address",
    "restore",
]
