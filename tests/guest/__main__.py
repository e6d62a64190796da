"""python -m tests.guest prepare | run -- COMMAND... | pytest ARGUMENTS..."""

import os
import re
import subprocess
import sys
from pathlib import Path

import click

from tests.guest import GuestError, image, machine

_PASS_THROUGH = {"ignore_unknown_options": True, "allow_interspersed_args": False}
_TIME_LIMIT = 3600
_PYTEST = (sys.executable, "-m", "pytest", "-p", "no:cacheprovider")


@click.group()
def guest():
    """Run commands on Debian's stock kernel, in QEMU."""


@guest.command()
def prepare():
    """Fetch the kernel and build the initramfs, unless the cache has them."""
    click.echo(f"guest kernel: {image.prepare().modules.name}")


@guest.command(context_settings=_PASS_THROUGH)
@click.option("--timeout", default=_TIME_LIMIT, show_default=True, help="Seconds, boot included.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run(timeout, command):
    """Run COMMAND as root in the guest. It sees this machine's files, and cannot change them."""
    sys.exit(machine.run(command, timeout))


@guest.command(context_settings=_PASS_THROUGH)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def pytest(arguments):
    """Run pytest here if this kernel can run the kernel back end, and otherwise in the guest."""
    # Imported late, so that the other commands work whatever state the agent's source is in.
    from hipwan_agent._backends.kernel import findings

    lacking = [finding.check for finding in findings() if finding.remedy]
    if not lacking:
        os.execv(sys.executable, [*_PYTEST, *arguments])
    click.echo(f"guest: running in QEMU, for lack of: {', '.join(lacking)}", err=True)
    sys.exit(machine.run([*_PYTEST, *_narrowed(arguments)], _TIME_LIMIT))


def _narrowed(arguments):
    """Put the files with selected tests in place of each folder, since the guest is slow to read the rest."""
    listing = subprocess.run([*_PYTEST, "--collect-only", "-qq", *arguments], capture_output=True, text=True)
    if listing.returncode:
        raise GuestError(f"pytest cannot collect the tests:\n{listing.stdout}{listing.stderr}")
    files = [Path(name) for name in re.findall(r"(?m)^(\S+\.py): \d+$", listing.stdout)]
    for argument in arguments:
        inside = [str(file) for file in files if Path(argument) in file.parents]
        yield from inside or [argument]


if __name__ == "__main__":
    try:
        guest()
    except GuestError as error:
        click.echo(f"guest: {error}", err=True)
        sys.exit(125)
