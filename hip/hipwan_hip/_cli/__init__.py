"""The `hipwan-hip` command."""

import signal
import sys

import click

from .._error import HipError
from . import connect, identities, listen, stress


@click.group(
    commands=[identities.keygen, identities.hit, listen.listen, connect.connect, stress.stress],
    no_args_is_help=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
def _commands() -> None:
    """Make HIPv2 identities, run exchanges with them, and measure a responder."""


def main() -> None:
    """Run the command. Every failure is one line on stderr."""
    try:
        _commands.main(prog_name="hipwan-hip", standalone_mode=False)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "hipwan-hip"
        click.echo(f"hipwan-hip: {error.format_message()} See `{command} --help`.", err=True)
        sys.exit(2)
    except HipError as error:
        sys.exit(f"hipwan-hip: {error}")
    except click.Abort:
        sys.exit(128 + signal.SIGINT)
