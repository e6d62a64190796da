"""The commands for changing the intent."""

import click

COMMANDS: list[click.Command] = []
