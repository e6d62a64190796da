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
_PROGRESS_INTERVAL = 1.0


def seconds(_context: click.Context, _parameter: click.Parameter, text: str) -> int:
    if match := re.fullmatch(r"([0-9]{1,8})([smh]?)", text):
        return int(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1)
    raise click.BadParameter("write a time such as 90s or 5m.")


timeout_option = click.option(
    "--timeout", default="60s", show_default=True, callback=seconds, help="How long --wait waits."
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


def wait_for_revision(client: Client, applied: dict[str, Any], timeout: int) -> int:
    """Return how many switches are enrolled, once none of them lags."""
    revision = applied["revision"]
    shown, next_report = "", 0.0
    for switches in watch_switches(client, timeout, done=f"revision {revision} is stored", facts=applied):
        enrolled = [switch for switch in switches if switch["enrolled"]]
        lagging = [switch for switch in enrolled if not _runs(switch, revision)]
        if not lagging:
            _check_not_undone(client, applied)
            return len(enrolled)
        progress = f"{len(enrolled) - len(lagging)} of {len(enrolled)} switches run revision {revision}."
        if timeout and progress != shown and time.monotonic() >= next_report:
            click.echo(progress, err=True)
            shown, next_report = progress, time.monotonic() + _PROGRESS_INTERVAL
    _check_not_undone(client, applied)
    raise CommandError(
        f"after {timeout} s, revision {revision} is stored but does not run on "
        f"{', '.join(map(_why_lagging, lagging))}; see `hipwan status`",
        {**applied, "lagging": [switch["name"] for switch in lagging]},
    )


def _check_not_undone(client: Client, applied: dict[str, Any]) -> None:
    """A later revision counts as running this one, but not if it is this one's undoing."""
    if "probation" in applied and client.call("GET", "/status")["revision"] > applied["revision"]:
        raise CommandError(
            f"revision {applied['revision']} was undone or replaced during the wait; see `hipwan history`",
            applied,
        )


def _runs(switch: dict[str, Any], revision: int) -> bool:
    return switch["revision"] is not None and switch["revision"] >= revision and not switch.get("held")


def _why_lagging(switch: dict[str, Any]) -> str:
    if not switch["online"]:
        return f"{switch['name']} (offline)"
    held = "no revision yet" if switch["revision"] is None else f"at revision {switch['revision']}"
    return f"{switch['name']} ({held})"
