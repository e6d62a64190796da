"""`listen`."""

import contextlib
import math
import signal
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from .._actions import HIP_PORT
from .._error import HipError
from .._policy import Policy
from . import key_files, options
from .binding import bind_workers
from .listener import ASSOCIATIONS_KEPT, Listener
from .output import place, refusal_log, report, show
from .processes import Children, ended

_POSITIVE = click.IntRange(min=1)


@click.command(context_settings={"show_default": True})
@options.key
@options.raw
@click.option("--address", help="Listen on this address only.  [default: all, IPv4 and IPv6]")
@click.option("--port", type=click.IntRange(0, 65535), help=f"0 picks a free one.  [default: {HIP_PORT}]")
@click.option("--timeout", type=options.Seconds(), metavar="SECONDS", help="Stop after this long.")
@click.option("--workers", type=options.WORKERS, default=1, metavar="N", help="Use this many cores.")
@options.ciphers
@options.groups
@options.post_quantum
@click.option(
    "--puzzle",
    type=options.DIFFICULTY,
    default=Policy.puzzle_difficulty,
    metavar="BITS",
    help="The puzzle's difficulty at rest.",
)
@click.option(
    "--busy-puzzle",
    type=options.DIFFICULTY,
    metavar="BITS",
    help=f"The hardest that load makes it.  [default: {Policy.busy_puzzle_difficulty}, or --puzzle if more]",
)
@click.option(
    "--busy-rate",
    type=_POSITIVE,
    default=Policy.busy_rate,
    metavar="N",
    help="Each second with more I2s than this at a worker adds a bit to the puzzle.",
)
@click.option(
    "--r1-rate",
    type=_POSITIVE,
    default=Policy.r1_rate,
    metavar="N",
    help="The most R1s sent to one address in a second.",
)
@click.option(
    "--associations",
    type=_POSITIVE,
    default=ASSOCIATIONS_KEPT,
    metavar="N",
    help="A worker remembers this many peers, and then forgets the oldest.",
)
@click.option("--quiet", is_flag=True, help="Print only where it listens.")
@options.verbose
@options.as_json
def listen(
    *,
    key: Path,
    raw: bool,
    address: str | None,
    port: int | None,
    timeout: float | None,
    workers: int,
    ciphers: tuple[str, ...],
    groups: tuple[str, ...],
    post_quantum: str,
    puzzle: int,
    busy_puzzle: int | None,
    busy_rate: int,
    r1_rate: int,
    associations: int,
    quiet: bool,
    verbose: bool,
    as_json: bool,
) -> None:
    """Answer base exchanges from anyone, and print each, until interrupted."""
    identity = key_files.load_identity(key)
    policy = replace(
        options.parse_policy(ciphers, groups, post_quantum),
        puzzle_difficulty=puzzle,
        busy_puzzle_difficulty=_hardest(puzzle, busy_puzzle),
        busy_rate=busy_rate,
        r1_rate=r1_rate,
    )
    on_event = None if quiet else partial(report, as_json=as_json)
    listener = Listener(identity, policy, associations, on_event, refusal_log(verbose))
    local = None if address is None else options.parse_address(address)
    sockets = bind_workers(local, options.parse_port(port, raw), raw, workers)
    places = " and ".join(str(each.local) for each in sockets[0])
    end = time.monotonic() + (timeout or math.inf)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), Children() as children:
        show(
            as_json,
            f"{identity.hit} listens on {places} ({'IP protocol 139' if raw else 'UDP'})",
            {
                "event": "listening",
                "hit": str(identity.hit),
                **place(sockets[0][0].local),
                "workers": workers,
            },
        )
        if workers == 1:
            listener.serve(sockets[0], end)
        else:
            # The first to end, for the time or for a fault, takes the others with it.
            ended(listener.start_workers(children, sockets, end), None)[0].result()


def _hardest(puzzle: int, busy_puzzle: int | None) -> int:
    if busy_puzzle is None:
        return max(puzzle, Policy.busy_puzzle_difficulty)
    if busy_puzzle < puzzle:
        raise HipError(
            f"load cannot make the puzzle easier than {puzzle}; raise --busy-puzzle or lower --puzzle"
        )
    return busy_puzzle
