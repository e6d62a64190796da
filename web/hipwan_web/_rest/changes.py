"""Reading and changing the intent, whole or in parts."""

import re
from dataclasses import dataclass
from datetime import timedelta
from http import HTTPStatus
from typing import Annotated, Any

from apiflask import APIBlueprint
from flask import Response, jsonify, request
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from hipwan_controller.intent import IntentError, json_schemas, read_document, read_value
from hipwan_controller.service import (
    MAX_MESSAGE,
    ChangePlan,
    Confirmed,
    Outcome,
    Probation,
    RevisionDetail,
    RevisionEntry,
    Terms,
    UnknownError,
    UserRole,
)
from hipwan_web._api import JSON, PREFIX, TEXT, YAML, whole_body
from hipwan_web._auth import caller, requires
from hipwan_web._context import current_controller
from hipwan_web._options import reads_own_body
from hipwan_web._paging import Page, PageQuery
from hipwan_web._schemas import Applied, ApplyQuery, FileProblem, ProblemDetails

# Above the parser's own limit, whose refusal is the more helpful.
_MAX_FILE = 8 << 20
_REF = "#/components/schemas/{model}"
_SECONDS = {"s": 1, "m": 60, "h": 3600}
_ANYTHING: TypeAdapter[Any] = TypeAdapter(Any)

blueprint = APIBlueprint("changes", __name__, tag="Intent")


class ChangeQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    message: str = Field(default="", max_length=MAX_MESSAGE, description="Why, for the history.")
    if_revision: int | None = Field(default=None, ge=0, description="Refuse with 412 at any other revision.")
    confirm_within: Annotated[str, Field(pattern=r"^[0-9]{1,8}[smh]$")] | None = Field(
        default=None, description="Undo the change unless it is confirmed in this time: 1s to 24h, as in 10m."
    )
    dry_run: bool = Field(default=False, description="Change nothing, and answer with the plan.")


class FileChangeQuery(ChangeQuery, ApplyQuery):
    pass


class ConfirmQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    revision: int | None = Field(default=None, ge=0, description="Refuse unless this is the latest.")


class Changed(Applied):
    probation: Probation | None = Field(default=None, description="Only while confirmation is awaited.")


class Awaited(BaseModel):
    probation: Probation | None


class Definition(BaseModel):
    name: str
    definition: dict[str, Any]


@dataclass(frozen=True)
class _Resource:
    """A part of the network file that has an address of its own."""

    path: tuple[str, ...]
    what: str
    schema: dict[str, Any]
    if_absent: object = None
    """What the part's absence means, if a value can mean the same."""

    @property
    def rule(self) -> str:
        return "/".join((PREFIX, *self.path))

    def key_path(self, name: str) -> tuple[str, ...]:
        return tuple(name if step == "<name>" else step for step in self.path)


def _ref(model: str) -> dict[str, Any]:
    return {"$ref": _REF.format(model=model)}


_RESOURCES = (
    _Resource(("switches", "<name>"), "a switch", _ref("SwitchEntry"), {}),
    _Resource(("networks", "<name>"), "a network", _ref("NetworkEntry"), {}),
    _Resource(
        ("networks", "<name>", "ports"),
        "a network's ports",
        {"type": "array", "items": _ref("PortEntry")},
        [],
    ),
    _Resource(("networks", "<name>", "mac_acl"), "a network's MAC ACL", _ref("MacAclEntry")),
    _Resource(("networks", "<name>", "ip_acl"), "a network's IP ACL", _ref("IpAclEntry")),
    _Resource(("firewall",), "the firewall", _ref("FirewallEntry"), {}),
    _Resource(("tokens",), "the gateways and services of flow tokens", _ref("TokensEntry"), {}),
)


@blueprint.get(f"{PREFIX}/intent")
@requires(UserRole.VIEWER)
@blueprint.output(TEXT, content_type=YAML)
def export_intent() -> Response:
    """Read the network file

    It comes back as it was last applied, or as JSON with `Accept: application/json`.
    """
    exported = current_controller().export()
    if request.accept_mimetypes.best_match([YAML, JSON]) == JSON:
        response = Response(read_document(exported.text.encode(), "intent").to_json(), mimetype=JSON)
    else:
        response = Response(exported.text, content_type=f"{YAML}; charset=utf-8")
    return _tagged(response, exported.revision, exported.etag)


