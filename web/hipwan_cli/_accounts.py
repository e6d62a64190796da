"""The commands for users, API tokens, the audit log and alarms."""

import click

COMMANDS: list[click.Command] = []
