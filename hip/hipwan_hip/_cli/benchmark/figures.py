"""The figures of a run, in the shape of its JSON."""

import math
from collections.abc import Sequence
from typing import Any

from ..._policy import Policy
from ..output import place
from .run import Outcome, Sample

Figures = dict[str, Any]

_PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "max": 100}
_STEPS = 10
_MEBIBYTE = 1 << 20


def figures_of(outcome: Outcome) -> Figures:
    plan, subject, tally, visits = outcome.plan, outcome.subject, outcome.tally, outcome.visits
    seconds, failed = tally.ended - tally.began, tally.failures.total()
    responder = _responder(outcome)
    return {
        "mode": "i1s" if plan.i1_only else "exchanges",
        "hit": str(subject.target.hit),
        **place(subject.target.endpoint),
        "identity": outcome.agreed.identity.type.value,
        "initiator_identity": plan.key_type.value,
        "dh_group": outcome.agreed.dh_group.name,
        "count": plan.count,
        "concurrency": plan.concurrency,
        "started": tally.started,
        "succeeded": tally.succeeded,
        "failed": failed,
        "failures": dict(tally.failures.most_common(_STEPS)),
        "retransmissions": tally.retransmissions,
        "timed_out": (tally.started if plan.i1_only else tally.succeeded + failed) < plan.count,
        "seconds": round(seconds, 3),
        "per_second": _ratio(tally.succeeded, seconds, 1),
        "latency_ms": percentiles(tally.latencies),
        "puzzle_difficulties": sorted(tally.difficulties),
        "initiator_cpu_seconds": round(tally.cpu_seconds, 2),
        "responder": responder,
        "ceiling": _ceiling(outcome, responder),
        "real_peer": {
            "attempts": len(visits.latencies) + len(visits.failures),
            "succeeded": len(visits.latencies),
            "failures": list(dict.fromkeys(visits.failures)),
            "latency_ms": percentiles(visits.latencies),
        },
        "notes": _notes(outcome),
    }


def percentiles(seconds: Sequence[float]) -> dict[str, float] | None:
    """By nearest rank, in milliseconds."""
    if not (ordered := sorted(seconds)):
        return None
    return {
        name: round(1000 * ordered[math.ceil(len(ordered) * percent / 100) - 1], 2)
        for name, percent in _PERCENTILES.items()
    }


def _responder(outcome: Outcome) -> Figures | None:
    if not (samples := outcome.samples):
        return None
    first, last = samples[0], samples[-1]
    cpu_seconds = last.usage.cpu_seconds - first.usage.cpu_seconds
    steps = [
        next(each for each in samples if each.done * _STEPS >= last.done * step) for step in range(_STEPS)
    ]
    return {
        "workers": outcome.workers,
        "cpu_seconds": round(cpu_seconds, 2),
        "per_cpu_second": _ratio(outcome.tally.succeeded, cpu_seconds, 1),
        "rss_mib": {
            "start": _rss(first),
            "half": _rss(steps[_STEPS // 2]),
            "end": _rss(last),
            "peak": max(map(_rss, samples)),
        },
        "samples": [
            {
                "seconds": round(each.at - first.at, 2),
                "done": each.done,
                "cpu_seconds": round(each.usage.cpu_seconds - first.usage.cpu_seconds, 2),
                "rss_mib": _rss(each),
            }
            for each in dict.fromkeys([*steps, last])
        ],
    }


def _ceiling(outcome: Outcome, responder: Figures | None) -> Figures | None:
    if not (ceiling := outcome.ceiling):
        return None
    # Nothing is known of the cores of a responder that is not watched.
    tally, responder = outcome.tally, responder or {"workers": 0, "cpu_seconds": 0}
    spent = tally.succeeded / ceiling.per_second
    return {
        **{f"{name}_us": round(1e6 * seconds, 1) for name, seconds in ceiling._asdict().items()},
        "per_second": round(ceiling.per_second, 1),
        "share": _ratio(spent, (tally.ended - tally.began) * responder["workers"], 3),
        "share_of_cpu": _ratio(spent, responder["cpu_seconds"], 3),
    }


def _notes(outcome: Outcome) -> list[str]:
    """What became of the responder's defences, without which the figures cannot be read."""
    policy = outcome.subject.own_policy
    if policy is None:
        notes = [
            "The responder's limits are as it was started. By default `hipwan-hip listen` sends one address "
            f"{Policy.r1_rate} R1s a second, and makes its puzzle harder under load: see its --r1-rate and "
            "--busy-puzzle."
        ]
    elif policy.r1_rate == Policy.r1_rate:
        notes = [
            f"The responder kept its limits: {policy.r1_rate} R1s a second for the one address of the load, "
            f"and a puzzle of {policy.puzzle_difficulty} to {policy.busy_puzzle_difficulty} bits."
        ]
    else:
        notes = [
            f"The responder's limit of {Policy.r1_rate} R1s a second to one address was lifted, and its "
            f"puzzle held at {policy.puzzle_difficulty} bits. --keep-limits leaves both as they are."
        ]
    if not outcome.peer_has_own_address:
        notes.append("The real peer has the same address as the load, and so shares its limit of R1s.")
    return notes


def _rss(sample: Sample) -> float:
    return round(sample.usage.rss_bytes / _MEBIBYTE, 1)


def _ratio(dividend: float, divisor: float, digits: int) -> float | None:
    return round(dividend / divisor, digits) if divisor > 0 else None
