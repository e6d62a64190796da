"""What the commands have in common that work on a controller's own folder and database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from hipwan_cli._output import CommandError


def _default_data() -> Path:
    if os.geteuid() == 0:
        return Path("/var/lib/hipwan")
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "hipwan"


data_option = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default=_default_data,
    metavar="DIR",
    help="Where keys, credentials and the database live.  "
    "[default: /var/lib/hipwan for root, else ~/.local/share/hipwan]",
)
database_option = click.option(
    "--database",
    metavar="URL",
    envvar="HIPWAN_DATABASE",
    show_envvar=True,
    help="Such as postgresql://USER@HOST/NAME. Put a password in the variable or in ~/.pgpass, since other "
    "users can see a command line.  [default: SQLite in DIR/hipwan.db]",
)


@contextmanager
def needing_the_controller(doing: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise CommandError(
            f"{doing} needs the [controller] extra, and {error.name} is missing; "
            "in a checkout of hipwan, run: pip install '.[controller]'"
        ) from error
