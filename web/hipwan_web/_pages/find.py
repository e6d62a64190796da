"""The header's search box: a host by its address, or a switch by its name, HIT or address."""

from contextlib import suppress

from flask import redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from hipwan_controller.service import MalformedError, parse_address
from hipwan_web._context import current_controller
from hipwan_web._pages.conditions import survey
from hipwan_web._pages.switches import identifiers
from hipwan_web._pages.visitors import pages

blueprint = pages("find")


@blueprint.get("/find")
def index() -> ResponseReturnValue:
    controller, text = current_controller(), request.args.get("address", "").strip()
    fleet, address = survey(controller.status()), None
    with suppress(MalformedError):
        address = parse_address(text)
    for switch in fleet.status.switches:
        if (switch.hit == address) if address else (switch.name == text):
            return redirect(url_for("switches.show", name=switch.name))

    def matches(words: str) -> bool:
        """192.0.2.1 is no part of 192.0.2.10."""
        if address:
            return not {text, str(address)}.isdisjoint(words.split())
        return text.casefold() in words.casefold()

    return render_template(
        "find/find.html",
        text=text,
        survey=fleet,
        switches=[switch for switch in fleet.status.switches if text and matches(identifiers(switch))],
        found=controller.diagnosis.find(text) if address else None,
        networks=controller.intent.networks,
    )
