"""`hipwan backup` and `hipwan restore`, which run on the controller's machine."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hipwan_cli._local import data_option, database_option, needing_the_controller
from hipwan_cli._output import CommandError, json_option, print_json, printable

if TYPE_CHECKING:
    from hipwan_controller.service import BackupFacts

_file_argument = click.argument("file", type=click.Path(dir_okay=False, path_type=Path))


@click.command()
@_file_argument
@data_option
@database_option
@click.option("--overwrite", is_flag=True, help="Replace FILE, once the new backup is complete.")
@json_option
def backup(file: Path, data: Path, database: str | None, overwrite: bool, as_json: bool) -> None:
    """Save the controller's store, CA and credentials in FILE.

    Run it on the controller's machine, with the --data and --database of `hipwan serve`, which may keep
    running. Whoever can read FILE can take over the network.
    """
    if str(file) == "-":
        raise click.UsageError("A backup goes to a file, not to standard output.")
    with needing_the_controller("a backup"):
        from hipwan_controller import service
    try:
        facts = service.back_up(data, database, file, overwrite=overwrite)
    except service.BackupError as error:
        raise CommandError(str(error)) from error
    if as_json:
        _print_facts(file, facts)
    else:
        click.echo(f"Saved {_content(facts)} in {file}. It holds the CA's key, so keep it secret.")


@click.command()
@_file_argument
@data_option
@database_option
@click.option("--keys-only", is_flag=True, help="Leave out the store. This is how a standby gets the CA.")
@json_option
def restore(file: Path, data: Path, database: str | None, keys_only: bool, as_json: bool) -> None:
    """Make a controller of the backup in FILE.

    It overwrites nothing: the database must be empty, and the folder must have no other CA. The database
    may be of another kind than the one that was saved.
    """
    with needing_the_controller("restoring"):
        from hipwan_controller import service
    try:
        facts = service.restore(file, data, database, keys_only=keys_only)
    except service.BackupError as error:
        raise CommandError(str(error)) from error
    if as_json:
        _print_facts(file, facts)
    elif keys_only:
        click.echo(f"Put the CA and the credentials in {data}.")
    else:
        click.echo(f"Restored {_content(facts)}, as of {facts.created_at:%Y-%m-%d %H:%M} UTC, to {data}.")
        where = printable(" or ".join(facts.names)) or "the names in their tokens"
        click.echo(f"Stop the old controller, then start this one. The switches look for it at {where}.")


def _content(facts: "BackupFacts") -> str:
    return f"revision {facts.revision} and {facts.enrolled} enrolled switch{'es' * (facts.enrolled != 1)}"


def _print_facts(file: Path, facts: "BackupFacts") -> None:
    print_json({"file": str(file), **asdict(facts), "created_at": facts.created_at.isoformat()})
