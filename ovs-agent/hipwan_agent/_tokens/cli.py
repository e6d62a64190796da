"""The `hipwan-agent tokens` commands. They import what they need only when they run."""

import json
import time
from datetime import datetime
from typing import IO, TYPE_CHECKING

import click

from hipwan_agent._command import (
    datapath_option,
    json_option,
    require_root,
    run_until_signalled,
    start_logging,
)
from hipwan_agent._error import AgentError
from hipwan_agent._home import Home
from hipwan_channel import Datapath

if TYPE_CHECKING:
    from hipwan_agent._tokens.wallet import Wallet

_LONGEST_KEY = 1 << 22
_PATIENCE = 30.0
_MINUTE = "%Y-%m-%d %H:%M %Z"
_BEHIND_NAT = {"auto": None, "yes": True, "no": False}


@click.group()
def tokens() -> None:
    """Send flow tokens from a home router or laptop, which need not be enrolled."""


@tokens.command()
@click.argument("file", type=click.File("rb"))
@json_option
@click.pass_obj
def install(home: Home, file: IO[bytes], as_json: bool) -> None:
    """Take the client key in FILE, or with - on standard input, in place of the last."""
    from hipwan_agent._tokens import wallet

    key = wallet.read_key(file.read(_LONGEST_KEY), getattr(file, "name", "the input"))
    if time.time() >= key.holder.expires:
        raise AgentError(
            f"that key expired at {_local(key.holder.expires):{_MINUTE}}, and is not installed; "
            "sign in again, or set this machine's clock"
        )
    _put_into_effect(home, wallet.with_key(wallet.load(home.wallet), key), as_json)


@tokens.command()
@click.argument("services", nargs=-1, required=True)
@json_option
@click.pass_obj
def allow(home: Home, services: tuple[str, ...], as_json: bool) -> None:
    """Send tokens to these SERVICES, at the addresses that `status` shows."""
    from hipwan_agent._tokens import wallet

    _put_into_effect(home, wallet.require(home.wallet).allowing(services), as_json)


@tokens.command()
@click.argument("services", nargs=-1, required=True)
@json_option
@click.pass_obj
def deny(home: Home, services: tuple[str, ...], as_json: bool) -> None:
    """Send no more tokens to these SERVICES."""
    from hipwan_agent._tokens import wallet

    _put_into_effect(home, wallet.require(home.wallet).denying(services), as_json)


@tokens.command()
@click.argument("domain")
@click.option("--server", metavar="ADDRESS", help="The DNS server to ask.  [default: this machine's]")
@json_option
@click.pass_obj
def discover(home: Home, domain: str, server: str | None, as_json: bool) -> None:
    """List the services that DOMAIN announces. None gets a token until you `allow` it."""
    from hipwan_agent._tokens import discovery, wallet

    current = wallet.require(home.wallet)
    found = discovery.discover(domain, server, lambda text: click.echo(f"Warning: {text}", err=True))
    _put_into_effect(home, current.with_discovered(found), as_json)


@tokens.command()
@json_option
@click.pass_obj
def status(home: Home, as_json: bool) -> None:
    """Show the key, and which services get tokens."""
    from hipwan_agent._tokens import wallet

    _show(home, wallet.require(home.wallet), as_json)


@tokens.command()
@click.option(
    "--outside", metavar="INTERFACE", required=True, help="Towards the Internet. It has no address."
)
@click.option("--inside", metavar="INTERFACE", help="Towards the user's devices. It has no address either.")
@click.option(
    "--internal",
    metavar="NAME",
    help="In place of --inside: make this interface, which the machine itself then uses as its uplink.",
)
@click.option(
    "--nat",
    type=click.Choice(list(_BEHIND_NAT)),
    default="auto",
    show_default=True,
    help="Whether a NAT or a firewall is in the way, so that tokens go beside packets and not inside them.",
)
@datapath_option("Open vSwitch's datapath. auto takes the kernel's if it can.")
@click.option("--json", "as_json", is_flag=True, help="Log one JSON object a line.")
@click.pass_obj
def run(
    home: Home, outside: str, inside: str | None, internal: str | None, nat: str, datapath: str, as_json: bool
) -> None:
    """Bridge two interfaces and add the tokens, in the foreground. All else passes, also when this stops."""
    if bool(inside) == bool(internal) or outside in (inside, internal):
        raise AgentError("name one more interface than --outside, with either --inside or --internal")
    require_root()
    start_logging(as_json)
    from hipwan_agent._backends.kernel_probe import has_openvswitch
    from hipwan_agent._tokens.client import Client
    from hipwan_agent._tokens.client_bridge import Sides

    sides = Sides(outside=outside, inside=inside or internal or "", is_internal=bool(internal))
    if datapath == "auto":
        datapath = Datapath.KERNEL if has_openvswitch() else Datapath.USERSPACE
    with home.sole_client():
        run_until_signalled(Client(home, sides, Datapath(datapath), behind_nat=_BEHIND_NAT[nat]).run())


