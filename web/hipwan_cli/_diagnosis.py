"""The commands for looking into switches."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode

import click

from hipwan_cli import _diagnosis_text as text
from hipwan_cli._client import Client, switch_path
from hipwan_cli._output import CommandError, json_option, print_json, printable

_PAGE = 1000


@click.command()
@click.option("--src", required=True, metavar="ADDR", help="The sender's MAC or IP address.")
@click.option("--dst", required=True, metavar="ADDR", help="The receiver's MAC or IP address.")
@click.option("--network", metavar="NAME", help="The sender's network, if it is in several.")
@click.option("--from", "switch", metavar="SWITCH", help="Where the frame enters, if not where --src is.")
@click.option("--interface", metavar="NAME", help="The port by which it enters.")
@click.option("--vlan", type=int, help="Its tag as it enters.")
@click.option("--src-mac", metavar="MAC", help="The sender's MAC, beside an IP address.")
@click.option("--dst-mac", metavar="MAC", help="The receiver's MAC, or a router's, beside an IP address.")
@click.option(
    "--protocol", metavar="NAME", help="icmp, tcp, udp or a number. Default: tcp with --port, else icmp."
)
@click.option("--port", type=int, help="The destination port.")
@click.option("--size", type=int, help="The bytes of the IP packet, to see whether it fits the tunnels.")
@click.option("--verbose", "-v", is_flag=True, help="Show every flow that it matches.")
@json_option
def trace(as_json: bool, verbose: bool, **query: str | int | None) -> None:
    """Follow one frame through the switches, and say what becomes of it.

    The frame is not sent. The exit status is 0 if the switches could tell, even if they drop it.
    """
    result = _get("/trace", **query)
    if not as_json:
        _print(text.trace(result, verbose=verbose))
    if result["outcome"] == "unknown":
        raise CommandError(printable(result["sentence"]), result)
    if as_json:
        print_json(result)
    else:
        _print([result["sentence"]])


@click.command()
@click.argument("address", metavar="MAC-OR-IP")
@click.option("--network", metavar="NAME", help="Look in this network only.")
@json_option
def find(address: str, network: str | None, as_json: bool) -> None:
    """Find the switch and port of a host.

    For an IP address, the switches of L2 networks ask on their LANs, by ARP or neighbour discovery.
    """
    found = _get("/find", address=address, network=network)
    silent = [f"{each['switch']} did not answer: {each['cause']}" for each in found["silent"]]
    if not found["places"]:
        remedy = "; ".join(silent[:5]) or "have the host send something, and check that no ACL denies it"
        raise CommandError(printable(f"no switch has seen {found['address']}; {remedy}"), found)
    if as_json:
        print_json(found)
    else:
        _print([*text.places(found["places"]), *silent])


@click.command()
@click.argument("switch")
@click.option("--hosts", is_flag=True, help="List the hosts that it has learned instead.")
@click.option("--flows", is_flag=True, help="List its flows instead, each with its rule.")
@click.option("--table", type=int, help="List the flows of this table only.")
@json_option
def show(switch: str, hosts: bool, flows: bool, table: int | None, as_json: bool) -> None:
    """Show a switch's tunnels, ports and checks, as it sees them now."""
    path, flows = switch_path(switch), flows or table is not None
    if hosts and flows:
        raise CommandError("--hosts cannot go with --flows or --table; choose one list")
    if hosts or flows:
        result = {"items": _every(f"{path}/{'hosts' if hosts else 'flows'}", table=table)}
        lines = (text.hosts if hosts else text.flows)(result["items"])
    else:
        lines = text.state(result := _get(f"{path}/state"))
    if as_json:
        print_json(result)
    else:
        _print(lines)


@click.command()
@click.argument("switch")
@json_option
def rekey(switch: str, as_json: bool) -> None:
    """Give each tunnel of a switch new keys. No packet is lost."""
    result = Client().call("POST", f"{switch_path(switch)}/rekey")
    if failed := result["failed"]:
        causes = "; ".join(f"{each['peer']} ({each['cause']})" for each in failed[:5])
        message = (
            f"{len(failed)} of {switch}'s tunnels have no new keys: {causes}; see `hipwan show {switch}`"
        )
        raise CommandError(printable(message), result)
    if as_json:
        print_json(result)
    elif result["rekeyed"]:
        _print([f"{switch} has new keys with {', '.join(result['rekeyed'])}."])
    else:
        _print([f"{switch} has no tunnels."])


def _get(path: str, **query: str | int | None) -> Any:
    given = {key: click.format_filename(str(value)) for key, value in query.items() if value is not None}
    return Client().call("GET", f"{path}?{urlencode(given)}")


def _every(path: str, **query: int | None) -> list[Any]:
    first = _get(path, limit=_PAGE, **query)
    rest = (_get(path, limit=_PAGE, offset=offset, **query) for offset in range(_PAGE, first["total"], _PAGE))
    return [item for page in (first, *rest) for item in page["items"]]


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        click.echo(printable(line))


COMMANDS: list[click.Command] = [trace, find, show, rekey]
