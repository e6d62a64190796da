"""The service layer: all that pages and REST may ask of a controller."""

from hipwan_controller._accounts import Principal, UserRole
from hipwan_controller._acl_report import AclReport
from hipwan_controller._controller import Controller, Settings
from hipwan_controller._paging import Page
from hipwan_controller._refusals import (
    ConflictError,
    DeniedError,
    MalformedError,
    PreconditionError,
    RefusedError,
    StartError,
    StoreError,
    UnknownError,
)
from hipwan_controller._status import Status

__all__ = [
    "AclReport",
    "ConflictError",
    "Controller",
    "DeniedError",
    "MalformedError",
    "Page",
    "PreconditionError",
    "Principal",
    "RefusedError",
    "Settings",
    "StartError",
    "Status",
    "StoreError",
    "UnknownError",
    "UserRole",
]
