from flask import render_template

from hipwan_web._context import current_controller
from hipwan_web._pages.visitors import pages

blueprint = pages("overview")


@blueprint.get("/")
def index() -> str:
    return render_template("overview/overview.html", status=current_controller().status())
