"""How templates write times."""

from datetime import UTC, datetime

from flask import Flask


def install(app: Flask) -> None:
    app.jinja_env.filters.update(relative=_relative, span=_span)


def _span(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{int(seconds // length)} {unit}"
    return f"{int(seconds)} s"


def _relative(moment: datetime) -> str:
    seconds = (datetime.now(UTC) - moment).total_seconds()
    if seconds <= -1:
        return f"in {_span(-seconds)}"
    return f"{_span(seconds)} ago" if seconds >= 10 else "just now"
