"""The status as a person reads it in a terminal."""

from collections import defaultdict
from datetime import datetime
from typing import Any

import click

from hipwan_cli._output import printable

_HEADINGS = ("SWITCH", "ROLE", "STATE", "ACTIVE HUB", "REVISION", "ADDRESS", "LAST SEEN", "HIT")
_PATH_HEADINGS = ("PATH MTU", "PAYLOAD", "FRAGMENTS", "TUNNELS")
_FRAGMENTS = {True: "pass", False: "are lost", None: "-"}
_MOST_NAMED = 6
_COLOURS = {"online": "green", "held": "yellow", "offline": "red", "revoked": "red", "are lost": "yellow"}


def render_status(status: dict[str, Any]) -> str:
    switches, tunnels = status["switches"], status["tunnels"]
    if not switches:
        empty = f"Revision {status['revision']} has no switches. Add some with `hipwan apply FILE`."
        return "\n".join([empty, *map(_alarm, status["alarms"])])
    online = sum(switch["online"] for switch in switches)
    troubled = [tunnel for tunnel in tunnels if tunnel["state"] != "up"]
    summary = (
        f"Revision {status['revision']}: {online} of {len(switches)} switches online, "
        f"{len(tunnels) - len(troubled)} of {len(tunnels)} tunnels up."
    )
    paragraphs = [
        [summary],
        _table([_HEADINGS, *map(_row, switches)]),
        [f"tunnel {tunnel['a']} - {tunnel['b']}: {tunnel['state']}" for tunnel in troubled],
        _paths([tunnel for tunnel in tunnels if tunnel["state"] == "up"]),
        [_alarm(alarm) for alarm in status["alarms"]],
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)


def _row(switch: dict[str, Any]) -> tuple[str, ...]:
    seen = switch["last_seen"] and _local_time(switch["last_seen"])
    cells = (
        switch["name"],
        "hub (drained)" if switch["drained"] else switch["role"],
        _state(switch),
        switch["active_hub"],
        switch["revision"],
        switch["address"],
        seen,
        switch["hit"],
    )
    return tuple("-" if cell is None else printable(str(cell)) for cell in cells)


def _state(switch: dict[str, Any]) -> str:
    if switch["online"] and switch.get("held"):
        return "held"
    if switch["enrolled"]:
        return "online" if switch["online"] else "offline"
    return "revoked" if switch["revoked"] else "not enrolled"


def _paths(tunnels: list[dict[str, Any]]) -> list[str]:
    """A row for each kind of path. A controller of an earlier release tells of none."""
    alike = defaultdict(list)
    for tunnel in tunnels:
        sizes = (str(tunnel.get(key) or "-") for key in ("path_mtu", "payload_mtu"))
        alike[*sizes, _FRAGMENTS[tunnel.get("fragments_pass")]].append(f"{tunnel['a']} - {tunnel['b']}")
    if not any(tunnel.get("path_mtu") for tunnel in tunnels):
        return []
    *rare, (usual, most) = sorted(alike.items(), key=lambda kind: (len(kind[1]), kind[0]))
    rest = ", ".join(most) if len(most) <= _MOST_NAMED else f"{'the other' if rare else 'all'} {len(most)}"
    return _table([_PATH_HEADINGS, *((*kind, ", ".join(names)) for kind, names in rare), (*usual, rest)])


def _table(rows: list[tuple[str, ...]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(_cell, row, widths)).rstrip() for row in rows]


def _cell(text: str, width: int) -> str:
    return click.style(text.ljust(width), fg=_COLOURS[text]) if text in _COLOURS else text.ljust(width)


def _alarm(alarm: dict[str, Any]) -> str:
    message = printable(alarm["message"])
    severity = click.style(alarm["severity"], fg="yellow" if alarm["severity"] == "warning" else "red")
    return f"{severity} at {alarm['switch']} since {_local_time(alarm['since'])}: {message}"


def _local_time(text: str) -> str:
    return f"{datetime.fromisoformat(text).astimezone():%Y-%m-%d %H:%M:%S}"
