"""Searching, sorting and paging a list, as its address asks: `?q=&sort=&page=`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar
from urllib.parse import urlencode

from flask import request

from hipwan_controller.service import Page

_Item = TypeVar("_Item")

ROWS = 50
EVERYTHING = 2**31
"""The limit for a list that is searched and sorted here."""
_LAST_PAGE = 2**20


def offset() -> int:
    """Of the page that is asked for."""
    return (min(max(request.args.get("page", 1, type=int), 1), _LAST_PAGE) - 1) * ROWS


def listed(
    items: Iterable[_Item], *, text: Callable[[_Item], str], orders: Mapping[str, Callable[[_Item], Any]]
) -> Page[_Item]:
    """Every word of `q` must be in an item's `text`. The first order is the default; a "-" reverses one."""
    words = request.args.get("q", "").casefold().split()
    found = [item for item in items if all(word in text(item).casefold() for word in words)]
    asked = request.args.get("sort", "")
    found.sort(key=orders.get(asked.lstrip("-"), next(iter(orders.values()))), reverse=asked.startswith("-"))
    last = max(len(found) - 1, 0) // ROWS * ROWS
    return Page.cut(found, limit=ROWS, offset=min(offset(), last))


def url_with(**changed: object) -> str:
    """This page's address with some of its query changed. None removes a key."""
    query = {**request.args.to_dict(), **changed}
    return "?" + urlencode({key: value for key, value in query.items() if value not in (None, "")})
