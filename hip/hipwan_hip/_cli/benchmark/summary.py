"""The figures of a run, for a person to read."""

from ..output import Fields, table
from .figures import Figures


def summarise(figures: Figures) -> str:
    what = "I1s" if figures["mode"] == "i1s" else "exchanges"
    heading = (
        f"{figures['count']} {what} with {figures['hit']} ({figures['identity']}, {figures['dh_group']})"
    )
    rows = _load(figures) | _responder(figures["responder"]) | _ceiling(figures["ceiling"])
    peer = figures["real_peer"]
    connected = f"connected {peer['succeeded']} of {peer['attempts']} times"
    rows["real peer"] = "; ".join(filter(None, [connected, _latency(peer["latency_ms"])]))
    return "\n".join([table(heading, rows), *figures["notes"]])


def _load(figures: Figures) -> Fields:
    done = "answered" if figures["mode"] == "i1s" else "completed"
    failures = [f"{count}: {reason}" for reason, count in figures["failures"].items()]
    bits = figures["puzzle_difficulties"]
    return {
        done: f"{figures['succeeded']} of {figures['started']} in {figures['seconds']:.1f} s"
        + (", when the time ran out" if figures["timed_out"] else ""),
        "rate": f"{figures['per_second'] or 0:.0f} a second",
        "latency": _latency(figures["latency_ms"]),
        "failed": "; ".join(failures) or "none",
        "repeated": f"{figures['retransmissions']} packets" if figures["retransmissions"] else None,
        "puzzle": f"{' to '.join(map(str, sorted({bits[0], bits[-1]})))} bits" if bits else None,
        "initiators": f"{figures['initiator_cpu_seconds']:.2f} s of CPU",
    }


def _responder(responder: Figures | None) -> Fields:
    if not responder:
        return {"responder": "not watched; if it runs on this machine, give --pid"}
    workers, rate, rss = responder["workers"], responder["per_cpu_second"], responder["rss_mib"]
    course = " ".join(f"{each['rss_mib']:.1f}" for each in responder["samples"])
    return {
        "responder": f"{responder['cpu_seconds']:.2f} s of CPU in {workers} worker{'s' * (workers > 1)}"
        + (f", {rate:.0f} a CPU second" if rate else ""),
        "memory": f"{course} MiB in the course of the run, {rss['peak']:.1f} at most",
    }


def _ceiling(ceiling: Figures | None) -> Fields:
    if not ceiling:
        return {}
    shares = {"by the clock": ceiling["share"], "by CPU time": ceiling["share_of_cpu"]}
    return {
        "ceiling": f"{ceiling['per_second']:.0f} a second on one core here: Diffie-Hellman "
        f"{ceiling['diffie_hellman_us']:.0f} us, verify {ceiling['verify_us']:.0f}, "
        f"sign {ceiling['sign_us']:.0f}",
        "reached": ", ".join(f"{share:.0%} {how}" for how, share in shares.items() if share) or None,
    }


def _latency(percentiles: dict[str, float] | None) -> str | None:
    return ", ".join(f"{name} {ms:.1f}" for name, ms in percentiles.items()) + " ms" if percentiles else None
