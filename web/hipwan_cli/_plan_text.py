"""Plans and the history, for a terminal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from hipwan_cli._output import printable

_LINES = 30
_NAMES = 6
_MARKS = {"loses": "-", "gains": "+", "may_change": "?"}


def render_plan(plan: dict[str, Any]) -> str:
    if plan["changed"]:
        verdict = f"This would change revision {plan['revision']}. Nothing was applied."
    elif plan["diff"]:
        verdict = f"No change but to the file's wording; the intent would stay revision {plan['revision']}."
    else:
        verdict = f"No change; the intent is revision {plan['revision']}."
    # Losses first, so that a list that is cut short keeps them.
    findings = sorted(plan["reachability"], key=lambda finding: finding["effect"] != "loses")
    reachability = [f"{_MARKS[finding['effect']]} {finding['message']}" for finding in findings]
    if plan["changed"] and not reachability:
        reachability = ["No site loses or gains another."]
    return _text(
        *_diff(plan["diff"]),
        *_section("Changes", plan["changes"]),
        *_section(f"Switches ({len(plan['switches']):,})", _switches(plan["switches"])),
        *_section("Reachability", reachability),
        *_section("Warnings", plan["warnings"]),
        verdict,
    )


def render_history(page: dict[str, Any]) -> str:
    lines = [line for entry in page["items"] for line in (*_heading(entry), f"    {entry['summary']}")]
    if (shown := page["offset"] + len(page["items"])) < page["total"]:
        lines.append(f"{page['total'] - shown:,} older; see them with --offset {shown}.")
    return _text(*lines)


def render_revision(revision: dict[str, Any]) -> str:
    return _text(*_heading(revision), "", *_section("Changes", revision["changes"]), *_diff(revision["diff"]))


def local_time(text: str) -> str:
    return f"{datetime.fromisoformat(text).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def _heading(entry: dict[str, Any]) -> Iterator[str]:
    when = local_time(entry["created_at"])
    yield f"{entry['number']:<3} {when}  {entry['author']}  {entry['message']}".rstrip()
    if entry["confirm_by"]:
        yield f"    Unconfirmed: it is undone at {local_time(entry['confirm_by'])} without `hipwan confirm`."


def _switches(switches: list[dict[str, Any]]) -> Iterator[str]:
    alike = defaultdict(list)
    for switch in switches:
        tallies = (_tally(kind, switch[kind]) for kind in ("flows", "tunnels", "ports"))
        alike["; ".join(filter(None, tallies)) or "settings only"].append(switch["name"])
    for counts, names in alike.items():
        rest = f" and {len(names) - _NAMES:,} more" if len(names) > _NAMES else ""
        yield f"{', '.join(names[:_NAMES])}{rest}: {counts}"


def _tally(kind: str, tally: dict[str, int]) -> str:
    counts = [f"{count:,} {how}" for how, count in tally.items() if count]
    return f"{kind} {', '.join(counts)}" if counts else ""


def _section(title: str, items: Iterable[str]) -> list[str]:
    lines = list(items)
    if rest := lines[_LINES:]:
        lines[_LINES:] = [f"And {len(rest):,} more; --json has them all."]
    return [f"{title}:", *(f"  {line}" for line in lines), ""] if lines else []


def _diff(diff: str) -> list[str]:
    return [*diff.splitlines(), ""] if diff else []


def _text(*lines: str) -> str:
    return "\n".join(map(printable, lines)).rstrip()
