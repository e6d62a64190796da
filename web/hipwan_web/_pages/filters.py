"""How templates write times and messages."""

import re
from datetime import UTC, datetime

from flask import Flask
from markupsafe import Markup, escape


def install(app: Flask) -> None:
    app.jinja_env.filters.update(relative=_relative, span=_span, with_code=_with_code, sentence=_sentence)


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


def _with_code(text: str) -> Markup:
    """Messages put commands between backquotes."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text))))


def _sentence(message: str | None) -> Markup:
    """The controller's messages are written to follow "hipwan: "."""
    if not message:
        return Markup()
    return _with_code(message[0].upper() + message[1:] + ("" if message.endswith((".", "?")) else "."))