@blueprint.put(f"{PREFIX}/intent")
@requires(UserRole.OPERATOR)
@blueprint.input(FileChangeQuery, location="query", arg_name="query")
@reads_own_body
def apply_intent(query: FileChangeQuery) -> Response:
    """Replace the network file

    The body is the file, in YAML or JSON. A file with any fault changes nothing.
    """
    changes = current_controller().changes
    return _outcome(changes.apply(_body(), query.filename, author=caller(), terms=_terms(query)))


@blueprint.post(f"{PREFIX}/plan")
@requires(UserRole.VIEWER)
@blueprint.input(ApplyQuery, location="query", arg_name="query")
@reads_own_body
def plan(query: ApplyQuery) -> Response:
    """Say what a network file would change, and change nothing"""
    changes = current_controller().changes
    return _outcome(changes.apply(_body(), query.filename, author=caller(), terms=Terms(dry_run=True)))


@blueprint.get(f"{PREFIX}/revisions")
@requires(UserRole.VIEWER)
@blueprint.input(PageQuery, location="query", arg_name="query")
def list_revisions(query: PageQuery) -> Response:
    """List the revisions, the newest first"""
    return _json(current_controller().changes.history(limit=query.limit, offset=query.offset))


@blueprint.get(f"{PREFIX}/revisions/<int:number>")
@requires(UserRole.VIEWER)
def read_revision(number: int) -> Response:
    """Read one revision, and how it differs from the one before"""
    return _json(current_controller().changes.revision(number))


@blueprint.post(f"{PREFIX}/revisions/<int:number>/rollback")
@requires(UserRole.OPERATOR)
@blueprint.input(ChangeQuery, location="query", arg_name="query")
def roll_back(number: int, query: ChangeQuery) -> Response:
    """Make a new revision with the file of an old one"""
    return _outcome(current_controller().changes.rollback(number, author=caller(), terms=_terms(query)))


@blueprint.get(f"{PREFIX}/probation")
@requires(UserRole.VIEWER)
def read_probation() -> Response:
    """Read which revision awaits confirmation, if one does"""
    return _json(Awaited(probation=current_controller().changes.probation()))


@blueprint.post(f"{PREFIX}/confirm")
@requires(UserRole.OPERATOR)
@blueprint.input(ConfirmQuery, location="query", arg_name="query")
def confirm(query: ConfirmQuery) -> Response:
    """Keep the revision that awaits confirmation"""
    return _json(current_controller().changes.confirm(author=caller(), revision=query.revision))


@blueprint.get(f"{PREFIX}/switches")
@requires(UserRole.VIEWER)
@blueprint.input(PageQuery, location="query", arg_name="query")
def list_switches(query: PageQuery) -> Response:
    """List the switches of the network file, by name"""
    return _definitions("switches", query)


@blueprint.get(f"{PREFIX}/networks")
@requires(UserRole.VIEWER)
@blueprint.input(PageQuery, location="query", arg_name="query")
def list_networks(query: PageQuery) -> Response:
    """List the networks of the network file, by name"""
    return _definitions("networks", query)


def _add_routes(resource: _Resource) -> None:
    def read(name: str = "") -> Response:
        part = current_controller().changes.read(resource.key_path(name))
        value = resource.if_absent if part.value is None else part.value
        if value is None:
            raise UnknownError(f'network "{name}" has no {resource.path[-1]}; PUT makes one')
        return _tagged(jsonify(value), part.revision, part.etag)

    @reads_own_body
    def put(query: ChangeQuery, name: str = "") -> Response:
        return _edit(resource.key_path(name), read_value(_body(), "body"), query)

    def delete(query: ChangeQuery, name: str = "") -> Response:
        return _edit(resource.key_path(name), None, query)

    changing = blueprint.input(ChangeQuery, location="query", arg_name="query")
    for method, verb, role, view in (
        ("GET", "Read", UserRole.VIEWER, read),
        ("PUT", "Set", UserRole.OPERATOR, changing(put)),
        ("DELETE", "Remove", UserRole.OPERATOR, changing(delete)),
    ):
        view.__doc__ = f"{verb} {resource.what} in the network file"
        endpoint = "_".join((verb.lower(), *(step.strip("<>") for step in resource.path)))
        blueprint.route(resource.rule, methods=[method], endpoint=endpoint)(requires(role)(view))


for _resource in _RESOURCES:
    _add_routes(_resource)


