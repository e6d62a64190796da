"""Emptying a hub for maintenance, and putting it back to work."""

from typing import Any

import click

from hipwan_cli._client import Client, switch_path
from hipwan_cli._output import CommandError, json_option, print_json
from hipwan_cli._waiting import timeout_option, watch_switches


@click.command()
@click.argument("hub")
@click.option("--undo", is_flag=True, help="Let the spokes return, as `hipwan undrain` does.")
@click.option(
    "--wait/--no-wait", default=True, show_default=True, help="Return only when no online spoke uses the hub."
)
@timeout_option
@json_option
def drain(hub: str, undo: bool, wait: bool, timeout: int, as_json: bool) -> None:
    """Move the spokes off HUB, for maintenance.

    It stays drained, across restarts too, until `hipwan undrain HUB`.
    """
    if undo:
        _undrain(hub, as_json)
        return
    client = Client()
    answer = client.call("PUT", f"{switch_path(hub)}/drain")
    if not as_json:
        click.echo(f"Draining {hub}." if answer["changed"] else f"{hub} is already marked as drained.")
    if wait:
        offline = answer["offline"] = _wait_until_empty(client, hub, answer, timeout)
        if not as_json:
            click.echo("No online spoke uses it.")
        if offline:
            click.echo(f"hipwan: warning: offline, and so perhaps using it: {', '.join(offline)}", err=True)
    if as_json:
        print_json(answer)


@click.command()
@click.argument("hub")
@json_option
def undrain(hub: str, as_json: bool) -> None:
    """Let the spokes return to a drained HUB."""
    _undrain(hub, as_json)


def _undrain(hub: str, as_json: bool) -> None:
    answer = Client().call("DELETE", f"{switch_path(hub)}/drain")
    if as_json:
        print_json(answer)
    else:
        click.echo(f"Spokes may use {hub} again." if answer["changed"] else f"{hub} was not drained.")


def _wait_until_empty(client: Client, hub: str, answer: dict[str, Any], timeout: int) -> list[str]:
    """Return the spokes that cannot be asked, once all the others have left."""
    done = f"{hub} is marked as drained"
    for switches in watch_switches(client, timeout, done=done, facts=answer):
        spokes = [switch for switch in switches if switch["role"] == "spoke" and switch["enrolled"]]
        staying = [spoke["name"] for spoke in spokes if spoke["active_hub"] == hub]
        if not staying:
            return [spoke["name"] for spoke in spokes if not spoke["online"]]
    raise CommandError(
        f"after {timeout} s, {done} but is still the active hub of {', '.join(staying)}; "
        "check in `hipwan status` that each has a tunnel to another hub",
        {**answer, "staying": staying},
    )
