"""Reading and changing the intent."""

from typing import Any

from apiflask import APIBlueprint
from flask import Response, request

from hipwan_controller.intent import read_document
from hipwan_web._api import JSON, PREFIX, TEXT, YAML, bearer, whole_body
from hipwan_web._context import current_controller
from hipwan_web._schemas import Applied, ApplyQuery

# Above the parser's own limit, whose refusal is the more helpful.
_MAX_FILE = 8 << 20

blueprint = APIBlueprint("changes", __name__, tag="Intent")


@blueprint.get(f"{PREFIX}/intent")
@blueprint.auth_required(bearer)
@blueprint.output(TEXT, content_type=YAML)
def export_intent() -> Response:
    """Read the network file

    It comes back as it was last applied, or as JSON with `Accept: application/json`.
    """
    exported = current_controller().export()
    headers = {"Hipwan-Revision": str(exported.revision)}
    if request.accept_mimetypes.best_match([YAML, JSON]) == JSON:
        return Response(read_document(exported.text.encode(), "intent").to_json(), 200, headers, JSON)
    return Response(exported.text, 200, headers, content_type=f"{YAML}; charset=utf-8")


@blueprint.put(f"{PREFIX}/intent")
@blueprint.auth_required(bearer)
@blueprint.input(ApplyQuery, location="query", arg_name="query")
@blueprint.output(Applied)
def apply_intent(query: ApplyQuery) -> Any:
    """Replace the network file

    The body is the file, in YAML or JSON. A file with any fault changes nothing.
    """
    request.max_content_length = _MAX_FILE
    return current_controller().apply(whole_body(), query.filename, author=str(bearer.current_user))


def describe_bodies(spec: dict[str, Any]) -> None:
    """Add the bodies that APIFlask cannot see, because they are raw."""
    spec["paths"][f"{PREFIX}/intent"]["put"]["requestBody"] = {
        "required": True,
        "content": {YAML: {"schema": TEXT}, JSON: {"schema": {"type": "object"}}},
    }