def describe_bodies(spec: dict[str, Any]) -> None:
    """Add the bodies and headers that APIFlask cannot see, because they are raw or of several shapes."""
    schemas = spec["components"]["schemas"]
    schemas.update(json_schemas(_REF))

    def answer(rule: str, method: str, shape: Any) -> dict[str, Any]:
        operation: dict[str, Any] = spec["paths"][re.sub(r"<(?:int:)?(\w+)>", r"{\1}", rule)][method]
        schema = TypeAdapter(shape).json_schema(ref_template=_REF)
        schemas.update(schema.pop("$defs", {}))
        operation["responses"]["200"]["content"] = {JSON: {"schema": schema}}
        return operation

    def change(rule: str, method: str) -> dict[str, Any]:
        operation = answer(rule, method, Changed | ChangePlan)
        description = "The ETag of any earlier read. Refuse with 412 if the file has changed since."
        operation["parameters"].append(
            {"in": "header", "name": "If-Match", "schema": TEXT, "description": description}
        )
        return operation

    def body(schema: dict[str, Any]) -> dict[str, Any]:
        return {"required": True, "content": {JSON: {"schema": schema}, YAML: {"schema": schema}}}

    change(f"{PREFIX}/intent", "put")["requestBody"] = body(_ref("NetworkFile"))
    answer(f"{PREFIX}/plan", "post", ChangePlan)["requestBody"] = body(_ref("NetworkFile"))
    spec["paths"][f"{PREFIX}/intent"]["get"]["responses"]["200"]["content"][JSON] = {
        "schema": {"type": "object"}
    }
    answer(f"{PREFIX}/revisions", "get", Page[RevisionEntry])
    answer(f"{PREFIX}/revisions/<number>", "get", RevisionDetail)
    change(f"{PREFIX}/revisions/<number>/rollback", "post")
    answer(f"{PREFIX}/probation", "get", Awaited)
    answer(f"{PREFIX}/confirm", "post", Confirmed)
    for section in ("switches", "networks"):
        answer(f"{PREFIX}/{section}", "get", Page[Definition])
    for resource in _RESOURCES:
        answer(resource.rule, "get", list[Any] if resource.if_absent == [] else dict[str, Any])
        change(resource.rule, "put")["requestBody"] = body(resource.schema)
        change(resource.rule, "delete")


def _body() -> bytes:
    request.max_content_length = _MAX_FILE
    return whole_body()


def _terms(query: ChangeQuery) -> Terms:
    within, is_conditional = query.confirm_within, "If-Match" in request.headers
    return Terms(
        message=query.message,
        if_revision=query.if_revision,
        # A proxy that compresses answers makes their ETags weak, and they still name the same file.
        if_match=request.if_match.as_set(True) if is_conditional and not request.if_match.star_tag else None,
        confirm_within=timedelta(seconds=int(within[:-1]) * _SECONDS[within[-1]]) if within else None,
        dry_run=query.dry_run,
    )


def _edit(path: tuple[str, ...], value: object, query: ChangeQuery) -> Response:
    try:
        return _outcome(current_controller().changes.edit(path, value, author=caller(), terms=_terms(query)))
    except IntentError as error:
        status = HTTPStatus.UNPROCESSABLE_ENTITY
        problems = [FileProblem.model_validate(problem) for problem in error.problems]
        refusal = ProblemDetails(title=status.phrase, status=status, detail=str(error), problems=problems)
        return Response(refusal.model_dump_json(), status, content_type="application/problem+json")


def _definitions(section: str, query: PageQuery) -> Response:
    part = current_controller().changes.read((section,))
    entries = part.value if isinstance(part.value, dict) else {}
    names = sorted(entries)[query.offset : query.offset + query.limit]
    items = [Definition.model_validate({"name": name, "definition": entries[name] or {}}) for name in names]
    page = Page[Definition](items=items, total=len(entries), limit=query.limit, offset=query.offset)
    return _tagged(_json(page), part.revision, part.etag)


def _outcome(outcome: Outcome) -> Response:
    if outcome.plan:
        return _tagged(_json(outcome.plan), outcome.revision, outcome.etag)
    response = Response(Changed.model_validate(outcome).model_dump_json(exclude_none=True), mimetype=JSON)
    return _tagged(response, outcome.revision, outcome.etag)


def _json(value: object) -> Response:
    return Response(_ANYTHING.dump_json(value), mimetype=JSON)


def _tagged(response: Response, revision: int, etag: str) -> Response:
    response.set_etag(etag)
    response.headers["Hipwan-Revision"] = str(revision)
    return response
