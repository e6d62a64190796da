"""The commands for looking into switches."""

import click

COMMANDS: list[click.Command] = []
