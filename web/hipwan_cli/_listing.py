"""Fetching a list page by page, and showing it as a table."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import click

from hipwan_cli._client import Client
from hipwan_cli._output import printable

_LARGEST_PAGE = 1000


def query_of(values: Mapping[str, object]) -> str:
    return urlencode({key: value for key, value in values.items() if value is not None}, errors="replace")


def fetch_list(path: str, filters: Mapping[str, object] | None = None, *, limit: int | None = None) -> Any:
    """The first `limit` items, or all, as `items` beside their `total`."""
    client, offset = Client(), 0
    # A list can grow at its head while it is read, which repeats an item on the next page.
    items: dict[object, Any] = {}
    while True:
        size = min(_LARGEST_PAGE, limit - len(items)) if limit else _LARGEST_PAGE
        page = client.call("GET", f"{path}?{query_of({**(filters or {}), 'limit': size, 'offset': offset})}")
        items |= {item.get("id") or item["name"]: item for item in page["items"]}
        offset += size
        if offset >= page["total"] or len(items) == limit:
            return {"items": list(items.values()), "total": page["total"]}


def print_table(titles: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [titles, *([printable(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


def local_time(moment: str | None, otherwise: str = "never") -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M:%S}" if moment else otherwise
