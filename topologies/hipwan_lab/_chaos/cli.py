"""The `chaos` command."""

import json
import secrets
import tempfile
from dataclasses import asdict
from pathlib import Path

import click

from hipwan_lab._error import LabError
from hipwan_lab._terminal import datapath_option, json_option, lab_folder, narrator, prepare_to_build, report


@click.command()
@click.option(
    "--seed", type=click.IntRange(0), help="The same seed gives the same schedule.  [default: random]"
)
@click.option("--seconds", type=click.IntRange(1, 86400), default=600, show_default=True, help="How long.")
@click.option(
    "--patience",
    type=click.IntRange(1),
    default=120,
    show_default=True,
    help="Seconds that the network may take to recover from a round.",
)
@click.option(
    "--logs",
    type=click.Path(exists=True, file_okay=False, writable=True, path_type=Path),
    help="Where a run that fails makes its folder of logs.  [default: the temporary folder]",
)
@click.option("--dry-run", is_flag=True, help="Print the schedule, and build nothing.")
@datapath_option
@json_option
def chaos(
    *,
    seed: int | None,
    seconds: int,
    patience: int,
    logs: Path | None,
    dry_run: bool,
    datapath: str,
    as_json: bool,
) -> None:
    """Mix faults in a lab of its own, and check that the rules of the design hold.

    No cleartext is on the WAN, no frame loops, and the controller's going and returning cost no packet.
    """
    prepare_to_build()
    from hipwan_lab._bench.trial import Rig
    from hipwan_lab._building import require
    from hipwan_lab._chaos import account, clock, network
    from hipwan_lab._chaos.run import Outcome, Run
    from hipwan_lab._chaos.schedule import schedule

    seed = secrets.randbelow(10**6) if seed is None else seed
    rounds = schedule(seed, seconds)
    if dry_run:
        lines = [f"Seed {seed}", *(f"{each.at:7.1f} s  Round {each.number}: {each}" for each in rounds)]
        report(as_json, "\n".join(lines), seed=seed, seconds=seconds, schedule=list(map(asdict, rounds)))
        return

    say, outcome, error, kept = narrator(to_stderr=True), Outcome(), None, None
    rig = Rig(lab_folder(), datapath, say)
    require({"tcpdump": "tcpdump"})
    clock.library()
    say(f"Seed {seed}")
    with rig.lab(network.intent(spare=True), network.intent()) as lab:
        try:
            Run(lab, outcome, patience, say).play(rounds, seconds)
        except (LabError, OSError) as trouble:
            error = f"the run could not go on: {trouble}"
        except KeyboardInterrupt:
            error = "the run was interrupted"
        if error or outcome.violations:
            kept = Path(tempfile.mkdtemp(prefix=f"hipwan-chaos-{seed}-", dir=logs)).absolute()
            account.keep_logs(lab, kept)
    facts = {
        "seed": seed,
        "seconds": seconds,
        "logs": kept and str(kept),
        **account.facts(rounds, outcome, error),
    }
    report(as_json, account.text(rounds, outcome, error), **facts)
    if kept:
        (kept / "report.json").write_text(json.dumps(facts, indent=2))
        broken = ", ".join(dict.fromkeys(each.rule for _, each in outcome.violations))
        raise LabError(f"{error or f'rules were broken ({broken})'}; the logs are in {kept}")
