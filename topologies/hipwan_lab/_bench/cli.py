"""The `hipwan-lab bench` commands. Each imports its benchmark only when it runs."""

import tempfile
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource

from hipwan_lab._bench.crashes import crashes
from hipwan_lab._bench.keyings import KEYINGS
from hipwan_lab._bench.speed.machine import refuse_emulation
from hipwan_lab._bench.speed.selection import (
    DEFAULT_PAIRS,
    MEASURES,
    NO_PEER,
    PAIRS,
    PEERS,
    PROTOCOLS,
    SIZES,
    select,
)
from hipwan_lab._bench.standby import standby
from hipwan_lab._bench.tokens import tokens
from hipwan_lab._error import LabError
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


def _race_options(default_seconds: int) -> Callable[[_Command], _Command]:
    seconds = _seconds("--seconds", default_seconds, "Length of each TCP run.", 600)
    runs = click.option(
        "--runs", type=click.IntRange(1, 100), default=3, show_default=True, help="Runs for each median."
    )
    return lambda command: seconds(runs(command))


class _Bench(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            # Without its context it is shown as one line.
            raise click.UsageError(error.format_message()) from error


@click.group(cls=_Bench, invoke_without_command=True)
@_subset("--measure", "measures", MEASURES, "What to measure.")
@_subset("--protocol", "protocols", PROTOCOLS, "Leave out the measures that load with the other one.")
@click.option(
    "--peer",
    "peers",
    type=click.Choice([*PEERS, NO_PEER]),
    multiple=True,
    default=PEERS,
    help="Whom to compare with. Repeat it for several; the default is all.",
)
@click.option(
    "--pair",
    "pairs",
    type=click.Choice(list(PAIRS)),
    multiple=True,
    default=DEFAULT_PAIRS,
    show_default=True,
    help="The sites of hipwan's sender and receiver; spoke-spoke is through the hub. Repeat it for several.",
)
@click.option(
    "--size",
    "sizes",
    type=click.IntRange(64, 1500),
    multiple=True,
    default=SIZES,
    show_default=True,
    help="Bytes in each IP packet of the udp measure. Repeat it for several.",
)
@_race_options(3)
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="hipwan-bench",
    show_default=True,
    metavar="NAME",
    help="Write NAME.json and the chart NAME.svg.",
)
@datapath_option
@json_option
@click.pass_context
def bench(context: click.Context, /, output: Path, datapath: str, as_json: bool, **choices: Any) -> None:
    """Measure in a lab of its own. With no command: hipwan's speed beside other overlays, in ten minutes.

    \b
    One TCP stream beside wireguard-go, in under a minute:
      hipwan-lab bench --measure tcp --peer wireguard-go --pair spoke-hub
    """
    if context.invoked_subcommand:
        if any(context.get_parameter_source(name) is not ParameterSource.DEFAULT for name in context.params):
            raise click.UsageError(f'write the options after "{context.invoked_subcommand}"')
        return
    selection = select(**choices)
    try:
        tempfile.TemporaryFile(dir=output.parent).close()
    except OSError:
        raise LabError(f"cannot write in {output.parent.absolute()}; choose another --output") from None
    refuse_emulation()
    rig = _rig(datapath)
    from hipwan_lab._bench.speed import programme, publishing, text

    outcome = programme.measure(rig, selection)
    report(as_json, text.render(outcome), **publishing.document(outcome))
    rig.say(f"Wrote {' and '.join(map(str, publishing.write(outcome, output)))}")
    if outcome.failed:
        raise LabError("; ".join(f"{name} failed: {why}" for name, why in outcome.failed.items()))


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
@_race_options(5)
@_timing_options
@json_option
def routed(datapath: str, seconds: int, runs: int, settle: int, limit: int, as_json: bool) -> None:
    """L3 throughput beside L2, failover with no controller, and a scan of a /16."""
    refuse_emulation()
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


@bench.command()
@click.option(
    "--switches", type=click.IntRange(2, 8000), default=1000, show_default=True, help="With the hubs."
)
@click.option("--hubs", type=click.IntRange(1, 100), help="[default: 10, or half of the switches if fewer]")
@click.option(
    "--kind", type=click.Choice(["l2", "l3"]), default="l2", show_default=True, help="Of the one network."
)
@_seconds("--seconds", 30, "Length of the idle period.", 3600)
@_seconds("--limit", 600, "Seconds after which to give up on an event.", 3600)
@json_option
def control(switches: int, hubs: int | None, kind: str, seconds: int, limit: int, as_json: bool) -> None:
    """The real controller with a fleet of simulated switches. It needs no root."""
    if hubs and hubs >= switches:
        raise click.UsageError("that leaves no spoke; lower --hubs, or raise --switches")
    prepare_to_build()
    from hipwan_lab._bench.control import network, programme

    fleet = network.Network(switches, hubs or min(10, switches // 2), routed=kind == "l3")
    result = programme.measure(fleet, idle_seconds=seconds, limit=limit, say=narrator(to_stderr=True))
    report(as_json, str(result), **asdict(result))


bench.add_command(crashes)
bench.add_command(standby)
bench.add_command(tokens)


def _rig(datapath: str) -> "Rig":
    prepare_to_build()
    from hipwan_lab._bench.trial import Rig

    return Rig(lab_folder(f"{lab_name()[:26]}-bench"), datapath, narrator(to_stderr=True))
