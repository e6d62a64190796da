"""The list of commands, and how a failure ends one."""

import io
import sys

import click

from hipwan_cli import _changes, _diagnosis, _import, _operate, _tokens
from hipwan_cli._accounts import api_token, user
from hipwan_cli._acl import acl
from hipwan_cli._backup import backup, restore
from hipwan_cli._controllers import controllers
from hipwan_cli._drain import drain, undrain
from hipwan_cli._records import alarms, audit
from hipwan_cli._replace import replace
from hipwan_cli._serve import serve


@click.group(
    commands=[
        serve,
        *_operate.COMMANDS,
        acl,
        replace,
        drain,
        undrain,
        *_changes.COMMANDS,
        *_diagnosis.COMMANDS,
        user,
        api_token,
        *_tokens.COMMANDS,
        audit,
        alarms,
        controllers,
        backup,
        restore,
        *_import.COMMANDS,
    ],
    context_settings={"max_content_width": 100},
)
@click.version_option(package_name="hipwan", message="hipwan %(version)s")
def hipwan() -> None:
    """Run and operate a hipwan controller.

    All commands but `serve`, `backup` and `restore` find the controller through HIPWAN_URL, HIPWAN_TOKEN
    and HIPWAN_CA. The file admin.env in its data folder sets all three. For a leader and its standby,
    HIPWAN_URL may list both, with a comma between.
    """


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(hipwan.main(sys.argv[1:] or ["--help"], prog_name="hipwan", standalone_mode=False))
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "hipwan"
        click.echo(f"hipwan: {error.format_message()} See `{command} --help`.", err=True)
        sys.exit(error.exit_code)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(130)
