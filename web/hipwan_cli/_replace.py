"""`hipwan replace`: giving a switch's name to new hardware."""

import json

import click

from hipwan_cli._client import Client, switch_path
from hipwan_cli._listing import local_time
from hipwan_cli._output import confirm, json_option, print_json, printable, yes_option


@click.command()
@click.argument("switch")
@click.option("--expires", metavar="TIME", default="30d", show_default=True, help="How long the token lasts.")
@yes_option
@json_option
def replace(switch: str, expires: str, yes: bool, as_json: bool) -> None:
    """Revoke SWITCH, and print a token for its new hardware.

    The old device is cut off at once, and its identity barred for ever. The new one gets the same ports,
    networks and hubs.
    """
    path, client = switch_path(switch), Client()
    question = f"Cut the present {switch} off and bar its identity? This cannot be undone."
    confirm(question, yes, otherwise=f"{switch} was not replaced")
    replaced = client.call("POST", f"{path}/replace", json.dumps({"expires": expires}).encode())
    if as_json:
        print_json(replaced)
    else:
        click.echo(replaced["token"])
        old = (
            f"The identity {replaced['hit']} is barred." if replaced["hit"] else f"{switch} was not enrolled."
        )
        until = local_time(replaced["expires_at"])
        click.echo(f"{old} On the new device, run `hipwan-agent enroll TOKEN` before {until}.", err=True)
    for warning in replaced["warnings"]:
        click.echo(f"hipwan: warning: {printable(warning)}", err=True)
