"""The command `hipwan-lab bench crashes`. It imports its benchmark only when it runs."""

from dataclasses import asdict

import click

from hipwan_lab._terminal import (
    datapath_option,
    json_option,
    lab_folder,
    lab_name,
    narrator,
    prepare_to_build,
    report,
)

_PROGRAMS = ("agent", "ovs-vswitchd", "ovsdb-server", "engine")


@click.command()
@datapath_option
@click.option(
    "--program",
    "programs",
    type=click.Choice(_PROGRAMS),
    multiple=True,
    default=_PROGRAMS,
    help="What to kill. Repeat it for several; the default is all.",
)
@click.option(
    "--runs", type=click.IntRange(1, 100), default=1, show_default=True, help="Kills for each worst case."
)
@click.option(
    "--settle",
    type=click.IntRange(1, 600),
    default=2,
    show_default=True,
    help="Seconds for which all must be well before the next event.",
)
@click.option(
    "--limit",
    type=click.IntRange(1, 600),
    default=20,
    show_default=True,
    help="Seconds after which to give up on an event.",
)
@json_option
def crashes(
    datapath: str, programs: tuple[str, ...], runs: int, settle: int, limit: int, as_json: bool
) -> None:
    """Interruptions as a switch's agent, Open vSwitch and engine are killed."""
    prepare_to_build()
    from hipwan_lab._bench.killing import measure
    from hipwan_lab._bench.trial import Rig, Timing

    rig = Rig(lab_folder(f"{lab_name()[:26]}-bench"), datapath, narrator(to_stderr=True))
    result = measure(rig, Timing(settle, limit), tuple(dict.fromkeys(programs)), runs)
    report(as_json, str(result), **asdict(result))
