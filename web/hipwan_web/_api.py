"""The REST interface."""

from typing import Any

from apiflask import APIBlueprint, HTTPError
from flask import Response, request
from pydantic import ValidationError

from hipwan_channel import CA_PATH, ENROL_PATH, ChannelError, EnrolmentRequest, decode, encode
from hipwan_controller.service import AclReport, MalformedError, Status, UserRole
from hipwan_web._auth import caller, requires
from hipwan_web._context import current_controller
from hipwan_web._options import reads_own_body, refuse_repeated_keys
from hipwan_web._schemas import AclQuery, Drain, IssuedToken, Released, Replacement, Revoked, TokenOrder

PREFIX = "/api/v1"

JSON = "application/json"
YAML = "application/yaml"
_PEM = "application/x-pem-file"
TEXT: Any = {"type": "string"}

blueprint = APIBlueprint("api", __name__, tag="Switches")


@blueprint.get(f"{PREFIX}/status")
@requires(UserRole.VIEWER)
@blueprint.output(Status)
def read_status() -> Status:
    """Read the state of every switch and tunnel"""
    return current_controller().status()


@blueprint.post(f"{PREFIX}/switches/<name>/tokens")
@requires(UserRole.OPERATOR)
@blueprint.output(IssuedToken, status_code=201)
@reads_own_body
def issue_token(name: str) -> Any:
    """Make a token with which a switch can enrol once"""
    return current_controller().issue_token(name, _token_order().expires, author=caller())


@blueprint.post(f"{PREFIX}/switches/<name>/replace")
@requires(UserRole.OPERATOR)
@blueprint.output(Replacement, status_code=201)
@reads_own_body
def replace_switch(name: str) -> Any:
    """Revoke a switch, and make a token for the hardware that takes its place"""
    return current_controller().replace_switch(name, _token_order().expires, author=caller())


@blueprint.post(f"{PREFIX}/switches/<name>/revoke")
@requires(UserRole.OPERATOR)
@blueprint.output(Revoked)
def revoke(name: str) -> Any:
    """Cut a switch off, bar its identity for ever and void its tokens

    The name may enrol again, with a new token and a new identity.
    """
    return current_controller().revoke(name, author=caller())


@blueprint.put(f"{PREFIX}/switches/<name>/drain")
@requires(UserRole.OPERATOR)
@blueprint.output(Drain)
def drain(name: str) -> Drain:
    """Have the spokes leave a hub

    This does not wait for them: the status shows the `active_hub` of each.
    """
    changed = current_controller().set_drained(name, True, author=caller())
    return Drain(drained=True, changed=changed)


@blueprint.delete(f"{PREFIX}/switches/<name>/drain")
@requires(UserRole.OPERATOR)
@blueprint.output(Drain)
def undrain(name: str) -> Drain:
    """Let the spokes return to a hub"""
    changed = current_controller().set_drained(name, False, author=caller())
    return Drain(drained=False, changed=changed)


@blueprint.post(f"{PREFIX}/switches/<name>/release")
@requires(UserRole.OPERATOR)
@blueprint.output(Released)
def release(name: str) -> Released:
    """Let a held switch take this store's plan, in place of the later one that it runs"""
    return Released(released=current_controller().holds.release(name, author=caller()))


@blueprint.post(f"{PREFIX}/release")
@requires(UserRole.OPERATOR)
@blueprint.output(Released)
def release_all() -> Released:
    """Release every switch that is held now

    One that has not called since the controller started may still be held when it does.
    """
    return Released(released=current_controller().holds.release(None, author=caller()))


@blueprint.get(f"{PREFIX}/acl")
@requires(UserRole.VIEWER)
@blueprint.input(AclQuery, location="query", arg_name="query")
@blueprint.output(AclReport)
def read_acls(query: AclQuery) -> AclReport:
    """Read the rules of the MAC and IP ACLs, and how many frames each has matched"""
    return current_controller().acls(query.network)


@blueprint.get(CA_PATH)
@blueprint.output(TEXT, content_type=_PEM)
def read_ca() -> Response:
    """Read the certificate of the controller's CA"""
    return Response(current_controller().ca_pem, content_type=_PEM)


@blueprint.post(ENROL_PATH)
def enrol() -> Response:
    """Exchange an enrolment token for a certificate

    This is what `hipwan-agent enroll` calls.
    """
    try:
        enrolment = decode(EnrolmentRequest, whole_body())
    except ChannelError as error:
        raise MalformedError(f"this is not an enrolment request: {ascii(str(error))[1:-1]}") from error
    return Response(
        encode(current_controller().enrol(enrolment, str(request.remote_addr))), content_type=JSON
    )


def describe_bodies(spec: dict[str, Any]) -> None:
    """Add the bodies that APIFlask cannot see, because they are raw or optional."""
    for action in ("tokens", "replace"):
        spec["paths"][f"{PREFIX}/switches/{{name}}/{action}"]["post"]["requestBody"] = {
            "content": {JSON: {"schema": TokenOrder.model_json_schema()}}
        }


def describe_texts(spec: dict[str, Any]) -> None:
    """APIFlask takes `TEXT` for the fields of an object, and makes up an empty schema for each use."""
    schemas = spec["components"]["schemas"]
    for reading in (path["get"] for path in spec["paths"].values() if "get" in path):
        for content in reading["responses"]["200"]["content"].values():
            if (name := content["schema"].get("$ref", "").rpartition("/")[2]).startswith("GeneratedSchema"):
                content["schema"] = TEXT
                schemas.pop(name, None)


def _token_order() -> TokenOrder:
    body = whole_body() or b"{}"
    try:
        order = TokenOrder.model_validate_json(body)
    except ValidationError as error:
        faults = {".".join(map(str, fault["loc"])) or "body": [fault["msg"]] for fault in error.errors()}
        raise HTTPError(422, detail={"json": faults}) from error
    refuse_repeated_keys(body)
    return order


def whole_body() -> bytes:
    """Under cheroot, Werkzeug passes on a body that was cut short, and half a network file may be valid."""
    body = request.get_data()
    if len(body) < (request.content_length or 0):
        raise MalformedError("the request was cut short; send it again")
    return body
