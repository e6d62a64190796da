"""How long no controller leads after the leader is lost. The command imports the rest only when it runs."""

from dataclasses import asdict

import click

from hipwan_lab._terminal import json_option, narrator, prepare_to_build, report

EVENTS = ("stop", "kill", "freeze", "cut")


@click.command()
@click.option(
    "--event",
    "events",
    type=click.Choice(EVENTS),
    multiple=True,
    default=EVENTS,
    help="SIGTERM, SIGKILL, SIGSTOP, or a silent cut from the database. Repeat it; the default is all.",
)
@click.option(
    "--switches", type=click.IntRange(2, 8000), default=100, show_default=True, help="Enrolled, but absent."
)
@click.option("--runs", type=click.IntRange(1, 100), default=3, show_default=True, help="Of each event.")
@json_option
def standby(events: tuple[str, ...], switches: int, runs: int, as_json: bool) -> None:
    """The time that a standby controller takes to lead. It needs PostgreSQL, and no root."""
    prepare_to_build()
    from hipwan_lab._bench import takeover

    result = takeover.measure(tuple(dict.fromkeys(events)), switches, runs, narrator(to_stderr=True))
    report(as_json, str(result), **asdict(result))
