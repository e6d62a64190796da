"""`connect`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from .._actions import Endpoint
from .._driver import Driver
from .._policy import Policy
from . import key_files, options
from .binding import ANY, bind
from .caller import Caller
from .output import refusal_log, report


@click.command(context_settings={"show_default": True})
@options.key
@options.raw
@click.argument("peer", metavar="HIT")
@click.argument("address")
@options.peer_port
@click.option(
    "--timeout", type=options.Seconds(), default=10, metavar="SECONDS", help="Give up after this long."
)
@options.ciphers
@options.groups
@options.post_quantum
@click.option(
    "--max-puzzle",
    type=options.DIFFICULTY,
    default=Policy.max_puzzle_difficulty,
    metavar="BITS",
    help="Refuse a harder puzzle than this.",
)
@click.option("--rekey", is_flag=True, help="Replace the keys by an UPDATE before closing.")
@options.verbose
@options.as_json
def connect(
    *,
    key: Path,
    raw: bool,
    peer: str,
    address: str,
    port: int | None,
    timeout: float,
    ciphers: tuple[str, ...],
    groups: tuple[str, ...],
    post_quantum: str,
    max_puzzle: int,
    rekey: bool,
    verbose: bool,
    as_json: bool,
) -> None:
    """Run a base exchange with HIT at ADDRESS, print what was agreed, and close."""
    identity = key_files.load_identity(key)
    policy = replace(options.parse_policy(ciphers, groups, post_quantum), max_puzzle_difficulty=max_puzzle)
    peer_hit = options.parse_hit(peer)
    remote = Endpoint(options.parse_address(address), options.parse_port(port, raw))
    socket = bind(Endpoint(ANY[remote.address.version], 0), raw=raw)
    driver = Driver(identity, policy, [socket], refusal_log(verbose))
    caller = Caller(driver, peer_hit, remote, timeout, partial(report, as_json=as_json))
    caller.connect()
    if rekey:
        caller.rekey()
    caller.close()
