"""The command `hipwan-lab bench tokens`. It imports its benchmark only when it runs."""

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


@click.command()
@datapath_option
@click.option(
    "--connections", type=click.IntRange(10, 10_000), default=500, show_default=True, help="Of each kind."
)
@click.option(
    "--seconds", type=click.IntRange(1, 600), default=3, show_default=True, help="Length of each TCP run."
)
@click.option(
    "--runs", type=click.IntRange(1, 100), default=5, show_default=True, help="Runs for each median."
)
@json_option
def tokens(datapath: str, connections: int, seconds: int, runs: int, as_json: bool) -> None:
    """What a flow token costs a first packet and a TCP stream, beside no protection and a tunnel."""
    prepare_to_build()
    from hipwan_lab._bench.admitting import measure
    from hipwan_lab._bench.trial import Rig

    rig = Rig(lab_folder(f"{lab_name()[:26]}-bench"), datapath, narrator(to_stderr=True))
    result = measure(rig, connections, seconds, runs)
    report(as_json, str(result), **asdict(result))
