"""The commands for the intent, the status and enrolment."""

import json
import sys
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import click

from hipwan_cli._client import Client, switch_path
from hipwan_cli._output import CommandError, json_option, print_json, printable
from hipwan_cli._status_text import render_status
from hipwan_cli._waiting import timeout_option, watch_switches


@click.command()
@click.argument("file")
@click.option("--wait", is_flag=True, help="Return only when every enrolled switch runs the revision.")
@timeout_option
@json_option
def apply(file: str, wait: bool, timeout: int, as_json: bool) -> None:
    """Make a network file the whole intent.

    FILE is YAML or JSON; - is standard input. A file with any fault changes nothing.
    """
    data = _read(file)
    client = Client()
    query = urlencode({"filename": "stdin" if file == "-" else click.format_filename(file)})
    applied = client.call("PUT", f"/intent?{query}", data)
    if not as_json:
        outcome = "Applied as" if applied["changed"] else "No change; the intent is still"
        click.echo(f"{outcome} revision {applied['revision']}.")
    for warning in applied["warnings"]:
        click.echo(f"hipwan: warning: {printable(warning)}", err=True)
    if wait:
        count = _wait_for_switches(client, applied, timeout)
        if not as_json:
            click.echo(f"Every enrolled switch runs it ({count})." if count else "No switch is enrolled yet.")
    if as_json:
        print_json(applied)


@click.command()
@json_option
def export(as_json: bool) -> None:
    """Print the network file as it was last applied."""
    accept = "application/json" if as_json else "application/yaml"
    click.echo(Client().fetch("GET", "/intent", accept=accept), nl=False)


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show the switches, tunnels and alarms."""
    current = Client().call("GET", "/status")
    if as_json:
        print_json(current)
    else:
        click.echo(render_status(current))


@click.command()
@click.argument("switch")
@click.option("--expires", metavar="TIME", help="How long it is good for, from 1s to 365d.  [default: 30d]")
@json_option
def token(switch: str, expires: str | None, as_json: bool) -> None:
    """Print a token with which SWITCH can enrol once."""
    order = {} if expires is None else {"expires": expires}
    issued = Client().call("POST", f"{switch_path(switch)}/tokens", json.dumps(order).encode())
    if as_json:
        print_json(issued)
        return
    click.echo(issued["token"])
    until = datetime.fromisoformat(issued["expires_at"]).astimezone()
    click.echo(f"On {switch}, run `hipwan-agent enroll TOKEN` before {until:%Y-%m-%d %H:%M %Z}.", err=True)
    if issued["already_enrolled"]:
        click.echo(
            f"{switch} is already enrolled, so the token works only with its present identity.", err=True
        )


@click.command()
@click.argument("switch")
@click.option("--yes", "-y", is_flag=True, help="Do not ask, even on a terminal.")
@json_option
def revoke(switch: str, yes: bool, as_json: bool) -> None:
    """Cut SWITCH off, and bar its identity for ever.

    Its tokens are voided too. The name may enrol again, with a new token and a new identity.
    """
    path, client = switch_path(switch), Client()
    question = f"Cut {switch} off and bar its identity? This cannot be undone."
    if not yes and sys.stdin and sys.stdin.isatty() and not click.confirm(question, err=True):
        raise CommandError(f"{switch} was not revoked")
    revoked = client.call("POST", f"{path}/revoke")
    if as_json:
        print_json(revoked)
        return
    if revoked["hit"]:
        click.echo(f"Revoked {switch}; the identity {revoked['hit']} is barred.")
    else:
        click.echo(f"{switch} is not enrolled, so there is no identity to bar.")
    if revoked["voided_tokens"]:
        click.echo(f"Its unused tokens are void ({revoked['voided_tokens']}).")


def _read(file: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise CommandError(f"cannot read {file}: {error.strerror}; name a network file") from error


def _wait_for_switches(client: Client, applied: dict[str, Any], timeout: int) -> int:
    """Return how many switches are enrolled, once none of them lags."""
    revision = applied["revision"]
    for switches in watch_switches(client, timeout, done=f"revision {revision} is stored", facts=applied):
        enrolled = [switch for switch in switches if switch["enrolled"]]
        lagging = [switch for switch in enrolled if not _runs(switch, revision)]
        if not lagging:
            return len(enrolled)
    raise CommandError(
        f"after {timeout} s, revision {revision} is stored but does not run on "
        f"{', '.join(map(_why_lagging, lagging))}; see `hipwan status`",
        {**applied, "lagging": [switch["name"] for switch in lagging]},
    )


def _runs(switch: dict[str, Any], revision: int) -> bool:
    return switch["revision"] is not None and switch["revision"] >= revision


def _why_lagging(switch: dict[str, Any]) -> str:
    if not switch["online"]:
        return f"{switch['name']} (offline)"
    held = "no revision yet" if switch["revision"] is None else f"at revision {switch['revision']}"
    return f"{switch['name']} ({held})"
