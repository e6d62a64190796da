"""What every command has in common in its output: `--json`, and the form of a failure."""

import json
import sys
from typing import IO, Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result, or the error, as JSON.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask, even on a terminal.")


class CommandError(click.ClickException):
    """`facts` go beside the message in JSON."""

    def __init__(self, message: str, facts: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self._facts = facts or {}
        self._as_json = click.get_current_context().params.get("as_json", False)

    def show(self, file: IO[Any] | None = None) -> None:
        # The faults of a file start with its name and line, for editors to jump to.
        click.echo(self.message if "problems" in self._facts else f"hipwan: {self.message}", file, err=True)
        if self._as_json:
            print_json({**self._facts, "error": self.message})


def confirm(question: str, yes: bool, *, otherwise: str) -> None:
    """Ask only on a terminal, so that scripts need no flag."""
    if not yes and sys.stdin and sys.stdin.isatty() and not click.confirm(question, err=True):
        raise CommandError(otherwise)


def print_json(value: object) -> None:
    click.echo(json.dumps(value))


def printable(text: str) -> str:
    """The controller can quote a switch, which must not get to steer the terminal."""
    return "".join(char if char.isprintable() else " " for char in text)
