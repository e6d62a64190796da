"""The commands for converting another system's files."""

import click

COMMANDS: list[click.Command] = []
