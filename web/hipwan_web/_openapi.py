"""An OpenAPI document, read into what a person wants to know of it."""

import json
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_Json = dict[str, Any]

_ROLE = re.compile(r"\s*Needs the role (\w+)\.$")
_LIMITS = {
    "default": "default {}",
    "minimum": "at least {}",
    "exclusiveMinimum": "above {}",
    "maximum": "at most {}",
    "minLength": "{} or more characters",
    "maxLength": "up to {} characters",
    "minItems": "{} or more items",
    "maxItems": "up to {} items",
    "pattern": "matches {}",
}


@dataclass(frozen=True)
class Word:
    """A part of a type's name, as in "list of" and "Alarm"."""

    text: str
    is_schema: bool = False


@dataclass(frozen=True, kw_only=True)
class Shape:
    words: list[Word]
    description: str
    limits: list[str]
    members: list["Member"]


@dataclass(frozen=True, kw_only=True)
class Member:
    """A key of an object, or a parameter."""

    name: str
    is_required: bool
    shape: Shape
    location: str | None = None


@dataclass(frozen=True, kw_only=True)
class Content:
    media_types: list[str]
    shape: Shape


@dataclass(frozen=True, kw_only=True)
class Operation:
    tag: str
    method: str
    path: str
    summary: str
    description: str
    role: str | None
    """None if it needs no API token."""
    parameters: list[Member]
    body: list[Content]
    answers: dict[str, list[Content]]
    example: str


class Reference:
    def __init__(self, spec: _Json) -> None:
        self._paths: _Json = spec["paths"]
        self._schemas: _Json = spec["components"]["schemas"]

    def schema_names(self) -> list[str]:
        return sorted(self._schemas, key=str.casefold)

    def schema(self, name: str) -> Shape:
        return _shape(self._schemas[name])

    def operations(self) -> Iterator[Operation]:
        for path, methods in sorted(self._paths.items()):
            for method, stated in methods.items():
                yield self._operation(method.upper(), path, stated)

    def _operation(self, method: str, path: str, stated: _Json) -> Operation:
        description = stated.get("description", "")
        role = _ROLE.search(description)
        return Operation(
            tag=stated["tags"][0],
            method=method,
            path=path,
            summary=stated["summary"],
            description=_ROLE.sub("", description),
            role=role[1] if role else None,
            parameters=[_parameter(parameter) for parameter in stated.get("parameters", [])],
            body=self._contents(stated.get("requestBody", {})),
            answers={status: self._contents(answer) for status, answer in stated["responses"].items()},
            example=self._curl(method, path, stated),
        )

    def _contents(self, holder: _Json) -> list[Content]:
        """Media types of one shape go together."""
        by_schema: dict[str, list[str]] = {}
        for media_type, content in holder.get("content", {}).items():
            by_schema.setdefault(json.dumps(content["schema"]), []).append(media_type)
        contents = []
        for text, media_types in by_schema.items():
            schema = json.loads(text)
            contents.append(Content(media_types=media_types, shape=_shape(self._resolved(schema) | schema)))
        return contents

    def _resolved(self, schema: _Json) -> _Json:
        return dict(self._schemas[_name_in(schema)]) if "$ref" in schema else schema

    def _curl(self, method: str, path: str, stated: _Json) -> str:
        """Capitals stand for what the reader fills in."""
        needed = [p["name"] for p in stated.get("parameters", []) if p["in"] == "query" and p.get("required")]
        query = "&".join(f"{name}={name.upper()}" for name in needed)
        address = re.sub(r"\{(\w+)\}", lambda match: match[1].upper(), path) + (f"?{query}" if query else "")
        lines = ['curl --cacert "$HIPWAN_CA"' + ("" if method == "GET" else f" -X {method}")]
        if stated.get("security"):
            lines.append('-H "Authorization: Bearer $HIPWAN_TOKEN"')
        content = stated.get("requestBody", {}).get("content", {})
        if "application/yaml" in content:
            lines.append("-H 'Content-Type: application/yaml' --data-binary @FILE.yaml")
        elif "application/json" in content:
            body = json.dumps(self._sample("body", content["application/json"]["schema"]))
            lines.append(f"-H 'Content-Type: application/json' -d {shlex.quote(body)}")
        return " \\\n  ".join([*lines, f'"$HIPWAN_URL{address}"'])

    def _sample(self, name: str, schema: _Json) -> object:
        schema = self._resolved(schema)
        if "properties" in schema:
            return {key: self._sample(key, schema["properties"][key]) for key in schema.get("required", [])}
        return schema.get("enum", [name.upper()])[0]


def _parameter(stated: _Json) -> Member:
    shape = _shape({"description": stated.get("description", "")} | stated["schema"])
    return Member(
        name=stated["name"], is_required=stated.get("required", False), shape=shape, location=stated["in"]
    )


def _shape(schema: _Json) -> Shape:
    required = schema.get("required", [])
    return Shape(
        words=_words(schema),
        description=schema.get("description", ""),
        limits=[
            phrase.format(_literal(part[key]))
            for part in (schema, *_choices(schema))
            for key, phrase in _LIMITS.items()
            if part.get(key) not in (None, "", [])
        ],
        members=[
            Member(name=name, is_required=name in required, shape=_shape(member))
            for name, member in schema.get("properties", {}).items()
        ],
    )


def _words(schema: _Json) -> list[Word]:
    if "$ref" in schema:
        return [Word(_name_in(schema), is_schema=True)]
    if choices := _choices(schema):
        return [word for choice in choices for word in (Word("or"), *_words(choice))][1:]
    if values := schema.get("enum", [schema["const"]] if "const" in schema else []):
        return [Word(" or ".join(map(json.dumps, values)))]
    if items := schema.get("items"):
        return [Word("list of"), *_words(items)]
    if isinstance(values := schema.get("additionalProperties"), dict) and values:
        return [Word("map of"), *_words(values)]
    kind = schema.get("type", "anything").replace("array", "list")
    return [Word(f"{kind} ({schema['format']})" if "format" in schema else kind)]


def _choices(schema: _Json) -> list[_Json]:
    return [*schema.get("anyOf", []), *schema.get("oneOf", [])]


def _name_in(reference: _Json) -> str:
    return str(reference["$ref"]).rpartition("/")[2]


def _literal(value: object) -> str:
    return f"`{value}`" if isinstance(value, str) else json.dumps(value)
