"""The commands for converting another system's files. They need no controller, only its libraries."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hipwan_cli._output import CommandError, json_option, print_json, printable

if TYPE_CHECKING:
    from hipwan_controller.intent import Problem

_LISTED = 50


@click.group("import", no_args_is_help=False)
def import_() -> None:
    """Convert another system's files. This needs no controller, and changes nothing."""


@import_.command("hip-vpls")
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@json_option
def hip_vpls(folders: tuple[Path, ...], as_json: bool) -> None:
    """Print a network file for the hip-vpls switches whose folders these are.

    Each DIR holds config.py, hosts, mesh, rules, public.pem and perhaps acl, or has them under hiplib/config.
    Warnings of what cannot be carried over go to standard error.
    """
    with _controller_extra():
        from hipwan_cli._vpls_network import convert
        from hipwan_controller.intent import IntentError

    try:
        text, warnings = convert(folders)
    except IntentError as error:
        raise _refusal(sorted(error.problems, key=lambda problem: problem.filename)) from error
    except OSError as error:
        raise _unreadable(error) from error
    _print(text, warnings, as_json)


@import_.command()
@click.argument("file", type=click.Path(allow_dash=True, readable=False))
@click.option(
    "--action",
    type=click.Choice(["allow", "deny"]),
    default="allow",
    show_default=True,
    help="What to do with the frames from each address.",
)
@click.option(
    "--column", metavar="NAME", help="The heading or number of the MACs' column, if several have some."
)
@json_option
def macs(file: str, action: str, column: str | None, as_json: bool) -> None:
    """Print the rules of a mac_acl for a list of MAC addresses.

    FILE is plain text or a spreadsheet saved as CSV, or - for standard input.
    """
    with _controller_extra():
        from hipwan_controller.intent import Problem, Verdict, rule_text
        from hipwan_web._mac_list import MAX_BYTES, read_mac_list

    try:
        with click.open_file(file, "rb") as stream:
            found = read_mac_list(stream.read(MAX_BYTES + 1), column)
    except OSError as error:
        raise _unreadable(error) from error
    name = "<stdin>" if file == "-" else file
    if found.problems:
        raise _refusal(
            [Problem(filename=name, line=each.line, message=each.message) for each in found.problems]
        )
    rules = [rule_text(rule) for rule in found.rules(Verdict(action))]
    warnings = [f"{name}:{each.line}: {each.message}" for each in found.warnings]
    _print("rules:\n" + "".join(f"  - {rule}\n" for rule in rules), warnings, as_json)


@contextmanager
def _controller_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise CommandError(
            f"importing needs the [controller] extra, and {error.name} is missing; "
            "in a checkout of hipwan, run: pip install '.[controller]'"
        ) from error


def _unreadable(error: OSError) -> CommandError:
    return CommandError(printable(f"cannot read {error.filename}: {error.strerror}; check the path"))


def _refusal(problems: Sequence["Problem"]) -> CommandError:
    lines = [printable(str(problem)) for problem in problems[:_LISTED]]
    if len(problems) > _LISTED:
        lines.append(f"and {len(problems) - _LISTED} more")
    facts = [{"filename": each.filename, "line": each.line, "message": each.message} for each in problems]
    return CommandError("\n".join(lines), {"problems": facts})


def _print(text: str, warnings: list[str], as_json: bool) -> None:
    if as_json:
        print_json({"text": text, "warnings": warnings})
        return
    click.echo(text, nl=False)
    for warning in warnings:
        click.echo(f"warning: {printable(warning)}", err=True)


COMMANDS: list[click.Command] = [import_]
