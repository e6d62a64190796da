"""A run's results as JSON, and the files that it leaves."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from hipwan_lab._bench.speed import chart
from hipwan_lab._bench.speed.figures import TCP, Figure, Outcome
from hipwan_lab._bench.speed.selection import PAIRS
from hipwan_lab._bench.speed.targets import judge


def document(outcome: Outcome) -> dict[str, Any]:
    ratio = outcome.ratio(TCP, PAIRS["spoke-hub"], "wireguard-go")
    return {
        "datapath": outcome.datapath,
        "results": [
            {"name": name, "runs_mbit_s": list(map(round, each.runs)), "median_mbit_s": round(each.median)}
            for name, each in outcome.figures.get(TCP, {}).items()
        ],
        "ratio": ratio and round(ratio, 2),
        "skipped": outcome.skipped,
        "failed": outcome.failed,
        "notes": outcome.notes,
        "targets": [
            asdict(each)
            | {"value": each.value and round(each.value, 3), "met": each.met, "aim_met": each.aim_met}
            for each in judge(outcome)
        ],
        "figures": {
            metric.key: {
                "title": metric.title,
                "unit": metric.unit,
                "rows": {name: _row(figure) for name, figure in rows.items()},
            }
            for metric, rows in outcome.figures.items()
        },
        "options": asdict(outcome.selection),
        "machine": asdict(outcome.machine),
        "versions": outcome.versions,
        "settings": outcome.settings,
    }


def write(outcome: Outcome, name: Path) -> tuple[Path, Path]:
    stem = name.stem if name.suffix in (".json", ".svg") else name.name
    data, picture = name.with_name(f"{stem}.json"), name.with_name(f"{stem}.svg")
    data.write_text(json.dumps(document(outcome), indent=2) + "\n")
    picture.write_text(chart.draw(outcome))
    return data, picture


def _row(figure: Figure) -> dict[str, Any]:
    return {
        "median": round(figure.median, 3),
        "min": min(figure.runs),
        "max": max(figure.runs),
        **asdict(figure),
    }
