"""Following one frame through the switches."""

import re
from collections.abc import Mapping

from flask import render_template, request
from pydantic import ValidationError

from hipwan_controller.intent import Intent
from hipwan_controller.service import MalformedError, RefusedError, TraceQuery, parse_address, parse_mac
from hipwan_web._context import current_controller
from hipwan_web._pages.visitors import pages

_PARSERS = {"src": parse_address, "dst": parse_address, "src_mac": parse_mac, "dst_mac": parse_mac}
_OPTIONS = {
    "--from SWITCH": "Entry switch",
    "--interface": "Entry port",
    "--vlan": "Entry VLAN",
    "--network": "Network",
    "--src-mac": "Source MAC",
    "--dst-mac": "Destination MAC",
}
_OPTION = re.compile("|".join(_OPTIONS))

blueprint = pages("trace")


@blueprint.get("/trace")
def index() -> str:
    """With only one address, as from a link beside a host, it just fills in the form."""
    controller, trace, refusal = current_controller(), None, None
    given = {name: text for name in TraceQuery.model_fields if (text := request.args.get(name, "").strip())}
    errors = _faults(given, controller.intent)
    if not errors and {"src", "dst"} <= given.keys():
        try:
            trace = controller.diagnosis.trace(TraceQuery.model_validate(given))
        except RefusedError as error:
            refusal = str(error)
    return render_template(
        "trace/trace.html", given=given, errors=errors, refusal=refusal, trace=trace, intent=controller.intent
    )


@blueprint.app_template_filter()
def with_field_names(sentence: str) -> str:
    """A trace asks for more by the options of the command."""
    return _OPTION.sub(lambda option: f"“{_OPTIONS[option[0]]}”", sentence)


def _faults(given: Mapping[str, str], intent: Intent) -> dict[str, str]:
    errors = {}
    try:
        TraceQuery.model_validate({"src": "", "dst": "", **given}).protocol_number(4)
    except ValidationError as error:
        errors = {str(fault["loc"][0]): fault["msg"] for fault in error.errors()}
    except MalformedError as error:
        errors = {"protocol": str(error)}
    for name in _PARSERS.keys() & given.keys():
        try:
            _PARSERS[name](given[name])
        except MalformedError as error:
            errors[name] = str(error)
    for name, defined in (("switch", intent.switches), ("network", intent.networks)):
        if name in given and given[name] not in defined:
            errors[name] = f"there is no {name} of this name"
    return errors
