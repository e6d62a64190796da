"""The REST interface, as the application's own OpenAPI document describes it."""

from typing import Any, cast

from apiflask import APIFlask
from flask import Response, current_app, jsonify, render_template, request

from hipwan_controller.service import UnknownError
from hipwan_web._openapi import Reference
from hipwan_web._pages.visitors import pages

blueprint = pages("api_reference")


@blueprint.get("/api-reference")
def index() -> str:
    reference, words = Reference(_spec()), request.args.get("q", "").casefold().split()
    found = [
        operation
        for operation in reference.operations()
        if all(
            word in f"{operation.method} {operation.path} {operation.summary}".casefold() for word in words
        )
    ]
    schemas = [name for name in reference.schema_names() if all(word in name.casefold() for word in words)]
    return render_template("api_reference/index.html", operations=found, schemas=schemas)


@blueprint.get("/api-reference/schemas/<name>")
def schema(name: str) -> str:
    reference = Reference(_spec())
    if name not in reference.schema_names():
        raise UnknownError("there is no such schema; the API reference lists them")
    return render_template("api_reference/schema.html", name=name, shape=reference.schema(name))


@blueprint.get("/api-reference/openapi.json")
def download() -> Response:
    response = jsonify(_spec())
    response.headers["Content-Disposition"] = 'attachment; filename="openapi.json"'
    return response


def _spec() -> dict[str, Any]:
    return cast(dict[str, Any], cast(APIFlask, current_app).spec)
