"""What is wrong now, and what was."""

from flask import render_template, request

from hipwan_controller.service import AlarmFilter
from hipwan_web._context import current_controller
from hipwan_web._pages.listing import ROWS, offset
from hipwan_web._pages.visitors import pages

blueprint = pages("alarms")


@blueprint.get("/alarms")
def index() -> str:
    return _alarms(active=True)


@blueprint.get("/alarms/history")
def history() -> str:
    return _alarms(active=None)


def _alarms(active: bool | None) -> str:
    controller, query = current_controller(), request.args
    wanted = AlarmFilter(switch=query.get("switch", "").strip(), kind=query.get("kind", ""), active=active)
    return render_template(
        "alarms/index.html",
        wanted=wanted,
        page=controller.alarms.page(wanted, limit=ROWS, offset=offset()),
        kinds=controller.alarms.kinds(),
        defined=controller.intent.switches,
        webhook=controller.webhook_delivery(),
    )
