"""The rules of the MAC and IP ACLs, with their counters."""

from typing import Any
from urllib.parse import urlencode

import click

from hipwan_cli._client import Client
from hipwan_cli._output import json_option, print_json

_HEADINGS = ("#", "HITS", "RECHECKS", "RULE")


@click.command()
@click.argument("network", required=False)
@json_option
def acl(network: str | None, as_json: bool) -> None:
    """Show the MAC and IP ACLs, and what each rule has matched.

    Hits are frames that entered from a LAN; rechecks are frames on their way out to one. Both are summed over
    the switches. An IP rule counts both directions of the connections that it matched. The default is
    every network.
    """
    query = "" if network is None else f"?{urlencode({'network': click.format_filename(network)})}"
    report = Client().call("GET", f"/acl{query}")
    if as_json:
        print_json(report)
        return
    paragraphs = ["\n".join([_title(each), *_table(each["rules"])]) for each in report["acls"]]
    if not paragraphs:
        paragraphs.append(f"Network {network} has no ACL." if network else "No network has an ACL.")
    if report["silent"]:
        paragraphs.append(f"Not counted, since they did not answer: {', '.join(report['silent'])}")
    click.echo("\n\n".join(paragraphs))


def _title(acl: dict[str, Any]) -> str:
    port = acl["port"]
    if port is None:
        return f"Network {acl['network']}{', IP ACL' if acl['kind'] == 'ip' else ''}"
    kind = f" (VLAN {port['vlan']})" if port["vlan"] else " (trunk)" if port["trunk"] else ""
    return f"Network {acl['network']}, port {port['switch']}/{port['interface']}{kind}"


def _table(rules: list[dict[str, Any]]) -> list[str]:
    rows = [
        _HEADINGS,
        *(
            (str(rule["number"] or "-"), str(rule["hits"]), str(rule["rechecks"]), rule["text"])
            for rule in rules
        ),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(["", *map(str.rjust, numbers, widths), text]) for *numbers, text in rows]
