"""Between a `hipwan-lab` command and its caller: shared options, the lab's name, signals and output."""

import json
import os
import signal
from collections.abc import Callable
from importlib.util import find_spec

import click

from hipwan_lab._error import LabError
from hipwan_lab._lab import Folder

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
datapath_option = click.option(
    "--datapath",
    type=click.Choice(["auto", "kernel", "userspace"]),
    default="auto",
    show_default=True,
    help="Where the switches run ESP. auto takes the kernel if it can.",
)


def lab_name() -> str:
    return os.environ.get("HIPWAN_LAB") or "default"


def lab_folder(name: str | None = None) -> Folder:
    if os.geteuid() != 0:
        raise LabError("the lab makes and enters namespaces, which needs root; use sudo")
    return Folder.named(name or lab_name())


def prepare_to_build() -> None:
    if not all(map(find_spec, ("mininet", "os_ken", "pydantic"))):
        raise LabError("the lab needs the [lab] extra; in a checkout of hipwan, run: pip install '.[lab]'")
    # Being told to end must clear up a half-built lab, as Ctrl-C does.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)


def narrator(*, to_stderr: bool) -> Callable[[str], None]:
    return lambda line: click.echo(line, err=to_stderr)


def report(as_json: bool, text: str, /, **facts: object) -> None:
    click.echo(json.dumps(facts, indent=2) if as_json else text)
