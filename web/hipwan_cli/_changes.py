"""The commands for changing the intent."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import click

from hipwan_cli._client import Client
from hipwan_cli._output import CommandError, json_option, print_json, printable
from hipwan_cli._plan_text import local_time, render_history, render_plan, render_revision
from hipwan_cli._waiting import seconds, timeout_option, wait_for_revision

_HAS_CHANGES = 2


class _PlanCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            # click's own status for this is 2, which a script would take for changes.
            raise _MisuseError(error.format_message(), ctx) from error


class _MisuseError(click.UsageError):
    exit_code = 1


def _change_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        json_option,
        timeout_option,
        click.option(
            "--wait", is_flag=True, help="Return only when every enrolled switch runs the revision."
        ),
        click.option("--dry-run", is_flag=True, help="Show the plan, and change nothing."),
        click.option(
            "--confirm-within",
            metavar="TIME",
            callback=lambda context, option, text: (
                None if text is None else f"{seconds(context, option, text)}s"
            ),
            help="Undo the change unless `hipwan confirm` is run in this time, such as 10m.",
        ),
        click.option(
            "--if-revision",
            metavar="N",
            type=click.IntRange(0),
            help="Refuse unless the intent is revision N.",
        ),
        click.option("--message", "-m", help="Why, for the history."),
    ):
        command = option(command)
    return command


@click.command(cls=_PlanCommand)
@click.argument("file")
@click.option(
    "--detailed-exitcode", is_flag=True, help="Exit with 0 for no change, 2 for changes, 1 on error."
)
@json_option
def plan(file: str, detailed_exitcode: bool, as_json: bool) -> None:
    """Show what applying a network file would change, and who would lose or gain whom.

    FILE is YAML or JSON; - is standard input. Nothing is changed.
    """
    data = _read(file)
    planned = Client().call("POST", f"/plan?{_query(filename=_name(file))}", data)
    _show(planned, render_plan, as_json)
    if detailed_exitcode and planned["changed"]:
        click.get_current_context().exit(_HAS_CHANGES)


@click.command()
@click.argument("file")
@_change_options
def apply(file: str, **options: Any) -> None:
    """Make a network file the whole intent.

    FILE is YAML or JSON; - is standard input. A file with any fault changes nothing.
    """
    _change("PUT", "/intent", _read(file), filename=_name(file), **options)


@click.command()
@click.argument("revision", type=click.IntRange(0))
@_change_options
def rollback(revision: int, **options: Any) -> None:
    """Make a new revision with the network file of an earlier REVISION."""
    _change("POST", f"/revisions/{revision}/rollback", None, **options)


@click.command()
@click.argument("revision", type=click.IntRange(0), required=False)
@json_option
def confirm(revision: int | None, as_json: bool) -> None:
    """Keep a change that was made with --confirm-within.

    With REVISION, refuse unless that is the latest.
    """
    confirmed = Client().call("POST", f"/confirm?{_query(revision=revision)}")
    text = (
        "Confirmed revision {revision}."
        if confirmed["changed"]
        else "Revision {revision} needs no confirming."
    )
    _show(confirmed, text.format_map, as_json)


@click.command()
@click.argument("revision", type=click.IntRange(0), required=False)
@click.option(
    "--limit", type=click.IntRange(1, 1000), default=20, show_default=True, help="How many to list."
)
@click.option("--offset", type=click.IntRange(0), default=0, help="How many of the newest to skip.")
@json_option
def history(revision: int | None, limit: int, offset: int, as_json: bool) -> None:
    """List who changed the intent, when and why, or show what one REVISION changed."""
    if revision is None:
        _show(
            Client().call("GET", f"/revisions?{_query(limit=limit, offset=offset)}"), render_history, as_json
        )
    else:
        _show(Client().call("GET", f"/revisions/{revision}"), render_revision, as_json)


def _change(
    method: str, path: str, body: bytes | None, *, wait: bool, timeout: int, as_json: bool, **terms: Any
) -> None:
    client = Client()
    applied = client.call(method, f"{path}?{_query(**terms)}", body)
    if terms["dry_run"]:
        _show(applied, render_plan, as_json)
        return
    if not as_json:
        outcome = "Applied as" if applied["changed"] else "No change; the intent is still"
        click.echo(f"{outcome} revision {applied['revision']}.")
    for warning in applied["warnings"]:
        click.echo(f"hipwan: warning: {printable(warning)}", err=True)
    if probation := applied.get("probation"):
        # With its number, since by then the revision that awaits confirmation may be someone else's.
        click.echo(
            f"Run `hipwan confirm {probation['revision']}` before {local_time(probation['deadline'])}, "
            f"or revision {probation['falls_back_to']} is restored.",
            err=True,
        )
    if wait:
        count = wait_for_revision(client, applied, timeout)
        if not as_json:
            click.echo(f"Every enrolled switch runs it ({count})." if count else "No switch is enrolled yet.")
    if as_json:
        print_json(applied)


def _show(answer: dict[str, Any], render: Callable[[dict[str, Any]], str], as_json: bool) -> None:
    if as_json:
        print_json(answer)
    else:
        click.echo(render(answer))


def _query(**values: object) -> str:
    given = {key: value for key, value in values.items() if value is not None and value is not False}
    return urlencode(given, errors="replace")


def _name(file: str) -> str:
    return "stdin" if file == "-" else click.format_filename(file)


def _read(file: str) -> bytes:
    try:
        return sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise CommandError(f"cannot read {file}: {error.strerror}; name a network file") from error


COMMANDS: list[click.Command] = [plan, apply, confirm, history, rollback]
