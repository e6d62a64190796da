"""The first page: figures, alarms, the map, and the first steps."""

from flask import redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from hipwan_controller.service import UserRole
from hipwan_web._context import current_controller
from hipwan_web._pages.conditions import Condition, Use, survey
from hipwan_web._pages.map_layout import NARROW, WIDE, draw
from hipwan_web._pages.visitors import may, pages

blueprint = pages("overview", UserRole.REMOTE)


@blueprint.get("/")
def index() -> ResponseReturnValue:
    if not may("viewer"):
        return redirect(url_for("remote_access.index"))
    controller = current_controller()
    found = survey(controller.status())
    conditions, uses = set(found.conditions.values()), list(found.tunnels.values())
    return render_template(
        "overview/overview.html",
        status=found.status,
        defined=found.switches,
        has_network=bool(controller.intent.networks),
        tunnels_up=uses.count(Use.UP) + uses.count(Use.STANDBY),
        tunnels_due=len(uses) - uses.count(Use.PLANNED),
        wide=draw(found, WIDE),
        narrow=draw(found, NARROW),
        conditions=[condition for condition in reversed(Condition) if condition in conditions],
        uses=[use for use in Use if use in uses],
    )
