"""The options that several commands take, and their meaning in the library's types."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace
from ipaddress import AddressValueError
from pathlib import Path
from typing import Any

import click

from .._actions import HIP_PORT
from .._error import HipError
from .._hit import Hit, has_known_suite
from .._kem import has_ml_kem
from .._policy import Policy
from .._sockets import Address, resolve
from .._suites import DhGroup, EspCipher, PostQuantum
from .orchids import take_apart


class Seconds(click.FloatRange):
    def __init__(self, most: float | None = None) -> None:
        super().__init__(0, most, min_open=True)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        if math.isnan(seconds := float(super().convert(value, param, ctx))):
            self.fail(f"{value} is not a number of seconds.", param, ctx)
        return seconds


GROUPS = {group.label: group for group in DhGroup}
PATH = click.Path(path_type=Path, readable=False)
# Solving cannot be interrupted, and the hardest of these takes about a minute.
DIFFICULTY = click.IntRange(0, 24)
WORKERS = click.IntRange(1, 256)

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")
key = click.option("--key", required=True, type=PATH, metavar="FILE", help="This host's private key.")
raw = click.option("--raw", is_flag=True, help="Use IP protocol 139, not UDP. Needs root.")
verbose = click.option("--verbose", is_flag=True, help="Say on stderr why each packet is refused.")
peer_port = click.option(
    "--port", type=click.IntRange(1, 65535), help=f"The peer's UDP port.  [default: {HIP_PORT}]"
)
ciphers = click.option(
    "--cipher",
    "ciphers",
    multiple=True,
    type=click.Choice([each.value for each in EspCipher], case_sensitive=False),
    help="Allow this ESP cipher. Repeat it for more, the best first.  [default: all]",
)
groups = click.option(
    "--group",
    "groups",
    multiple=True,
    type=click.Choice(list(GROUPS), case_sensitive=False),
    help="Allow this Diffie-Hellman group. Repeat it for more, the best first.  [default: all]",
)
post_quantum = click.option(
    "--post-quantum",
    type=click.Choice([each.value for each in PostQuantum], case_sensitive=False),
    default=PostQuantum.OFF.value,
    show_default=True,
    help="Mix ML-KEM-768 into the keys, by an UPDATE after the base exchange.",
)


def parse_policy(ciphers: Sequence[str], groups: Sequence[str], post_quantum: str) -> Policy:
    """No command carries traffic, so its keys never wear out."""
    policy = Policy(post_quantum=PostQuantum(post_quantum), rekey_after=None)
    if policy.post_quantum is PostQuantum.REQUIRE and not has_ml_kem():
        raise HipError("this `cryptography` has no ML-KEM; upgrade it, or leave out --post-quantum require")
    if groups:
        policy = replace(policy, dh_groups=tuple(GROUPS[name] for name in dict.fromkeys(groups)))
    return policy.with_esp(map(EspCipher, ciphers)) if ciphers else policy


def parse_hit(text: str) -> Hit:
    with contextlib.suppress(AddressValueError):
        if has_known_suite(parsed := Hit(text)):
            return Hit(parsed.packed)
        if parts := take_apart(parsed):
            raise HipError(
                f"{parsed} is a {parts.kind} HIT of a kind that runs no exchanges here; "
                "the peer needs a key from `hipwan-hip keygen --type p384`, p256 or rsa"
            )
    raise HipError(f'"{text}" is not a HIT; `hipwan-hip hit KEYFILE` prints that of the peer\'s key')


def parse_address(name: str) -> Address:
    try:
        return resolve(name)
    except (OSError, UnicodeError):
        raise HipError(f'"{name}" is not an address or a known name; a port goes in --port') from None


def parse_port(port: int | None, raw: bool = False) -> int:
    if raw and port is not None:
        raise HipError("IP protocol 139 has no ports; leave out --port or --raw")
    return 0 if raw else HIP_PORT if port is None else port
