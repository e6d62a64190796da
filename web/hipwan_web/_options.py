"""Refusing what a REST route would pass over. A `dry_run` that nothing reads must not revoke a switch."""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from apiflask import HTTPError
from flask import request

from hipwan_controller.intent import quote, suggest

_View = TypeVar("_View", bound=Callable[..., Any])

# Some clients send one of these with every POST.
_NO_BODY = (b"", b"{}", b"null")


def reads_own_body(view: _View) -> _View:
    """Goes on a view whose body APIFlask does not know of."""
    vars(view)["reads_own_body"] = True
    return view


def refuse_unheeded(view: Callable[..., Any]) -> None:
    declared = vars(view).get("_spec", {})
    known = [key for model, _ in declared.get("args", ()) for key in model.model_fields]
    for key, values in request.args.lists():
        if key not in known:
            remedy = suggest(key, known, otherwise=f"this route takes {', '.join(known) or 'none'}")
            raise HTTPError(422, f"unknown query key {quote(key)}; {remedy}")
        if len(values) > 1:
            raise _repeated(key)
    takes_body = "body" in declared or "reads_own_body" in vars(view)
    if not takes_body and request.get_data().strip() not in _NO_BODY:
        remedy = f"put {', '.join(known)} in the query" if known else "leave it out"
        raise HTTPError(422, f"this route takes no body; {remedy}")


def refuse_repeated_keys(text: str | bytes) -> None:
    """`text` is JSON that pydantic has read, and so not too deep. It would let the last of two keys win."""

    def check(pairs: list[tuple[str, object]]) -> None:
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise _repeated(key)
            seen.add(key)

    json.loads(text, object_pairs_hook=check)


def _repeated(key: str) -> HTTPError:
    return HTTPError(422, f"{quote(key)} is given twice; keep one")
