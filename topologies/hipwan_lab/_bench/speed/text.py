"""A run's results, for the terminal."""

from collections.abc import Sequence

from hipwan_lab._bench.speed.figures import Figure, Metric, Outcome, number
from hipwan_lab._bench.speed.targets import Target, judge


def render(outcome: Outcome) -> str:
    # Metrics with one title are one measurement in two units.
    by_title: dict[str, list[Metric]] = {}
    for metric in outcome.figures:
        by_title.setdefault(metric.title, []).append(metric)
    parts = [heading(outcome), *(_section(outcome, metrics) for metrics in by_title.values())]
    remarks = [f"Skipped {name}: {why}" for name, why in outcome.skipped.items()]
    remarks += [f"Failed {name}: {why}" for name, why in outcome.failed.items()]
    parts.append("\n".join([*remarks, *outcome.notes]))
    parts.append(_table([("Target", "Measured", "Must", "Aim", ""), *map(_verdict, judge(outcome))], "<>>><"))
    return "\n\n".join(filter(None, parts))


def heading(outcome: Outcome) -> str:
    machine, runs = outcome.machine, outcome.selection.runs
    return (
        f"Host to host, {outcome.datapath} back end, on {machine.cores} cores of {machine.processor}. "
        f"Median and range of {runs} run{'s' * (runs > 1)}."
    )


def _section(outcome: Outcome, metrics: Sequence[Metric]) -> str:
    rows = [
        (f"  {name}", *(cell for each in metrics for cell in _cells(outcome.figures[each][name], each.unit)))
        for name in outcome.figures[metrics[0]]
    ]
    return f"{metrics[0].title}\n{_table(rows, '<' + '><' * len(metrics))}"


def _cells(figure: Figure, unit: str) -> tuple[str, str]:
    return f"{number(figure.median)} {unit}", f"({figure.spread})" if len(figure.runs) > 1 else ""


def _verdict(target: Target) -> tuple[str, ...]:
    unit = target.unit if target.unit == "x" else f" {target.unit}"
    side = "<=" if target.at_most else ">="
    bounds = ("" if bound is None else f"{side} {bound:g}{unit}" for bound in (target.must, target.aim))
    if target.value is None:
        return target.name, "-", *bounds, "not measured"
    verdict = "met, and the aim" if target.aim_met else "met" if target.met else "MISSED"
    return target.name, f"{number(target.value)}{unit}", *bounds, verdict


def _table(rows: Sequence[Sequence[str]], alignments: str) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, alignments, widths, strict=True)
        ).rstrip()
        for row in rows
    )
