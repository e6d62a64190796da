"""Reading, setting and removing the value at one path of a network file."""

from collections.abc import Mapping
from dataclasses import replace
from enum import Enum

from hipwan_controller.intent._document import Document, read_document
from hipwan_controller.intent._problems import IntentError, KeyPath
from hipwan_controller.intent._rewriting import rewrite
from hipwan_controller.intent._tree import Value


class Absent(Enum):
    ABSENT = "absent"


ABSENT = Absent.ABSENT


def value_at(document: Document, path: KeyPath) -> Value | Absent:
    value: Value | Absent = document.plain()
    for step in path:
        value = _child(value, step)
    return value


def edited(document: Document, path: KeyPath, value: object) -> Document:
    """`document` with `value`, which may be `ABSENT`, at `path`, and every other value as it was."""
    try:
        wanted = _with(document.plain(), path, value if value is ABSENT else _as_text(value))
    except LookupError:
        raise document.error(path, "the file has no such place; read it again") from None
    if wanted == document.plain():
        return document
    if not isinstance(wanted, dict):
        raise document.error(path, 'expected keys such as "switches:" and "networks:"')
    result = read_document(rewrite(document.text, wanted).encode(), document.filename)
    if result.plain() != wanted:
        raise document.error(path, "this cannot be written into the file in place; export, edit and apply it")
    return result


def relative_to(path: KeyPath, error: IntentError) -> IntentError:
    """`error`, with each problem at or below `path` also placed from there."""
    return IntentError(
        replace(problem, relative_path=problem.path[len(path) :])
        if problem.path[: len(path)] == path
        else problem
        for problem in error.problems
    )


def _child(value: Value | Absent, step: str | int) -> Value | Absent:
    if isinstance(value, dict) and isinstance(step, str):
        return value.get(step, ABSENT)
    if isinstance(value, list) and isinstance(step, int) and 0 <= step < len(value):
        return value[step]
    return ABSENT


def _with(parent: Value | Absent, path: KeyPath, value: Value | Absent) -> Value | Absent:
    if not path:
        return value
    step, old = path[0], _child(parent, path[0])
    new = _with(old, path[1:], value)
    if new == old:
        return parent
    if parent is None or parent is ABSENT:
        parent = {} if isinstance(step, str) else []
    if isinstance(parent, dict) and isinstance(step, str):
        return {k: v for k, v in parent.items() if k != step} if new is ABSENT else parent | {step: new}
    if isinstance(parent, list) and isinstance(step, int) and 0 <= step <= len(parent):
        return [*parent[:step], *(() if new is ABSENT else (new,)), *parent[step + 1 :]]
    raise LookupError(step)


def _as_text(value: object) -> Value:
    if isinstance(value, Mapping):
        return {str(key): _as_text(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_text(each) for each in value]
    if isinstance(value, bool):
        return str(value).lower()
    return None if value is None else str(value)
