"""pydantic's findings, put as an operator would want them."""

import re
from collections.abc import Mapping, Sequence
from inspect import isclass
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from hipwan_controller.intent._problems import Faults, KeyPath, closest, quote, suggest

_SHAPES = {
    "dict_type": 'a mapping of "key: value" pairs',
    "model_type": 'a mapping of "key: value" pairs',
    "list_type": "a list",
    "tuple_type": "a list",
    "string_type": "a single value",
    "int_parsing": "a whole number",
    "int_type": "a whole number",
    "bool_parsing": '"true" or "false"',
    "bool_type": '"true" or "false"',
}


def explain(error: ValidationError, model: type[BaseModel], prefix: KeyPath) -> Faults:
    """The place and the text of each fault that `model` found in the value at `prefix`."""
    faults = error.errors()
    misspelt = {_meant(fault, model) for fault in faults if fault["type"] == "extra_forbidden"}
    for fault in faults:
        if fault["type"] == "missing" and fault["loc"] in misspelt:
            continue
        path = prefix + tuple(step for step in fault["loc"] if step != "[key]")
        if fault["type"] == "extra_forbidden":
            yield path, _unknown_key(fault["loc"], model)
        else:
            yield path, _bad_value(fault, path)


def _meant(fault: ErrorDetails, model: type[BaseModel]) -> tuple[str | int | None, ...]:
    *parent, key = fault["loc"]
    return (*parent, closest(str(key), _keys(_model_at(model, parent))))


def _unknown_key(location: KeyPath, model: type[BaseModel]) -> str:
    key = str(location[-1])
    owner = _model_at(model, location[:-1])
    misplaced: Mapping[str, str] = getattr(owner, "misplaced_keys", {})
    if key in misplaced:
        return misplaced[key]
    keys = _keys(owner)
    if key[:1].isdigit():
        return f"unknown key {quote(key)}; if it belongs to the value before it, write a list such as [1, 2]"
    if ":" in key:
        return f"unknown key {quote(key)}; put a space after the colon"
    remedy = suggest(key, [*keys, *misplaced], otherwise=f"the keys here are {', '.join(keys)}")
    return f"unknown key {quote(key)}; {remedy}"


def _bad_value(fault: ErrorDetails, path: KeyPath) -> str:
    kind, given = fault["type"], fault["input"]
    subject = _subject(path)
    if kind == "value_error":
        return str(fault["ctx"]["error"])
    if kind == "missing":
        return f"{subject} is missing"
    if given is None:
        return f"{subject} needs a value"
    if kind in ("literal_error", "enum"):
        expected = fault["ctx"]["expected"].replace("'", '"')
        remedy = suggest(str(given), re.findall('"(.*?)"', expected), otherwise=f"use {expected}")
        return f"{subject} cannot be {_shown(given)}; {remedy}"
    if kind in _SHAPES:
        return f"{subject} must be {_SHAPES[kind]}, not {_shown(given)}"
    return f"{subject} cannot be {_shown(given)}: {fault['msg'][0].lower()}{fault['msg'][1:]}"


def _subject(path: KeyPath) -> str:
    if not path:
        return "the file"
    last = path[-1]
    return f"item {last + 1} of {_subject(path[:-1])}" if isinstance(last, int) else quote(last)


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return "a mapping"
    return "a list" if isinstance(value, list) else quote(str(value))


def _keys(model: type[BaseModel] | None) -> dict[str, Any]:
    """The annotation of each key that `model` takes."""
    fields = model.model_fields if model else {}
    return {field.alias or name: field.annotation for name, field in fields.items()}


def _model_at(annotation: Any, location: Sequence[str | int]) -> type[BaseModel] | None:
    """The model that validates the mapping at `location` within an `annotation`."""
    origin = get_origin(annotation)
    if origin is None and isclass(annotation) and issubclass(annotation, BaseModel):
        return _model_at(_keys(annotation).get(str(location[0])), location[1:]) if location else annotation
    # A container takes one step of the way; a union or an Annotated takes none.
    rest = location[1:] if isclass(origin) and issubclass(origin, Mapping | Sequence) else location
    return next(filter(None, (_model_at(member, rest) for member in get_args(annotation))), None)
