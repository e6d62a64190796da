"""The audit log, alarms, metrics, health and the standbys."""

from apiflask import APIBlueprint
from flask import Response
from pydantic import ConfigDict

from hipwan_controller.service import (
    AlarmFilter,
    AlarmRecord,
    AuditEntry,
    AuditFilter,
    Controllers,
    Health,
    UserRole,
)
from hipwan_web._api import PREFIX, TEXT
from hipwan_web._auth import caller, requires
from hipwan_web._context import current_controller
from hipwan_web._paging import Page, PageQuery

blueprint = APIBlueprint("monitoring", __name__, tag="Monitoring")


class AuditQuery(AuditFilter, PageQuery):
    pass


class AuditExportQuery(AuditFilter):
    model_config = ConfigDict(extra="forbid")


class AlarmQuery(AlarmFilter, PageQuery):
    pass


@blueprint.get(f"{PREFIX}/audit")
@requires(UserRole.ADMIN)
@blueprint.input(AuditQuery, location="query", arg_name="query")
@blueprint.output(Page[AuditEntry])
def list_audit(query: AuditQuery) -> Page[AuditEntry]:
    """Read the audit log, newest first"""
    return current_controller().audit.page(query, limit=query.limit, offset=query.offset)


@blueprint.get(f"{PREFIX}/audit.csv")
@requires(UserRole.ADMIN)
@blueprint.input(AuditExportQuery, location="query", arg_name="query")
@blueprint.output(TEXT, content_type="text/csv")
def export_audit(query: AuditExportQuery) -> Response:
    """Export the audit log, oldest first"""
    return audit_as_csv(query)


def audit_as_csv(wanted: AuditFilter) -> Response:
    headers = {"Content-Disposition": 'attachment; filename="hipwan-audit.csv"'}
    return Response(current_controller().audit.as_csv(wanted), headers=headers, mimetype="text/csv")


@blueprint.get(f"{PREFIX}/alarms")
@requires(UserRole.VIEWER)
@blueprint.input(AlarmQuery, location="query", arg_name="query")
@blueprint.output(Page[AlarmRecord])
def list_alarms(query: AlarmQuery) -> Page[AlarmRecord]:
    """Read the alarms, raised and cleared, newest first"""
    return current_controller().alarms.page(query, limit=query.limit, offset=query.offset)


@blueprint.get(f"{PREFIX}/controllers")
@requires(UserRole.VIEWER)
@blueprint.output(Controllers)
def list_controllers() -> Controllers:
    """Read the names at which switches find the leader and its standbys"""
    return current_controller().roster.read()


@blueprint.delete(f"{PREFIX}/controllers/<name>")
@requires(UserRole.OPERATOR)
@blueprint.output(Controllers)
def retire_controller(name: str) -> Controllers:
    """Stop telling switches of a name that no running controller has"""
    return current_controller().roster.retire(name, author=caller())


@blueprint.get("/metrics")
@requires(UserRole.VIEWER)
@blueprint.output(TEXT, content_type="text/plain")
def read_metrics() -> Response:
    """Read the metrics, for Prometheus"""
    return Response(current_controller().metrics(), content_type="text/plain; version=0.0.4; charset=utf-8")


@blueprint.get("/healthz")
@blueprint.get(f"{PREFIX}/healthz")
@blueprint.output(Health)
def check_health() -> tuple[Health, int]:
    """Check the database, and the loop that serves the switches

    If either fails, the same body comes with status 503. A standby always answers 503, and adds `standby`
    and the URLs of the `leader`.
    """
    health = current_controller().health()
    return health, 200 if health.healthy else 503
