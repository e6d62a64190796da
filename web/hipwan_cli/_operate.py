"""The commands for the export, the status, enrolment and held switches."""

import json
from datetime import datetime

import click

from hipwan_cli._client import Client, switch_path
from hipwan_cli._output import CommandError, confirm, json_option, print_json, printable, yes_option
from hipwan_cli._status_text import render_status


@click.command()
@json_option
def export(as_json: bool) -> None:
    """Print the network file as it was last applied."""
    accept = "application/json" if as_json else "application/yaml"
    click.echo(Client().fetch("GET", "/intent", accept=accept), nl=False)


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Show the switches, tunnels and alarms."""
    current = Client().call("GET", "/status")
    if as_json:
        print_json(current)
    else:
        click.echo(render_status(current))


@click.command()
@click.argument("switch")
@click.option("--expires", metavar="TIME", help="How long it is good for, from 1s to 365d.  [default: 30d]")
@json_option
def token(switch: str, expires: str | None, as_json: bool) -> None:
    """Print a token with which SWITCH can enrol once."""
    order = {} if expires is None else {"expires": expires}
    issued = Client().call("POST", f"{switch_path(switch)}/tokens", json.dumps(order).encode())
    if as_json:
        print_json(issued)
        return
    click.echo(issued["token"])
    until = datetime.fromisoformat(issued["expires_at"]).astimezone()
    click.echo(f"On {switch}, run `hipwan-agent enroll TOKEN` before {until:%Y-%m-%d %H:%M %Z}.", err=True)
    if issued["already_enrolled"]:
        click.echo(
            f"{switch} is already enrolled, so the token works only with its present identity.", err=True
        )


@click.command()
@click.argument("switch")
@yes_option
@json_option
def revoke(switch: str, yes: bool, as_json: bool) -> None:
    """Cut SWITCH off, and bar its identity for ever.

    Its tokens are voided too. The name may enrol again, with a new token and a new identity.
    """
    path, client = switch_path(switch), Client()
    question = f"Cut {switch} off and bar its identity? This cannot be undone."
    confirm(question, yes, otherwise=f"{switch} was not revoked")
    revoked = client.call("POST", f"{path}/revoke")
    for warning in revoked.get("warnings", ()):
        click.echo(f"hipwan: warning: {printable(warning)}", err=True)
    if as_json:
        print_json(revoked)
        return
    if revoked["hit"]:
        click.echo(f"Revoked {switch}; the identity {revoked['hit']} is barred.")
    else:
        click.echo(f"{switch} is not enrolled, so there is no identity to bar.")
    if revoked["voided_tokens"]:
        click.echo(f"Its unused tokens are void ({revoked['voided_tokens']}).")


@click.command()
@click.argument("switch", required=False)
@click.option("--all", "everyone", is_flag=True, help="Every switch that is held now.")
@yes_option
@json_option
def release(switch: str | None, everyone: bool, yes: bool, as_json: bool) -> None:
    """Let a held SWITCH take this controller's plan.

    A switch is held when it runs changes that the store has lost, as after restoring an old backup.
    Releasing it undoes those changes on it, revocations included.
    """
    if everyone == (switch is not None):
        raise CommandError("name one switch, or give --all; `hipwan status` shows those that are held")
    path, client = "" if switch is None else switch_path(switch), Client()
    question = f"Undo on {switch or 'every held switch'} the changes that the store has lost?"
    confirm(question, yes, otherwise="nothing was released")
    answer = client.call("POST", f"{path}/release")
    if as_json:
        print_json(answer)
    elif answer["released"]:
        click.echo(f"Released {', '.join(answer['released'])}.")
    else:
        click.echo(f"{switch} is not held." if switch else "No switch is held.")


COMMANDS = (export, status, token, revoke, release)
