"""The protected services, and their DNS records."""

from flask import render_template

from hipwan_channel import RECORD_LABEL
from hipwan_web._context import current_controller
from hipwan_web._pages.visitors import pages, visitor

blueprint = pages("services")


@blueprint.get("/services")
def index() -> str:
    services = current_controller().client_keys.services(by=visitor())
    return render_template("tokens/services.html", services=services, label=RECORD_LABEL)
