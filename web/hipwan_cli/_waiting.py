"""Watching the switches follow a change."""

import re
import time
from collections.abc import Iterator
from typing import Any

import click

from hipwan_cli._client import Client, UnreachableError
from hipwan_cli._output import CommandError

_POLL_INTERVAL = 0.1
_POLL_PATIENCE = 10


def _seconds(_context: click.Context, _parameter: click.Parameter, text: str) -> int:
    if match := re.fullmatch(r"([0-9]{1,8})([smh]?)", text):
        return int(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1)
    raise click.BadParameter("write a time such as 90s or 5m.")


timeout_option = click.option(
    "--timeout", default="60s", show_default=True, callback=_seconds, help="How long --wait waits."
)


def watch_switches(
    client: Client, timeout: int, *, done: str, facts: dict[str, Any]
) -> Iterator[list[dict[str, Any]]]:
    """Yield the switches of the status, at least once, until `timeout` seconds have passed.

    `done` and `facts` say what has been achieved, in case the controller is gone by then.
    """
    deadline = time.monotonic() + timeout
    while True:
        is_last_try = time.monotonic() >= deadline
        try:
            yield client.call("GET", "/status", timeout=_POLL_PATIENCE)["switches"]
        except UnreachableError as error:
            # The change is stored, and a controller that restarts carries on with it.
            if is_last_try:
                raise CommandError(f"{done}, but then: {error.message}", facts) from error
        if is_last_try:
            return
        time.sleep(_POLL_INTERVAL)
