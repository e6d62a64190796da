"""Asking for a password or a code."""

import sys

import click

from hipwan_cli._output import CommandError


def ask(what: str, *, twice: bool = False) -> str:
    """Never an argument, which other users of the machine could see."""
    if sys.stdin and sys.stdin.isatty():
        return str(click.prompt(what, hide_input=True, confirmation_prompt=twice, err=True))
    if sys.stdin and (line := sys.stdin.buffer.readline().strip()):
        try:
            return line.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise CommandError("standard input is not UTF-8; convert it") from error
    raise CommandError(f"the {what.lower()} is missing; give it as a line of standard input")
