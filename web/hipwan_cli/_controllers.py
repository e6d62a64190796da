"""Which controller leads, and which stand by."""

from urllib.parse import quote

import click

from hipwan_cli._addresses import advertised_name
from hipwan_cli._client import Client
from hipwan_cli._listing import print_table
from hipwan_cli._output import json_option, print_json


@click.command()
@click.option(
    "--retire",
    metavar="NAME",
    type=advertised_name,
    help="Stop telling switches of this name, which no running controller may have.",
)
@json_option
def controllers(retire: str | None, as_json: bool) -> None:
    """Show the names at which switches find the leader and its standbys."""
    method, path = ("DELETE", f"/controllers/{quote(retire)}") if retire else ("GET", "/controllers")
    found = Client().call(method, path)
    if as_json:
        print_json(found)
        return
    print_table(
        ("NAME", "STATE", "WEB PORT", "CHANNEL PORT"),
        [(each["name"], each["state"], each["web_port"], each["channel_port"]) for each in found["names"]],
    )
    if not found["standbys"]:
        click.echo("No standby is ready.")
