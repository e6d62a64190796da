"""The commands for flow tokens: signing in, client keys, and the protected services."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hipwan_cli._asking import ask
from hipwan_cli._client import Client, item_path
from hipwan_cli._listing import fetch_list, local_time, print_table
from hipwan_cli._output import CommandError, confirm, json_option, print_json, printable, yes_option

if TYPE_CHECKING:
    from hipwan_channel import Service

_DOMAIN = re.compile(r"(?:[A-Za-z0-9_](?:[A-Za-z0-9_-]{0,61}[A-Za-z0-9])?\.){1,120}")
_LONGEST_STRING = 255


@click.command()
@click.argument("user")
@click.option(
    "--service", "names", multiple=True, metavar="NAME", help="Send tokens to it. Repeat it for several."
)
@click.option("--all", "everything", is_flag=True, help="Send tokens to every service that is open to you.")
@click.option("--expires", metavar="TIME", help="Such as 2h.  [default and most: key_lifetime]")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, readable=False, allow_dash=True, path_type=Path),
    default="hipwan-key.json",
    show_default=True,
    help="Where the key goes; - for standard output.",
)
@json_option
def login(
    user: str, names: tuple[str, ...], everything: bool, expires: str | None, output: Path, as_json: bool
) -> None:
    """Sign in as USER, and get a client key for `hipwan-agent tokens install`.

    It needs HIPWAN_URL and HIPWAN_CA, but no HIPWAN_TOKEN. On a terminal it asks for the password, any code,
    and which services are to get tokens. Otherwise password and code are lines of standard input.
    """
    from hipwan_channel import ClientKey, decode, encode

    is_piped = str(output) == "-"
    if not (is_piped or (os.access(output.parent, os.W_OK) and (output.is_file() or not output.exists()))):
        raise CommandError(f"cannot write {output}; give --output a file in a folder of yours, or -")
    client = Client(anonymous=True)
    order = {"name": user, "password": ask("Password"), **({"expires": expires} if expires else {})}
    if (answer := client.send("POST", "/login", **order))["code_needed"]:
        answer = client.send("POST", "/login", **order, code=ask("Code"))
    key = decode(ClientKey, json.dumps(answer["key"]).encode())
    try:
        key = replace(key, chosen=_choose(key.services, names, everything=everything))
        if is_piped:
            click.echo(encode(key))
        else:
            _write_privately(output, encode(key))
    except (CommandError, click.Abort):
        click.echo(f"Key {answer['id']} is listed as yours, but was not saved, so nobody has it.", err=True)
        raise
    chosen = key.chosen or ()
    if as_json and not is_piped:
        services = [{"name": s.name, "reach": s.reach, "chosen": s.name in chosen} for s in key.services]
        print_json(
            {
                "id": answer["id"],
                "expires_at": answer["expires_at"],
                "file": str(output),
                "services": services,
            }
        )
        return
    lines = [f"Key {answer['id']} lasts until {local_time(answer['expires_at'])}."]
    lines += (f"{'Chosen' if s.name in chosen else 'Not chosen'}: {s.name}, {s.reach}" for s in key.services)
    if key.chosen is None:
        lines.append("Without --service or --all, your switch keeps its last choice.")
    if not is_piped:
        lines.append(
            f"On your router or laptop, run `hipwan-agent tokens install {output}`, and delete the file."
        )
    click.echo("\n".join(map(printable, lines)), err=is_piped)


@click.group("client-key")
def client_key() -> None:
    """List and revoke the keys that `hipwan login` has given out."""


@client_key.command("list")
@click.option("--user", metavar="NAME", help="Only this user's.")
@json_option
def list_keys(user: str | None, as_json: bool) -> None:
    """List your client keys, or as an admin everyone's."""
    keys = fetch_list("/client-keys", {"user": user})
    if as_json:
        print_json(keys)
        return
    rows = [
        (k["id"], k["user"], k["state"], local_time(k["created_at"]), local_time(k["expires_at"]))
        for k in keys["items"]
    ]
    print_table(("ID", "USER", "STATE", "ISSUED", "EXPIRES"), rows)


@client_key.command()
@click.argument("key_id", metavar="[ID]", required=False)
@click.option("--user", metavar="NAME", help="All of this user's keys, in place of one.")
@click.option("--all", "everything", is_flag=True, help="Every user's, and the secret behind them.")
@yes_option
@json_option
def revoke(key_id: str | None, user: str | None, everything: bool, yes: bool, as_json: bool) -> None:
    """Revoke a client key, and end the connections that it has opened."""
    if (key_id is not None) + (user is not None) + everything != 1:
        raise CommandError(
            "give one of a key's ID, --user and --all; `hipwan client-key list` shows the keys"
        )
    client = Client()
    if key_id is not None:
        revoked = client.call("DELETE", item_path("/client-keys", key_id))
    elif user is not None:
        revoked = client.call("DELETE", f"{item_path('/users', user)}/client-keys")
    else:
        confirm("Cut every remote user off until they sign in again?", yes, otherwise="no key was revoked")
        revoked = client.call("POST", "/revoke-client-keys")
    if as_json:
        print_json(revoked)
    else:
        lines = [f"Revoked key {key['id']} of {key['user']}." for key in revoked["keys"]]
        click.echo("\n".join(lines) or "No listed key was left to revoke.")
    for warning in revoked["warnings"]:
        click.echo(f"hipwan: warning: {printable(warning)}", err=True)


@click.command()
@click.option("--dns", "domain", metavar="DOMAIN", help="Print the TXT records that announce them in DOMAIN.")
@json_option
def services(domain: str | None, as_json: bool) -> None:
    """List the services that flow tokens protect."""
    from hipwan_channel import RECORD_LABEL

    if domain is not None and not _DOMAIN.fullmatch(domain := f"{domain.removesuffix('.')}."):
        raise CommandError(f"{json.dumps(domain)} cannot be a domain; write one such as example.net")
    found = fetch_list("/services")
    if as_json:
        print_json(found)
    elif domain:
        for service in found["items"]:
            click.echo(
                f"{RECORD_LABEL}.{domain.removeprefix(f'{RECORD_LABEL}.')} IN TXT {_as_strings(service)}"
            )
    else:
        rows = [
            (s["name"], s["gateway"], s["reach"], ", ".join(s["users"]) or "nobody") for s in found["items"]
        ]
        print_table(("NAME", "GATEWAY", "COVERS", "USERS"), rows)


COMMANDS = (login, client_key, services)


def _choose(
    offered: Sequence["Service"], names: Sequence[str], *, everything: bool
) -> tuple[str, ...] | None:
    known = tuple(service.name for service in offered)
    if unknown := [name for name in names if name not in known]:
        raise CommandError(
            f"no service {json.dumps(unknown[0])} is open to you; choose among {', '.join(known)}"
        )
    if everything:
        return known
    if names or not (sys.stdin and sys.stdin.isatty()):
        return tuple(dict.fromkeys(names)) or None
    return tuple(s.name for s in offered if click.confirm(f"Send tokens to {s.name}, {s.reach}?", err=True))


def _write_privately(file: Path, data: bytes) -> None:
    """A file that is already there may be readable by others, so it is replaced and not written to."""
    try:
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, "key")
            draft.touch(0o600)
            draft.write_bytes(data)
            draft.replace(file)
    except OSError as error:
        raise CommandError(f"cannot write {file}: {error.strerror}; give --output another file") from error


def _as_strings(service: Any) -> str:
    text = printable(service["record"])
    return " ".join(f'"{text[at : at + _LONGEST_STRING]}"' for at in range(0, len(text), _LONGEST_STRING))
