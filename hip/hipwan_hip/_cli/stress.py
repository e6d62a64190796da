"""`stress`."""

import click

from .._actions import Endpoint
from .._error import HipError
from .._identity import KeyType
from . import options
from .benchmark.figures import Figures, figures_of
from .benchmark.load import Target
from .benchmark.run import Plan, Subject, run, start_responder
from .benchmark.summary import summarise
from .output import show
from .processes import Children

_EXCHANGES, _I1S = 10_000, 1_000_000


@click.command(context_settings={"show_default": True})
@click.argument("peer", metavar="[HIT", required=False)
@click.argument("address", metavar="ADDRESS]", required=False)
@options.peer_port
@click.option(
    "--pid", type=click.IntRange(min=1), metavar="PID", help="Watch this process, which is HIT's responder."
)
@click.option("--i1-only", is_flag=True, help="Send only I1s, each from another HIT.")
@click.option(
    "--count",
    type=click.IntRange(1, 10_000_000),
    metavar="N",
    help=f"Stop after this many.  [default: {_EXCHANGES} exchanges, or {_I1S} I1s]",
)
@click.option(
    "--timeout", type=options.Seconds(3600), default=300, metavar="SECONDS", help="Stop after this long."
)
@click.option(
    "--concurrency", type=click.IntRange(1, 1000), default=32, metavar="N", help="Keep this many under way."
)
@click.option(
    "--rate",
    type=click.IntRange(1, 10_000_000),
    metavar="N",
    help="With --i1-only: send this many a second, answered or not.",
)
@click.option(
    "--type",
    "key_type",
    type=click.Choice([each.value for each in KeyType]),
    default=KeyType.P384.value,
    help="The kind of key of the initiators, and of a responder that this command starts.",
)
@click.option(
    "--group",
    type=click.Choice(list(options.GROUPS), case_sensitive=False),
    help="The Diffie-Hellman group.  [default: the responder's choice; p256 in one started with p256]",
)
@click.option(
    "--workers",
    type=options.WORKERS,
    metavar="N",
    help="Start the responder on this many cores.  [default: 1]",
)
@click.option(
    "--processes",
    type=options.WORKERS,
    metavar="N",
    help="Run the initiators on this many cores.  [default: as --workers]",
)
@click.option(
    "--keep-limits", is_flag=True, help="Start the responder with its R1 limit and adaptive puzzle."
)
@options.as_json
def stress(
    *,
    peer: str | None,
    address: str | None,
    port: int | None,
    pid: int | None,
    i1_only: bool,
    count: int | None,
    timeout: float,
    concurrency: int,
    rate: int | None,
    key_type: str,
    group: str | None,
    workers: int | None,
    processes: int | None,
    keep_limits: bool,
    as_json: bool,
) -> None:
    """Run many initiators against one responder, and measure it.

    The responder is your own, with HIT at ADDRESS, or else one that this command starts on loopback.
    """
    if rate and not i1_only:
        raise HipError("exchanges go as fast as they are answered; add --i1-only, or leave out --rate")
    if peer is None and (port or pid):
        raise HipError("--port and --pid are for a responder that you run; give its HIT and ADDRESS")
    if peer is not None and (workers or keep_limits):
        raise HipError(
            "--workers and --keep-limits set up a new responder; leave them out, or HIT and ADDRESS"
        )
    group = group or (key_type if key_type == KeyType.P256 and peer is None else None)
    policy = options.parse_policy((), [group] if group else (), "off")
    count = count or (_I1S if i1_only else _EXCHANGES)
    plan = Plan(
        i1_only=i1_only,
        count=count,
        seconds=timeout,
        concurrency=min(concurrency, count),
        processes=min(processes or workers or 1, concurrency, count),
        rate=rate,
        key_type=KeyType(key_type),
    )
    with Children() as children:
        if peer is None:
            subject = start_responder(children, plan.key_type, policy, workers or 1, keep_limits)
        else:
            subject = Subject(Target(options.parse_hit(peer), _endpoint(address, port), policy), pid)
        figures = figures_of(run(children, plan, subject))
    show(as_json, summarise(figures), figures)
    _require_success(figures)


def _endpoint(address: str | None, port: int | None) -> Endpoint:
    if address is None:
        raise HipError("a HIT does not say where its responder is; give ADDRESS after it")
    return Endpoint(options.parse_address(address), options.parse_port(port))


def _require_success(figures: Figures) -> None:
    remedy = "lower --concurrency or --rate, or see the responder's log"
    if failed := figures["failed"]:
        raise HipError(
            f"{failed} of {figures['started']} failed, as {next(iter(figures['failures']))}; {remedy}"
        )
    if not figures["succeeded"]:
        raise HipError("nothing was answered in time; raise --timeout")
    if (peer := figures["real_peer"])["failures"]:
        raise HipError(
            f"the real peer connected only {peer['succeeded']} of {peer['attempts']} times; {remedy}"
        )