@tokens.command()
@json_option
@click.pass_obj
def remove(home: Home, as_json: bool) -> None:
    """Delete the bridge, which ends the traffic through it, and the key. Stop `run` first."""
    require_root()
    import asyncio

    from hipwan_agent._tokens import client_bridge

    with home.sole_client():
        removed = ["the client key"] if home.wallet.exists() else []
        home.wallet.unlink(missing_ok=True)
        removed += [f"the bridge {client_bridge.BRIDGE}"] if asyncio.run(client_bridge.remove()) else []
    text = f"Removed {' and '.join(removed)}." if removed else "There was nothing to remove."
    click.echo(json.dumps({"removed": removed}) if as_json else text)


def _put_into_effect(home: Home, changed: "Wallet", as_json: bool) -> None:
    from hipwan_agent._tokens import client, wallet

    wallet.save(home.wallet, changed)
    deadline = time.monotonic() + _PATIENCE
    while (now := client.progress(home)) and now.wallet_version != client.wallet_version(home):
        if time.monotonic() > deadline:
            raise AgentError("this is saved, but `hipwan-agent tokens run` has not taken it up; read its log")
        time.sleep(0.05)
    _show(home, changed, as_json)


def _show(home: Home, wallet: "Wallet", as_json: bool) -> None:
    from hipwan_agent._tokens import client

    key, running = wallet.key, client.progress(home)
    expires, has_expired = _local(key.holder.expires), time.time() >= key.holder.expires
    services = [
        {
            "name": service.name,
            "reach": service.reach,
            "chosen": service in wallet.chosen,
            "from": "sign-in"
            if service in key.services
            else "dns"
            if service in wallet.discovered
            else "earlier",
        }
        for service in sorted({*wallet.chosen, *wallet.offers().values()}, key=lambda s: (s.name, s.reach))
    ]
    if as_json:
        facts = {"user": key.user, "key": key.holder.serial.hex(), "expires_at": expires.isoformat()}
        state = {
            "expired": has_expired,
            "running": bool(running),
            "tokens_sent": running.sent if running else 0,
        }
        click.echo(json.dumps({**facts, **state, "services": services}, indent=2))
        return
    until = f"{expires:{_MINUTE}}"
    lasts = f"expired at {until}; sign in again" if has_expired else f"until {until}"
    work = (
        f"running, {running.sent} tokens sent" if running else "not running; start `hipwan-agent tokens run`"
    )
    origins = {"sign-in": "", "dns": " (from DNS, which anyone may forge)", "earlier": " (no longer offered)"}
    click.echo(f"{'key':<12}{key.holder.serial.hex()} of {key.user!a}, {lasts}\n{'client':<12}{work}")
    for each in services:
        label = "tokens to" if each["chosen"] else "not to"
        click.echo(f"{label:<12}{each['name']}: {each['reach']}{origins[str(each['from'])]}")
    if not wallet.chosen:
        click.echo("No service gets tokens; choose one with `hipwan-agent tokens allow SERVICE`.")
    for service in wallet.chosen:
        if (offer := wallet.offers().get(service.name)) != service and offer in key.services:
            click.echo(f"{service.name} has moved; `hipwan-agent tokens allow {service.name}` follows it.")


def _local(moment: int) -> datetime:
    return datetime.fromtimestamp(moment).astimezone()
