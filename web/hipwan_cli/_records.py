"""The commands that read what has happened: the audit log and the alarms."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

import click

from hipwan_cli._client import Client
from hipwan_cli._listing import fetch_list, local_time, print_table, query_of
from hipwan_cli._output import json_option, print_json

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}

_limit_option = click.option(
    "--limit",
    "-n",
    type=click.IntRange(min=1),
    default=50,
    show_default=True,
    metavar="N",
    help="Show the newest N.",
)


def _moment(text: str) -> str:
    try:
        if ago := re.fullmatch(r"([0-9]+)([smhd])", text):
            return (datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})).isoformat()
        return datetime.fromisoformat(text).astimezone(UTC).isoformat()
    except (ValueError, OverflowError) as error:
        raise ValueError("write an age such as 2h or 7d, or a time such as 2026-01-31T08:00.") from error


@click.command()
@click.option("--actor", metavar="USER", help="Only what this user did.")
@click.option(
    "--action", metavar="ACTION", help="Only this action, such as user.add, or family, such as user."
)
@click.option("--subject", metavar="NAME", help="Only what was done to this switch, user or token.")
@click.option("--since", type=_moment, metavar="TIME", help="An age such as 7d, or a local date and time.")
@click.option("--until", type=_moment, metavar="TIME", help="Likewise.")
@_limit_option
@click.option("--csv", "as_csv", is_flag=True, help="Print every entry that matches as CSV, oldest first.")
@json_option
def audit(limit: int, as_csv: bool, as_json: bool, **filters: str | None) -> None:
    """Show who did what, newest first."""
    if as_csv and as_json:
        raise click.UsageError("Choose one of --csv and --json.")
    if as_csv:
        click.echo(Client().fetch("GET", f"/audit.csv?{query_of(filters)}", accept="text/csv"), nl=False)
        return
    found = fetch_list("/audit", filters, limit=limit)
    rows = [(local_time(e["at"]), e["actor"], e["action"], e["subject"], e["detail"]) for e in found["items"]]
    _show(found, as_json, ("TIME", "ACTOR", "ACTION", "SUBJECT", "DETAIL"), rows, "No entry matches.")


@click.command()
@click.option("--switch", metavar="NAME", help="Only those of this switch.")
@click.option("--kind", metavar="KIND", help="Only this kind, such as offline or loop.")
@click.option("--active/--cleared", default=None, help="Only those that are raised now, or no longer.")
@_limit_option
@json_option
def alarms(limit: int, as_json: bool, **filters: object) -> None:
    """Show present and past alarms, newest first."""
    found = fetch_list("/alarms", filters, limit=limit)
    rows = [
        (
            a["id"],
            local_time(a["since"]),
            local_time(a["cleared_at"], "active"),
            a["switch"],
            a["kind"],
            a["message"],
        )
        for a in found["items"]
    ]
    _show(found, as_json, ("ID", "RAISED", "CLEARED", "SWITCH", "KIND", "MESSAGE"), rows, "No alarms.")


def _show(found: Any, as_json: bool, titles: tuple[str, ...], rows: list[Any], if_none: str) -> None:
    if as_json:
        print_json(found)
    elif not rows:
        click.echo(if_none)
    else:
        print_table(titles, rows)
        if found["total"] > len(rows):
            click.echo(f"These are {len(rows)} of {found['total']}; --limit shows more.", err=True)
