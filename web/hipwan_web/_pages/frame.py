"""What surrounds every page: the menu, and the notice of a revision on probation."""

from dataclasses import dataclass

from flask import Flask, render_template, request

from hipwan_web._context import current_controller
from hipwan_web._pages.listing import url_with
from hipwan_web._pages.visitors import may, pages

blueprint = pages("frame")


@dataclass(frozen=True)
class _Entry:
    label: str
    endpoint: str
    role: str = "viewer"


_MENU = {
    "Watch": (
        _Entry("Overview", "overview.index"),
        _Entry("Switches", "switches.index"),
        _Entry("Trace", "trace.index"),
        _Entry("Alarms", "alarms.index"),
    ),
    "Configure": (
        _Entry("Networks", "networks.index"),
        _Entry("Firewall", "firewall.index"),
        _Entry("Services", "services.index"),
        _Entry("Network file", "network_file.index"),
        _Entry("History", "history.index"),
    ),
    "Manage": (
        _Entry("Remote access", "remote_access.index", "remote"),
        _Entry("Users", "users.index", "admin"),
        _Entry("API tokens", "api_tokens.index", "admin"),
        _Entry("Audit log", "audit.index", "admin"),
        _Entry("API reference", "api_reference.index"),
    ),
}


@blueprint.get("/notices")
def notices() -> str:
    seen = request.args.get("seen", type=int)
    return render_template(
        "notices.html", seen=seen, revision=seen and current_controller().export().revision
    )


def install(app: Flask) -> None:
    app.register_blueprint(blueprint)
    app.jinja_env.tests["may"] = may
    app.jinja_env.globals.update(
        menu=_MENU,
        may=may,
        url_with=url_with,
        probation=lambda: current_controller().changes.probation(),
    )
