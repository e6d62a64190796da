"""Telling how a run went, and keeping what is needed to find out why."""

import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hipwan_lab._chaos.network import SWITCHES
from hipwan_lab._chaos.rules import WORDING
from hipwan_lab._chaos.run import Outcome
from hipwan_lab._chaos.schedule import Round
from hipwan_lab._chaos.tap import EVIDENCE
from hipwan_lab._error import LabError
from hipwan_lab._lab import Lab

# No key or password is in these.
_KEPT = ("*.log", "run/*.log", "run/status.json", EVIDENCE)


def keep_logs(lab: Lab, folder: Path) -> None:
    for node in lab.layout.nodes:
        for path in (path for pattern in _KEPT for path in lab.disk(node.name).glob(pattern)):
            (folder / node.name).mkdir(exist_ok=True)
            with suppress(FileNotFoundError):
                shutil.copy(path, folder / node.name)
    for switch in SWITCHES:
        with suppress(LabError, OSError):
            flows = lab.run(switch, ["ovs-ofctl", "--timeout=5", "-OOpenFlow14", "dump-flows", "hipwan0"])
            (folder / switch / "flows.txt").write_text(flows)


def facts(rounds: Sequence[Round], outcome: Outcome, error: str | None) -> dict[str, Any]:
    return {
        "passed": not (error or outcome.violations),
        "error": error,
        "violations": [{"round": number, **asdict(each)} for number, each in outcome.violations],
        "checked": outcome.checked,
        "played": [{"round": r.number, "began": r.began, "seconds": r.seconds} for r in outcome.rounds],
        "schedule": [asdict(each) for each in rounds],
    }


def text(rounds: Sequence[Round], outcome: Outcome, error: str | None) -> str:
    lines = [f"Played {len(outcome.rounds)} of {len(rounds)} rounds."]
    # The last round of a run that was cut short has not been judged.
    unbroken = "unsure" if error else "kept"
    for rule, wording in WORDING.items():
        found = [(number, each) for number, each in outcome.violations if each.rule is rule]
        lines.append(f"{'BROKEN' if found else unbroken:<8}{wording}")
        for number in dict.fromkeys(number for number, _ in found):
            lines.append(f"          Round {number}: {rounds[number - 1]}")
            lines += [f"            {each.account}" for at, each in found if at == number]
    counts = ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in outcome.checked.items())
    return "\n".join([*lines, f"Counted: {counts or 'nothing'}."])
