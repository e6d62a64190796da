"""The `hipwan-lab bench` commands. Each imports its benchmark only when it runs."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource

from hipwan_lab._bench.keyings import KEYINGS
from hipwan_lab._layout import IP_VERSIONS
from hipwan_lab._terminal import (
    datapath_option,
    json_option,
    lab_folder,
    lab_name,
    narrator,
    prepare_to_build,
    report,
)

if TYPE_CHECKING:
    from hipwan_lab._bench.trial import Rig

_Command = TypeVar("_Command", bound=Callable[..., Any])


def _seconds(name: str, default: int, meaning: str, most: int = 86_400) -> Callable[[_Command], _Command]:
    return click.option(name, type=click.IntRange(1, most), default=default, show_default=True, help=meaning)


def _subset(flag: str, name: str, choices: Iterable[str], meaning: str) -> Callable[[_Command], _Command]:
    every = list(choices)
    words = f"{meaning} Repeat it for several; the default is all."
    return click.option(flag, name, type=click.Choice(every), multiple=True, default=every, help=words)


_keying_option = _subset("--keying", "keyings", KEYINGS, "Which switches have `keying: edge`.")


def _timing_options(command: _Command) -> _Command:
    settle = _seconds("--settle", 2, "Seconds for which all must be well before the next event.", 600)
    limit = _seconds("--limit", 20, "Seconds after which to give up on an event.", 600)
    return settle(limit(command))


def _race_options(command: _Command) -> _Command:
    seconds = _seconds("--seconds", 5, "Length of each run.", 600)
    runs = click.option(
        "--runs", type=click.IntRange(1, 100), default=3, show_default=True, help="Runs for each median."
    )
    return seconds(runs(command))


@click.group(invoke_without_command=True)
@datapath_option
@_race_options
@json_option
@click.pass_context
def bench(context: click.Context, datapath: str, seconds: int, runs: int, as_json: bool) -> None:
    """Measure in a lab of its own. With no command: one TCP stream, beside wireguard-go."""
    if context.invoked_subcommand:
        if any(context.get_parameter_source(name) is not ParameterSource.DEFAULT for name in context.params):
            raise click.UsageError(f'write the options after "{context.invoked_subcommand}"')
        return
    rig = _rig(datapath)
    from hipwan_lab._bench import throughput

    benchmark = throughput.bench(rig.folder, datapath, seconds, runs, rig.say)
    lines = [
        f"One TCP stream, host to host, {benchmark.datapath} back end; median of {runs} runs of {seconds} s:"
    ]
    lines += [f"  {result}" for result in benchmark.results]
    lines += [f"  {name:<14}skipped: {why}" for name, why in benchmark.skipped.items()]
    if benchmark.ratio is not None:
        lines.append(f"hipwan reaches {benchmark.ratio:.2f} times wireguard-go.")
    report(as_json, "\n".join(lines), **asdict(benchmark))


@bench.command()
@datapath_option
@_timing_options
@json_option
def failover(datapath: str, settle: int, limit: int, as_json: bool) -> None:
    """Interruptions and duplicates as hubs and paths fail and return."""
    rig = _rig(datapath)
    from hipwan_lab._bench import failover, trial

    result = failover.measure(rig, trial.Timing(settle, limit))
    report(as_json, str(result), **asdict(result))


@bench.command()
@datapath_option
@_timing_options
@json_option
def loops(datapath: str, settle: int, limit: int, as_json: bool) -> None:
    """Takeover in a redundancy group, a stray cable, and a host that moves."""
    rig = _rig(datapath)
    from hipwan_lab._bench import loops, trial

    result = loops.measure(rig, trial.Timing(settle, limit))
    report(as_json, str(result), **asdict(result))


@bench.command()
@datapath_option
@_timing_options
@json_option
def policy(datapath: str, settle: int, limit: int, as_json: bool) -> None:
    """How fast an ACL and a revocation take hold, and what other traffic loses."""
    rig = _rig(datapath)
    from hipwan_lab._bench import policy, trial

    result = policy.measure(rig, trial.Timing(settle, limit))
    report(as_json, str(result), **asdict(result))


@bench.command()
@datapath_option
@_seconds("--seconds", 60, "Length of the TCP stream.")
@_seconds("--flood-seconds", 20, "Length of each UDP flood.")
@_seconds("--rate-seconds", 10, "Length of each stream through the rate limit.")
@json_option
def load(datapath: str, seconds: int, flood_seconds: int, rate_seconds: int, as_json: bool) -> None:
    """False failovers under heavy traffic, and the accuracy of rate_limit."""
    rig = _rig(datapath)
    from hipwan_lab._bench import load

    result = load.measure(rig, seconds, flood_seconds, rate_seconds)
    report(as_json, str(result), **asdict(result))


@bench.command()
@datapath_option
@_seconds("--seconds", 300, "How long to count.")
@json_option
def idle(datapath: str, seconds: int, as_json: bool) -> None:
    """The traffic of an idle spoke on a metered link."""
    rig = _rig(datapath)
    from hipwan_lab._bench import idle

    result = idle.measure(rig, seconds)
    report(as_json, str(result), **asdict(result))


@bench.command()
@datapath_option
@_race_options
@_timing_options
@json_option
def routed(datapath: str, seconds: int, runs: int, settle: int, limit: int, as_json: bool) -> None:
    """L3 throughput beside L2, failover with no controller, and a scan of a /16."""
    rig = _rig(datapath)
    from hipwan_lab._bench import routed, trial

    result = routed.measure(rig, trial.Timing(settle, limit), seconds, runs)
    report(as_json, str(result), **asdict(result))


@bench.command()
@datapath_option
@_keying_option
@_subset("--controller", "states", ("on", "off", "cut"), "Running, killed, or silently cut off.")
@_subset("--event", "events", ("address", "uplink", "nat-ports", "nat-address"), "What changes.")
@click.option("--ip", type=click.Choice(list(IP_VERSIONS)), default="4", show_default=True, help="The WAN's.")
@_timing_options
@json_option
def roaming(datapath: str, settle: int, limit: int, as_json: bool, **cases: Any) -> None:
    """The gap in traffic as a spoke's address, uplink or NAT binding changes."""
    rig = _rig(datapath)
    from hipwan_lab._bench import roaming, trial

    result = roaming.measure(rig, trial.Timing(settle, limit), **cases)
    report(as_json, str(result), **asdict(result))


@bench.command()
@datapath_option
@_keying_option
@click.option(
    "--count",
    type=click.IntRange(0, 1000),
    default=20,
    show_default=True,
    help="Rekeys on demand; 0 for none.",
)
@click.option(
    "--seconds",
    type=click.IntRange(0, 3600),
    default=30,
    show_default=True,
    help="Length of each series of rekeys by time; 0 for none.",
)
@_timing_options
@json_option
def rekey(datapath: str, settle: int, limit: int, as_json: bool, **cases: Any) -> None:
    """Frames lost to rekeys on demand, and to rekeys by time without the controller."""
    if not (cases["count"] or cases["seconds"]):
        raise click.UsageError("nothing is left to measure; raise --count or --seconds")
    rig = _rig(datapath)
    from hipwan_lab._bench import rekey, trial

    result = rekey.measure(rig, trial.Timing(settle, limit), **cases)
    report(as_json, str(result), **asdict(result))


def _rig(datapath: str) -> "Rig":
    prepare_to_build()
    from hipwan_lab._bench.trial import Rig

    return Rig(lab_folder(f"{lab_name()[:26]}-bench"), datapath, narrator(to_stderr=True))
